offer_safe_form:
- given:
    verdict: verified
    steps: 1
  says: 'The safe form: 1 step, the same schema and no stall. It is verified.'
- given:
    verdict: review_required
    steps: 3
  says: 'The safe form: 3 steps, the same schema and no stall. It still needs review, for the other reasons.'
- given:
    verdict: blocked
    steps: 3
  says: 'The safe form: 3 steps, the same schema and no stall. It is still blocked, for the other reasons.'
- given:
    verdict: null
    steps: 0
  says: There is no safe form.
offer_step:
- given:
    statement: ALTER TABLE orders ADD n int
    others: 2
  says: ALTER TABLE orders ADD n int, and 2 more statements
offer_how:
- says: '`--fix` writes it in place of the migration''s file. `--out DIR` writes it for psql, as safe.sql,
    and `rehearsal submit --safe` files it for a signature.'
offer_is_the_migration:
- says: It is the migration that was judged here. `--out DIR` writes it, and `rehearsal submit` files
    it.
offer_undo:
- given:
    has_one: true
  says: An undo was derived, and restores the schema. `--out DIR` writes it as undo.sql.
- given:
    has_one: false
  says: No undo could be derived.
offer_has_safe_form:
- given:
    is_verified: true
  says: It has a safe form, which is verified.
way_out_by_safe_form:
- given:
    can_fix: true
    rule: stalls_writes
    table: public.orders
  says: 'Use the safe form, which `--fix` writes. Or, if the wait is bearable, say so in the migration:
    `-- rehearsal: accept stalls_writes public.orders because REASON`'
- given:
    can_fix: false
    rule: stalls_writes
    table: public.orders
  says: 'Use the safe form, which `--out DIR` writes. Or, if the wait is bearable, say so in the migration:
    `-- rehearsal: accept stalls_writes public.orders because REASON`'
script_holds_password:
- says: It would hold a password, and Rehearsal masks those. Set the password outside the migration.
by_hand:
- given:
    tool: Django
  says: In Django, give each step a migration. One that runs outside a transaction needs `atomic = False`.
    Put its SQL in `RunSQL`, inside `SeparateDatabaseAndState` with the operations that it replaces. `--out
    DIR` writes the steps for psql, as safe.sql.
- given:
    tool: Alembic
  says: In Alembic, run each step with `op.execute`, and commit between steps. One that runs outside a
    transaction goes in `with op.get_context().autocommit_block():`, which also commits all before it.
    `--out DIR` writes the steps for psql, as safe.sql.
- given:
    tool: Rails
  says: In Rails, give each step a migration that calls `execute`. One that runs outside a transaction
    needs `disable_ddl_transaction!`. `--out DIR` writes the steps for psql, as safe.sql.
- given:
    tool: node-pg-migrate
  says: node-pg-migrate runs all SQL files in one transaction. Give each step a migration in JavaScript,
    with `pgm.sql` and `pgm.noTransaction()`, and run it with `--no-single-transaction`. `--out DIR` writes
    the steps for psql, as safe.sql.
- given:
    tool: Flyway
  says: With `group`, Flyway runs all files in one transaction. Turn that off, and `--fix` can write the
    steps. `--out DIR` writes the steps for psql, as safe.sql.
- given:
    tool: Drizzle
  says: Drizzle runs all files in one transaction, and cannot leave it. Run the steps with psql, and then
    deploy the migration in a form that finds its work done, as with IF NOT EXISTS. `--out DIR` writes
    the steps for psql, as safe.sql.
- given:
    tool: null
  says: This SQL was captured, so the steps belong in the code that sent it. Give each a migration, and
    turn the tool's transaction off for those that run outside one. `--out DIR` writes the steps for psql,
    as safe.sql.
