column: weight
operation: change_type
table: public.w
to: numeric(10,3)
using: weight / (1 + 999*(unit='g')::int)
