functions:
  arcade.sql_arg:
  - SELECT arcade.sql_arg(2)
  arcade.sql_qualified:
  - SELECT arcade.sql_qualified(2)
  arcade.sql_old_arg:
  - SELECT arcade.sql_old_arg(1)
  arcade.pl_arg:
  - SELECT arcade.pl_arg(7)
  arcade.prefers_column:
  - SELECT arcade.prefers_column(7)
  arcade.prefers_variable:
  - SELECT arcade.prefers_variable(7, 8)
  arcade.enrol:
  - SELECT arcade.enrol('DDD', 5)
  arcade.tally:
  - SELECT * FROM arcade.tally()
  arcade.board:
  - SELECT * FROM arcade.board()
  arcade.everyone:
  - SELECT * FROM arcade.everyone()
parameters: {}
