functions: {}
parameters:
  q13:
  - 10
