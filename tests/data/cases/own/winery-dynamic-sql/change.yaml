operation: drop_column
table: cellar.barrels
column: cooper
