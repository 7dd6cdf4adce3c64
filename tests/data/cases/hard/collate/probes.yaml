functions:
  public.up:
  - SELECT up('a')
  public.up2:
  - SELECT up2(26)
parameters:
  q03:
  - "\xE9m%"
  q05:
  - Zoe
  q06:
  - '26'
