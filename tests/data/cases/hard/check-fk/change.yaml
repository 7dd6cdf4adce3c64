column: ends
operation: change_type
table: public.b
to: date
