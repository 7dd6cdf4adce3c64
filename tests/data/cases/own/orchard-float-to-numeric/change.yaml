operation: change_type
table: public.bins
column: weight_kg
to: numeric(8,2)
