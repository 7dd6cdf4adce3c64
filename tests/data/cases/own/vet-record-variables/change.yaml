operation: drop_column
table: vet.pets
column: microchip
