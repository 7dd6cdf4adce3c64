undo_not_wholly_run:
- says: The sandbox could not run all of the migration as production will, so no undo of it can be proven.
undo_needs_whole_schema:
- says: A catalog shows only a part of the schema, and an undo has to restore all of it. Give a dump or
    a database as the source.
undo_lacks_definitions:
- given:
    name: orders
  says: The sandbox could not load a definition that names orders, so an undo would not bring that back.
undo_cannot_rename:
- given:
    name: shop.orders.total
  says: shop.orders.total cannot get its old name back.
undo_cannot_keep_rows:
- given:
    table: shop.orders
  says: shop.orders was rebuilt in another shape, and its rows cannot be moved back.
undo_may_not_convert:
- given:
    column: shop.orders.total
    type: integer
  says: The migration gives shop.orders.total values of its own, which may not convert back to integer.
undo_needs_a_parent:
- given:
    column: shop.orders.total
  says: shop.orders.total is required and refers to another table, and nothing says which row each value
    referred to.
undo_has_no_placeholder:
- given:
    column: shop.orders.total
  says: shop.orders.total needs a value in every row, and none was found that its constraints are sure
    to accept.
undo_lacks_referred_values:
- given:
    column: shop.orders.total
    key: shop.lines.lines_order_fk
  says: The values of shop.orders.total are gone, and the foreign key shop.lines.lines_order_fk needs
    them.
undo_may_meet_written_rows:
- given:
    rule: shop.orders.orders_total_check
  says: The migration writes rows that shop.orders.orders_total_check may refuse once it is back.
undo_fails:
- given:
    error: check violation, 23514
    statement: ALTER TABLE shop.orders ADD CONSTRAINT orders_total_check
  says: 'PostgreSQL refuses ALTER TABLE shop.orders ADD CONSTRAINT orders_total_check in the undo: check
    violation, 23514.'
undo_fails_on_rows:
- given:
    error: check violation, 23514
    statement: ALTER TABLE shop.orders ADD CONSTRAINT orders_total_check
  says: 'The undo fails at ALTER TABLE shop.orders ADD CONSTRAINT orders_total_check on rows that the
    migration leaves: check violation, 23514.'
undo_not_tried:
- given:
    name: shop.orders.total
  says: The undo depends on what is in shop.orders.total, and no row could be made to try it on.
undo_ends_elsewhere:
- given:
    definitions: CREATE TABLE shop.orders
  says: No undo was found that restores CREATE TABLE shop.orders.
undo_lacks_table:
- given:
    table: shop.orders
  says: shop.orders comes back without its rows.
undo_lacks_column:
- given:
    column: shop.orders.total
    has_placeholder: true
  says: 'shop.orders.total comes back without its values: every row gets a placeholder.'
- given:
    column: shop.orders.total
    has_placeholder: false
  says: 'shop.orders.total comes back without its values: every row gets NULL.'
undo_adds_parents:
- given:
    child: shop.lines
    table: shop.orders
  says: shop.orders gets a row of placeholders for each value that shop.lines refers to.
undo_lacks_rows:
- given:
    table: shop.orders
  says: The rows that the migration deletes from shop.orders do not come back.
undo_keeps_new_values:
- given:
    columns:
    - total
    - status
    table: shop.orders
  says: What the migration writes to total, status in shop.orders stays, and the earlier values do not
    come back.
undo_keeps_new_rows:
- given:
    table: shop.orders
  says: The rows that the migration inserts into shop.orders stay.
undo_keeps_converted:
- given:
    column: shop.orders.total
  says: shop.orders.total keeps the values that the migration computes for it.
undo_loses_precision:
- given:
    column: shop.orders.total
    type: integer
  says: shop.orders.total is converted back to integer. What either conversion drops, such as digits or
    a time zone, is lost.
undo_has_copied_values:
- given:
    name: shop.orders.total
  says: shop.orders.total gets its data from what the migration put in its place. What was not copied
    there does not come back.
undo_restarts_sequence:
- given:
    sequence: shop.invoice_numbers
  says: The sequence shop.invoice_numbers starts from its beginning.
undo_keeps_position:
- given:
    sequence: shop.invoice_numbers
  says: The sequence shop.invoice_numbers goes on from where the migration sets it.
undo_leaves_unfilled:
- given:
    view: shop.daily_totals
  says: The materialized view shop.daily_totals is empty until it is refreshed.
undo_is_teams:
- says: This is the team's own down script. It restores the schema, and which data it keeps was not checked.
undo_removes_a_copy:
- given:
    name: shop.old_orders
  says: shop.old_orders may hold the only copy of data that the migration removes, and that is not put
    back. Save it first.
undo_removes_table:
- given:
    table: shop.orders
  says: It drops shop.orders, with every row that was written to it.
undo_removes_column:
- given:
    column: shop.orders.total
  says: It drops shop.orders.total, with every value that was written to it.
