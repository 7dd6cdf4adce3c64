functions:
  public.flag_short_ride:
  - UPDATE rides SET metres = 900 WHERE id = 1
  - UPDATE rides SET metres = 20 WHERE id = 1
  public.last_device:
  - SELECT last_device('noor')
  public.odometer:
  - SELECT odometer('3f2b8c1e-5a47-4d09-9b6e-0c1d2e3f4a5b')
parameters:
  q05:
  - noor
  q06:
  - 5000
  q10:
  - mechanic
  - S2
