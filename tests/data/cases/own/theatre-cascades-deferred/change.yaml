operation: rename_column
table: theatre.tickets
column: seat
to: seat_label
