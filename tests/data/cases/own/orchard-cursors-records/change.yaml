operation: rename_column
table: orchard.trees
column: yield_kg
to: harvest_kg
