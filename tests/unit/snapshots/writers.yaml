locks_taken_in_attempts:
- says: Behind a long transaction on anything that it locks, migration.sql tries for its locks in short
    attempts. It lets other clients through, and deadlocks with none.
may_deadlock:
- given:
    line: 3
    relations:
    - shop.lines
    - shop.orders
  says: line 3 locks shop.lines and shop.orders one after the other, and deadlocks with a client that
    uses them in another order
write_fails_meanwhile:
- given:
    verb: INSERT
    table: shop.orders
    condition: check violation, 23514
  says: INSERT on shop.orders fails between its steps (check violation, 23514), though it works before
    and after them
write_is_lost:
- given:
    verb: UPDATE
    table: shop.orders
  says: what an UPDATE wrote to shop.orders between its steps is lost
rewrite_fails_under_writers:
- given:
    faults:
    - what an UPDATE wrote to shop.orders between its steps is lost
  says: 'The steps were run while other sessions wrote, and did not hold: what an UPDATE wrote to shop.orders
    between its steps is lost.'
