functions:
  public.add_ev:
  - SELECT add_ev('zqx')
  public.n_all:
  - SELECT n_all()
  public.n_since:
  - SELECT n_since('2024-03-01 10:30')
parameters:
  q05:
  - '1'
  q06:
  - q
  - '14'
  q07:
  - '1'
  q09:
  - 2024-03-01 09:30
  - 2024-03-01 10:30
