operation: rename_column
table: museum.exhibits
column: insured_value
to: cover_amount
