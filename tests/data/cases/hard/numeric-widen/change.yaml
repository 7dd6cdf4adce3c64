column: amt
operation: change_type
table: public.inv
to: numeric(14,4)
