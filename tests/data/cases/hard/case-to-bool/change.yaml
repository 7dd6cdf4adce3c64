column: active
operation: change_type
table: public.u
to: boolean
using: CASE WHEN active='Y' THEN true ELSE false END
