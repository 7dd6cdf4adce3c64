functions:
  kennel.track:
  - DELETE FROM kennel.dogs WHERE id = 1
  kennel.tidy:
  - INSERT INTO kennel.dogs (id, name) VALUES (5, 'dog five')
  - INSERT INTO kennel.cats VALUES (5, 'cat five', 'c-5')
  kennel.note_field:
  - UPDATE kennel.dogs SET kg = 1
  kennel.release:
  - UPDATE kennel.dogs SET status = 'adopted'
parameters:
  q01:
  - 3
  - dog three
  q02:
  - 1
  q04:
  - 1
  q06:
  - 2
