operation: change_type
table: fx.quotes
column: rate
to: numeric(10,2)
