operation: change_type
table: arcade.plays
column: score
to: integer
