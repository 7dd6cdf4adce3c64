functions:
  cinema.copy_down:
  - INSERT INTO cinema.screenings (id, film_id) VALUES (1, 1)
  cinema.mildest:
  - SELECT cinema.mildest()
  cinema.stamp:
  - INSERT INTO cinema.notices VALUES ('Class ')
parameters:
  q01:
  - 1
  - 1
