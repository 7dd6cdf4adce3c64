column: v
operation: change_type
table: public.m
to: double precision
