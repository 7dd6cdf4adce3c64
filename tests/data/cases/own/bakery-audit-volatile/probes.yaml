functions:
  bakery.on_insert:
  - INSERT INTO bakery.batches (loaf) VALUES ('Test Roll')
  bakery.on_update:
  - UPDATE bakery.ovens SET oven = 'O7'
  bakery.on_delete:
  - DELETE FROM bakery.batches
parameters:
  q01:
  - Test Bun
  q02:
  - 1
  q03:
  - O3
  - 1
  q04:
  - Test Bap
