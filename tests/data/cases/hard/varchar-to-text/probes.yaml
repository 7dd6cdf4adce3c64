functions:
  public.dom:
  - SELECT dom('a@b')
  public.ems:
  - SELECT * FROM ems()
  public.ems2:
  - SELECT * FROM ems2()
  public.norm:
  - INSERT INTO u(id,email) VALUES (7,'K@k')
  public.reg:
  - SELECT reg(8,'a@x.io')
parameters:
  q01:
  - a@x.io
  q04:
  - A@x.io
  q11:
  - '5'
  - a@x.io
  q12:
  - q@q.io
