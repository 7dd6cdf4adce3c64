column: at
operation: change_type
table: public.ev
to: timestamp
using: at AT TIME ZONE 'Europe/Berlin'
