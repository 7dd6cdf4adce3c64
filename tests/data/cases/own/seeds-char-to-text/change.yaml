operation: change_type
table: seed.packets
column: lot_code
to: text
