functions:
  public.getq:
  - SELECT getq(4)
  public.getq2:
  - SELECT getq2(52)
  public.setq:
  - SELECT setq(1,'3')
parameters:
  q04:
  - '7'
