operation: drop_column
table: apiary.hives
column: queen_year
