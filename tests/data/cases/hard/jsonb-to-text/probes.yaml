functions: {}
parameters:
  q01:
  - '{"b":2,"a":1}'
  q03:
  - '{"b":2,"a":1}'
