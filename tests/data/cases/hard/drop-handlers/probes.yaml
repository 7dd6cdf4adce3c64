functions:
  public.imp:
  - SELECT imp('{"id":4}')
  public.restore:
  - SELECT restore()
parameters: {}
