operation: change_type
table: public.rides
column: device_id
to: uuid
using: device_id::uuid
