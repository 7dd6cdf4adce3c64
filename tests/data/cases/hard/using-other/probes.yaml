functions:
  public.addw:
  - SELECT addw(9,'g',100)
  public.getw:
  - SELECT getw(26)
  public.getw2:
  - SELECT getw2(26)
  public.getw3:
  - SELECT getw3(2)
parameters:
  q06:
  - '4'
  - g
  - '250'
  q07:
  - '700'
  - '2'
  q08:
  - g
  - '1'
  q12:
  - '2'
