functions:
  public.last_at:
  - SELECT last_at()
  public.local_day:
  - SELECT local_day(2)
  public.ny:
  - SELECT ny(1)
  public.ny_count:
  - SELECT ny_count('2024-03-02')
  public.touch:
  - UPDATE ev SET name='q'
parameters:
  q03:
  - '2024-03-01T11:00:00+02:00'
  q04:
  - '2024-03-01T11:00:00+02:00'
