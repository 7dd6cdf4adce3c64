column: note
operation: drop_column
table: public.t
