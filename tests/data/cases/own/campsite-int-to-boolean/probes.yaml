functions:
  public.note_price:
  - UPDATE pitches SET nightly = 30 WHERE id = 1
  public.stay_cost:
  - SELECT stay_cost(1, 2)
  - SELECT stay_cost(1, 10)
parameters:
  q05:
  - 5
  - wood
  - 12
  q06:
  - 1
  q09:
  - river
