column: bytes
operation: change_type
table: public.f
to: integer
