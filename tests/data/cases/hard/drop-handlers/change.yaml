column: qty
operation: drop_column
table: public.t
