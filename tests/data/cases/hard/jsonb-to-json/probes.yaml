functions:
  public.aud:
  - UPDATE d SET k=k
  public.same:
  - SELECT same(4712,1)
parameters:
  q02:
  - x
  q08:
  - '{"b":1,"a":2}'
  q11:
  - '1'
