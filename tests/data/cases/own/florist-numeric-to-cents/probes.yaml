functions:
  shop.delivery_fee:
  - SELECT shop.delivery_fee(1)
  - SELECT shop.delivery_fee(2)
  shop.keep_history:
  - DELETE FROM shop.bouquets WHERE id = 3
parameters:
  q01:
  - 3
  q03:
  - 1
  q05:
  - 2
  - 3
  q07:
  - Spring mix
