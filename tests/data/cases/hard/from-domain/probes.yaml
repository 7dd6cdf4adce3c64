functions:
  public.allm:
  - SELECT * FROM allm()
  public.reg:
  - SELECT reg(5,'bad')
  public.reg2:
  - SELECT reg2(5,null)
parameters:
  q02:
  - a@x
  q03:
  - c@z
