functions:
  public.cnt:
  - SELECT cnt('abcdefghijklm')
  public.rw:
  - SELECT rw('abcdefghijklm')
  public.rw2:
  - SELECT rw2('abcdefghijklm')
  public.rw3:
  - SELECT rw3('abcdefghijklm')
  public.rw4:
  - SELECT rw4('abcdefghijklm')
  public.rw5:
  - SELECT rw5('abcdefghijklm')
  public.rw6:
  - SELECT rw6('abcdefghijklm')
  public.rw7:
  - SELECT rw7('abcdefghijklm')
parameters: {}
