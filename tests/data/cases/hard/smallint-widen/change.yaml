column: id
operation: change_type
table: public.par
to: integer
