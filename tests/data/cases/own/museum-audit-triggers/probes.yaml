functions:
  museum.accept_offer:
  - DELETE FROM museum.offers WHERE artwork_id = 7
  museum.bump_revision:
  - UPDATE museum.artworks SET title = 'Green Jug' WHERE id = 2
  - UPDATE museum.artworks SET title = title
  museum.journal_row:
  - INSERT INTO museum.loans VALUES (2, 'Town Hall', 900)
  - INSERT INTO museum.artworks (id, title, room) VALUES (4, 'Kite', 'east')
  museum.keep_removed:
  - DELETE FROM museum.artworks WHERE id = 3
  museum.round_cover:
  - UPDATE museum.loans SET insured_value = 51234 WHERE id = 1
  museum.track_moves:
  - UPDATE museum.artworks SET room = 'north' WHERE id = 1
parameters:
  q01:
  - 5
  - Low Tide
  - west
  q02:
  - 3
  - Harbour Museum
  - 8040
  q03:
  - store
  q04:
  - 2
  - east
  q06:
  - 5000
  q08:
  - Orchard
