operation: change_type
table: vet.pets
column: name
to: varchar(60)
