functions:
  public.err:
  - SELECT err(1)
  public.isf:
  - SELECT isf(1)
  public.msg:
  - SELECT msg(13)
  public.setf:
  - SELECT setf(2,true)
parameters:
  q04:
  - t
  q05:
  - t
