column: weight
operation: change_type
table: public.w
to: numeric(10,3)
using: CASE unit WHEN 'g' THEN weight/1000.0 ELSE weight END
