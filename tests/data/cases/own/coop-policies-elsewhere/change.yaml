operation: drop_column
table: coop.members
column: suspended
