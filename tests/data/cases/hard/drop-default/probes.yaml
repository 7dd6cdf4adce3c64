functions:
  public.cp:
  - SELECT cp(1)
  public.ins:
  - SELECT ins(7)
  public.ins2:
  - SELECT ins2('zqx')
  public.ttl:
  - SELECT ttl(1)
parameters: {}
