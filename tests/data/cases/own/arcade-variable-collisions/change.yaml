operation: rename_column
table: arcade.players
column: pts
to: score
