functions:
  public.book_job:
  - SELECT book_job('r-fir', 'racer')
  public.reserve_number:
  - SELECT reserve_number()
parameters:
  q01:
  - trike
  q02:
  - 555-0101
  q03:
  - r-elm
  - hinge
  q04:
  - 500
  q05:
  - 700002
  q06:
  - 60
  - r-ash
  q07:
  - r-elm
  - 1
  q09:
  - r-yew
  - bmx
  q10:
  - 2
  q11:
  - r-ash
  - gravel
  q12:
  - r-ash
  - r-elm
