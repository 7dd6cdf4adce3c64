column: 'no'
operation: drop_column
table: public.doc
