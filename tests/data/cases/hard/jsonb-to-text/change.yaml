column: body
operation: change_type
table: public.d
to: text
