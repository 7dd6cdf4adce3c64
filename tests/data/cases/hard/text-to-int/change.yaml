column: qty
operation: change_type
table: public.s
to: integer
using: nullif(trim(qty),'')::integer
