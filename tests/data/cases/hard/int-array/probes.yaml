functions:
  public.total:
  - SELECT total(1)
parameters:
  q02:
  - '10'
  q03:
  - '{9}'
  q08:
  - '9'
  q09:
  - '4'
  q10:
  - '4'
  q12:
  - '5'
  q13:
  - '10'
  q19:
  - '4'
