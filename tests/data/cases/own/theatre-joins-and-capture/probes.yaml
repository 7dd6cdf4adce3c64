functions:
  public.wage_bill:
  - SELECT wage_bill(2024)
parameters:
  q05:
  - 700
  q12:
  - Uma
  - 50
