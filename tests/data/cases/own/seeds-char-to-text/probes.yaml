functions:
  seed.archive:
  - DELETE FROM seed.packets WHERE id = 2
  seed.sold_out:
  - SELECT * FROM seed.sold_out()
  seed.stock_of:
  - SELECT seed.stock_of('KA21')
  - SELECT seed.stock_of('KA21    ')
parameters:
  q10:
  - 1
