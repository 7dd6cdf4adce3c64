operation: rename_column
table: ferry.sailings
column: fare
to: fare_cents
