operation: rename_column
table: bakery.batches
column: oven
to: oven_code
