functions:
  laundry.keep_note:
  - UPDATE laundry.tickets SET note = 'no starch' WHERE id = 1
  laundry.rebill:
  - UPDATE laundry.tickets SET pieces = 5 WHERE id = 1
  laundry.text_customer:
  - UPDATE laundry.tickets SET stage = 'ready' WHERE id = 1
parameters:
  q01:
  - 3
  - ready
  q02:
  - 2
  q03:
  - 1
  - Okafor-Reed
  q04:
  - 2
  q05:
  - 4
  - Varga
  - 6
  q06:
  - 5
  - Noor
  - 1
  q07:
  - 1
  q08:
  - 6
  - Abara
  - 3
  q09:
  - 2
  - wedding
