functions: {}
parameters:
  q01:
  - 2024-02-02 09:00
  - '2'
