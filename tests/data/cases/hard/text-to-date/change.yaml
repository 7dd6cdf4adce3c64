column: born
operation: change_type
table: public.b
to: date
using: born::date
