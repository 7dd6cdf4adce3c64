not_wholly_run:
- says: The sandbox could not run all of the migration, so no rewrite of it can be proven.
cannot_be_split:
- given:
    line: 4
    statement: COPY countries
  says: Line 4, COPY countries, cannot be moved into a step of its own.
still_stalls:
- given:
    line: 3
    why: The new column total is required and has no default, so no existing row can have it. Give it
      a default.
  says: 'Line 3: The new column total is required and has no default, so no existing row can have it.
    Give it a default.'
no_form_known:
- given:
    statement: ALTER TABLE orders SET UNLOGGED
  says: PostgreSQL has no way to run ALTER TABLE orders SET UNLOGGED without its lock. Run it when the
    table can rest.
- given:
    statement: null
  says: No statement of it has a form that does without its lock. Run it when the table can rest.
no_form_for_exclusion:
- says: An exclusion constraint or a temporal key cannot take over an index that was built concurrently.
    Run it when the table can rest.
no_form_for_generated:
- given:
    column: sort_name
  says: A stored generated column such as sort_name can be added only by rewriting the table. Use a plain
    column and a trigger, or on PostgreSQL 18 a virtual column.
no_form_for_new_column:
- given:
    column: email
    is_domain: true
  says: PostgreSQL rewrites the table to check the domain of email. Give the column the base type, and
    a check of its own.
- given:
    column: total
    is_domain: false
  says: The new column total is required and has no default, so no existing row can have it. Give it a
    default.
default_is_sometimes_null:
- given:
    column: bucket
  says: The default of bucket is NULL in some rows, so a backfill could not tell which it has filled.
    Add the column bare, and then set its default.
split_would_lose_writes:
- given:
    statement: ALTER TABLE orders DROP note
  says: ALTER TABLE orders DROP note counts on nobody writing while the migration runs. Without the lock,
    such writes could be lost or go wrong. Move the application to the new shape first, in a migration
    of its own.
split_leaves_a_gap:
- given:
    names: touch on orders
  says: Its transaction has to be split, and other sessions would then find touch on orders missing, switched
    off or half set up. Move what reads the whole table to a migration of its own.
rewrite_fails:
- given:
    error: undefined column, 42703
    statement: ALTER TABLE orders ADD CONSTRAINT fk
  says: 'PostgreSQL refuses ALTER TABLE orders ADD CONSTRAINT fk in the rewrite: undefined column, 42703.'
rewrite_broke_off:
- given:
    error: undefined column, 42703
  says: Rehearsal could not finish writing and trying one (undefined column, 42703). The verdict does
    not depend on that.
rewrite_fails_on_rows:
- says: The rewrite fails on rows that the script as written accepts.
rewrite_ends_elsewhere:
- given:
    definitions: CREATE TABLE shop.orders
  says: The rewrite ends in another schema than the script as written, at CREATE TABLE shop.orders.
rewrite_leaves_other_rows:
- given:
    tables: shop.orders
  says: The rewrite leaves other rows in shop.orders than the script as written.
rewrite_has_finding:
- given:
    finding: Writes to shop.orders wait.
  says: 'The rewrite has a fault of its own: Writes to shop.orders wait.'
rewrite_is_worse_for:
- given:
    consumer: query:export
    reason: Its columns come in another order.
  says: 'The rewrite is worse for query:export: Its columns come in another order.'
gives_up_atomicity:
- given:
    steps: 1
    was_atomic: true
  says: It cannot run inside a transaction.
- given:
    steps: 3
    was_atomic: true
  says: It is not atomic. Its 3 steps commit one by one, and other sessions see the state after each.
    Deploy code that needs the new schema after the last.
- given:
    steps: 3
    was_atomic: false
  says: Its 3 steps commit one by one, and other sessions see the state after each. Deploy code that needs
    the new schema after the last.
gives_up_clean_failure:
- says: If an existing row is refused, the new constraint or unique index stays, unfinished, and refuses
    new rows. Correct the row and run the script again, or drop it.
gives_up_one_snapshot:
- says: The backfill reads each batch at another time, and writes each row anew. The table grows until
    it is vacuumed, and replicas may lag.
fill_meets_unchecked_rows:
- given:
    checks: orders_total_check
  says: The backfill stops at a row that breaks orders_total_check, which is NOT VALID. Correct the row
    and run the script again.
fill_needs_all_rows:
- given:
    tables: orders
  says: Row security is forced on orders, so run it as a role with BYPASSRLS. For any other role it stops
    before anything changes.
repeats_backfill:
- given:
    step: 2
  says: Once the script has finished, do not run it again. Step 2 would run once more, over what the application
    has written since.
keeps_rows_locked:
- given:
    step: 2
  says: Step 2 could not be cut into batches. It blocks no table, but each row that it writes is locked
    until it ends.
gives_up_resuming:
- given:
    step: 2
  says: Once step 2 has committed, do not run the script again from its top. Go on from the step that
    failed.
gives_up_writes_at_bounds:
- says: From its first steps until the partition is attached, that table refuses rows outside its bounds,
    and a default partition refuses rows within them.
