operation: rename_column
table: seeds.packets
column: lot
to: lot_code
