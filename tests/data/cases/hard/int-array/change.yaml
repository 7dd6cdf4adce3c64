column: tags
operation: change_type
table: public.p
to: text[]
