column: nick
operation: drop_column
table: public.emp
