functions:
  public.big:
  - SELECT big(1)
  public.f1:
  - SELECT f1(1)
  public.f2:
  - SELECT f2('a-1')
  public.f3:
  - SELECT f3('a')
  public.f4:
  - SELECT f4('a-1')
  public.f5:
  - SELECT f5('a-1')
  public.f6:
  - SELECT f6('a')
parameters:
  q02:
  - a-1
  q03:
  - a-1
  q07:
  - ^[ac]x
