functions:
  public.chk:
  - UPDATE inv SET amt=5
  public.oldtxt:
  - SELECT oldtxt(39)
  public.tax:
  - SELECT tax(1)
  public.tot:
  - SELECT tot()
  public.tot2:
  - SELECT tot2()
parameters:
  q02:
  - '10'
  q06:
  - '3.25'
