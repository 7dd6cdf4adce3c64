operation: rename_column
table: Radio Desk.Play List
column: user
to: Host "On Air" %
