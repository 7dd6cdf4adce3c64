functions:
  seeds.lot_of:
  - SELECT seeds.lot_of(1)
parameters:
  q01:
  - 2
  q02:
  - 1
  q03:
  - urgent
