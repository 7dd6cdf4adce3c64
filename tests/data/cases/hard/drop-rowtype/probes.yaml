functions:
  public.old_dept:
  - SELECT old_dept(7)
  public.old_dept2:
  - SELECT old_dept2('E-7')
parameters:
  q01:
  - E-7
