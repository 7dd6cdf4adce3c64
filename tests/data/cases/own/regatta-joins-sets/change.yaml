operation: rename_column
table: regatta.boats
column: club
to: team
