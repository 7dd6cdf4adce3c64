operation: change_type
table: radio.listeners
column: handle
to: citext
