functions: {}
parameters:
  q05:
  - '5000000000'
