operation: drop_column
table: seeds.lots
column: lot_code
