column: flag
operation: change_type
table: public.u
to: text
