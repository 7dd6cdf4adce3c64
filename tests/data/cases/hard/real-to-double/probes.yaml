functions:
  public.fmt:
  - SELECT fmt(1)
  public.getv:
  - SELECT getv(1)
  public.getv2:
  - SELECT getv2(1)
  public.getv3:
  - SELECT getv3(1)
  public.getv4:
  - SELECT getv4(1)
parameters:
  q01:
  - '0.1'
  q05:
  - '{0.1,19.99}'
  q09:
  - '0.3'
  q16:
  - '0'
  - '0.1'
