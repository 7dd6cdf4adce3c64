column: at
operation: change_type
table: public.ev
to: date
