functions:
  dairy.label:
  - SELECT dairy.label(1)
  dairy.next_expiry:
  - SELECT dairy.next_expiry('hill')
parameters:
  q02:
  - 3
  q05:
  - '2024-04-12'
