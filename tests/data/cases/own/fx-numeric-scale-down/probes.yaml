functions:
  fx.desk_of:
  - SELECT fx.desk_of(2)
  fx.exchange:
  - SELECT fx.exchange(1, 500)
  fx.with_margin:
  - SELECT fx.with_margin(1.08412)
parameters:
  q03:
  - USD
  - airport
  - '1.09127'
  q04:
  - airport
