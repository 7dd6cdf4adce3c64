functions:
  theatre.free_seats:
  - DELETE FROM theatre.tickets
  theatre.keep_moves:
  - UPDATE theatre.tickets SET show_id = 2
  theatre.fits:
  - UPDATE theatre.shows SET capacity = 5
  theatre.sell:
  - INSERT INTO theatre.box_office VALUES (4, 'Dummy Opera', 'B2')
  theatre.reseat:
  - UPDATE theatre.box_office SET seat = 'Z9' WHERE id = 1
parameters:
  q01:
  - 1
  q02:
  - 1
  q03:
  - 20
  q06:
  - C3
  - 1
