functions:
  dojo.may_spar:
  - SELECT dojo.may_spar(1)
  - SELECT dojo.may_spar(2)
  dojo.may_teach:
  - SELECT dojo.may_teach(1)
  - SELECT dojo.may_teach(2)
  dojo.monthly_fee:
  - SELECT dojo.monthly_fee('black')
parameters:
  q05:
  - north
  q08:
  - green
