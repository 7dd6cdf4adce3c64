operation: change_type
table: public.pitches
column: has_power
to: boolean
using: has_power <> 0
