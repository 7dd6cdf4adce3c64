functions:
  museum.total:
  - SELECT museum.total('insured')
  museum.cover_of:
  - SELECT museum.cover_of('museum.exhibits')
  museum.run_report:
  - SELECT museum.run_report('cover')
  museum.titled:
  - SELECT museum.titled('Fake Vase')
  museum.search:
  - SELECT * FROM museum.search(NULL, 1)
  museum.loan_cover:
  - SELECT museum.loan_cover()
parameters:
  q07:
  - 500
