swap_conversion_varies:
- given:
    column: orders.placed
  says: The conversion of orders.placed reads the clock or calls a function that is not immutable, so
    one value could convert differently from one write to the next. If a function of yours depends on
    its arguments alone, declare it IMMUTABLE.
swap_of_generated:
- given:
    column: orders.total
  says: 'A trigger cannot copy orders.total: it is generated, or its conversion reads a generated column
    or the whole row. Run it when the table can rest.'
swap_to_domain:
- given:
    column: orders.total
    type: public.positive
  says: PostgreSQL rewrites the table to add a column of the domain public.positive, so orders.total can
    have no shadow. Give it the base type, and a check of its own.
swap_of_inherited:
- given:
    table: orders
  says: Other tables inherit from orders, and a swap covers only partitions. Run it when the tables can
    rest.
swap_after_write:
- given:
    statement: UPDATE orders SET total
  says: UPDATE orders SET total counts on the change of type following at once, and a swap would come
    much later. Put the conversion into USING, or the write into a migration of its own.
swap_leaves_gap:
- given:
    statement: CREATE VIEW totals
  says: CREATE VIEW totals makes again what the swap has to drop, but could run only after the swap has
    committed. Move it, or the slow statement before it, next to the change of type.
swap_moves_columns:
- given:
    columns: orders.id
  says: The swap moves orders.id to the end of the table. That matters to an INSERT or COPY without a
    list of columns, and to code that reads SELECT * by position.
swap_shows_shadows:
- says: Until the swap, SELECT * returns each shadow as one more column, and a subscriber of logical replication
    needs that column too.
swap_ends_prepared_statements:
- says: A prepared statement that returns a changed column fails after the swap until it is prepared again,
    as after the plain ALTER. One that returns * also fails when the shadow is added.
swap_takes_disk:
- says: Each row is written once more, and the indexes exist twice until the swap. Allow for twice the
    table's size. The old values keep their space until each row is next written.
swap_refuses_earlier:
- given:
    columns: orders.code
  says: A value of orders.code that does not convert is refused as soon as the shadow is there, and not
    only after the swap.
swap_keeps_time_zone:
- given:
    columns: orders.placed
  says: Each value of orders.placed is converted in the time zone and date style of the session that starts
    the script, as by the plain ALTER. So is each that the application writes until the swap.
swap_cannot_defer:
- given:
    keys: orders_place_key
  says: From the build of its twin until the swap, orders_place_key is checked at each row and cannot
    be deferred. Pause the writes that count on that.
swap_upserts_may_collide:
- given:
    keys: orders_pkey
  says: From the build of the twin of orders_pkey until the swap, two INSERT ... ON CONFLICT of the same
    new key at the same instant can fail with a unique violation, as during REINDEX CONCURRENTLY. A retry
    succeeds.
