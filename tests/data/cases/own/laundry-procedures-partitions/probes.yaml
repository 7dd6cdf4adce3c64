functions:
  laundry.queue:
  - INSERT INTO laundry.jobs (id, shop) VALUES (4, 'west')
  laundry.finish:
  - CALL laundry.finish(1)
  laundry.recount:
  - CALL laundry.recount(1)
parameters:
  q05:
  - 3
  - west
