functions:
  public.yr:
  - SELECT yr(1)
parameters:
  q03:
  - '2000-01-01'
  q04:
  - '1990-01-05'
