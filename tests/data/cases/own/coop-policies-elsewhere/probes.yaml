functions:
  coop.book_room:
  - SELECT coop.book_room(3, 3, 'workshop')
  coop.in_good_standing:
  - SELECT coop.in_good_standing(1)
  coop.turnout:
  - SELECT coop.turnout()
  coop.withdraw_notice:
  - SELECT coop.withdraw_notice(1)
parameters:
  q02:
  - 1
  - Bike sold
  q03:
  - roof
