column: price
operation: change_type
table: public.p
to: integer
using: price*100
