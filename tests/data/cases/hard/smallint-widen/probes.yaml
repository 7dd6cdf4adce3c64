functions:
  public.each:
  - SELECT each()
  public.ids:
  - SELECT ids()
  public.lbl:
  - SELECT lbl(1)
  public.mk:
  - SELECT mk('z')
  public.mk2:
  - SELECT mk2('z')
  - SELECT mk2('a')
  public.nm:
  - SELECT nm(1::smallint)
parameters:
  q02:
  - '1'
  q03:
  - '{1,2}'
  q08:
  - '1'
  q09:
  - a
  q10:
  - '1'
  - z
  q17:
  - a
  - '1'
