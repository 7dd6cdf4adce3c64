functions:
  apiary.capacity_kg:
  - SELECT apiary.capacity_kg(h) FROM apiary.hives h
  apiary.needs_requeening:
  - SELECT apiary.needs_requeening(h) FROM apiary.hives h
  apiary.starter:
  - SELECT * FROM apiary.starter('roof')
parameters:
  q02:
  - heath
  q03:
  - heath
  q08:
  - '[{"id": 8, "site": "roof", "queen_year": 2024, "frames": 9}]'
  q09:
  - 1
