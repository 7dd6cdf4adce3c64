column: prio
operation: change_type
table: public.t
to: smallint
using: CASE prio WHEN 'low' THEN 1 WHEN 'high' THEN 2 END
