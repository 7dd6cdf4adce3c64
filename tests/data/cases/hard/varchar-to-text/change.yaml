column: email
operation: change_type
table: public.u
to: text
