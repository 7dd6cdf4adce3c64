functions:
  wash.hand_over:
  - SELECT wash.hand_over(5)
  - SELECT wash.hand_over(4, true)
  wash.loads_in:
  - SELECT wash.loads_in('drying')
  wash.record_trail:
  - UPDATE wash.loads SET kilos = 41 WHERE id = 1
  wash.stage_of:
  - SELECT wash.stage_of(2)
parameters:
  q05:
  - 3
  q06:
  - 3
