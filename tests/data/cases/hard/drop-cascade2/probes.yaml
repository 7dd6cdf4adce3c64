functions:
  public.add_task:
  - SELECT add_task(9,'t')
  public.close_org:
  - SELECT close_org(2)
parameters:
  q01:
  - '2'
  q02:
  - busy
  q03:
  - '1'
  q04:
  - '1'
  q06:
  - '9'
  - t
  q07:
  - '1'
  q08:
  - '1'
