offer_safe_form:
- given:
    steps: 1
    verdict: verified
  says: 'The safe form: 1 step, the same schema and no stall. It is verified.'
- given:
    steps: 3
    verdict: review_required
  says: 'The safe form: 3 steps, the same schema and no stall. It still needs review, for the other reasons.'
- given:
    steps: 3
    verdict: blocked
  says: 'The safe form: 3 steps, the same schema and no stall. It is still blocked, for the other reasons.'
- given:
    steps: 0
    verdict: null
  says: There is no safe form.
offer_step:
- given:
    others: 2
    statement: ALTER TABLE orders ADD n int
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
    is_teams: false
  says: An undo was derived, and restores the schema. `--out DIR` writes it as undo.sql.
- given:
    has_one: true
    is_teams: true
  says: The undo is your own down script. `--out DIR` writes it for psql, as undo.sql.
- given:
    has_one: false
    is_teams: false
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
offer_after_refusal:
- says: '`--fix` cannot write it yet, and says why. `--out DIR` writes it for psql, as safe.sql.'
went_wrong:
- given:
    error: KeyError
  says: Rehearsal stopped with KeyError while it worked on this. Please report that.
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
fix_outcome:
- given:
    files: 0
    is_refused: true
  says: '`--fix` has changed nothing.'
- given:
    files: 4
    is_refused: false
  says: '`--fix` has written 4 files. Read and commit them. If a database of yours has run the old migration,
    rebuild it.'
- given:
    files: 0
    is_refused: false
  says: '`--fix` has nothing to write: it changes only a migration that stalls and has a safe form.'
fix_run_atlas_hash:
- says: atlas.sum did not match the folder, so it was left alone. Run `atlas migrate hash`.
fix_flyway_lock:
- says: Set `postgresql.transactional.lock` to false, or Flyway waits for its own lock for ever in a concurrent
    build.
fix_suits_several:
- given:
    tools:
    - golang-migrate
    - sqlx
  says: The files suit golang-migrate and sqlx. Name yours with the setting `tool`.
fix_finding_still_holds:
- given:
    finding: The sandbox could not run all of the migration.
  says: 'No step shows this by itself, and it still holds for the whole: The sandbox could not run all
    of the migration.'
fix_no_undo:
- given:
    why: The sandbox could not run all of the migration.
  says: 'No down script could be derived for a step: The sandbox could not run all of the migration.'
fix_of:
- given:
    name: 2_b
    why: No changeset has a safe form by itself.
  says: '2_b: No changeset has a safe form by itself.'
fix_not_held:
- given:
    file: db/2_b.sql
    is_link: false
  says: git does not hold db/2_b.sql as it is now, so it could not be brought back. Stage or commit it,
    in a repository.
- given:
    file: db/2_b.sql
    is_link: true
  says: db/2_b.sql is a symbolic link. Give the file itself.
fix_is_merged:
- given:
    branch: origin/main
  says: origin/main has it already, so it may have run. If it has not, name an earlier revision with `--since`.
fix_not_versioned:
- says: It is a repeatable migration or a baseline, which cannot be cut into steps.
fix_has_template:
- given:
    text: ${schema}
  says: It has `${schema}`, whose meaning a rewrite would lose. `--out DIR` writes the steps, to copy
    from.
fix_has_sections:
- says: It has sections, of a tool that `--fix` cannot write for. `--out DIR` writes the steps, to copy
    from.
fix_no_changeset:
- says: No changeset has a safe form by itself.
fix_setting_cannot_hold:
- given:
    setting: SET ROLE owner
  says: A step has to be alone in its file, where SET ROLE owner would not hold. Do without that setting,
    or give it to the role that migrates.
fix_down_writes_rows:
- given:
    statement: UPDATE orders SET total = 0
  says: Its down script writes rows, in UPDATE orders SET total = 0, and fits no step. Take that statement
    out, and put it back afterwards.
fix_fails_check:
- given:
    name: 3_b_step_2
    why: The down script fails.
  says: '3_b_step_2 would not pass: The down script fails.'
fix_hides_finding:
- given:
    finding: The sandbox could not run all of the migration.
  says: 'No step would show this finding, so resolve or accept it first: The sandbox could not run all
    of the migration.'
fix_no_room:
- given:
    later: 3_c
  says: The steps need versions before that of 3_c, and there is no room. If that is new too, `--from`
    or `--since` lets it be renumbered.
fix_no_number:
- given:
    name: 9_b
  says: No name in the style of 9_b would run after it.
fix_name_is_taken:
- given:
    file: 3_b_step_2.sql
  says: A step needs the name 3_b_step_2.sql, and another file has it.
fix_which_tool:
- given:
    tools:
    - sqlx
    - psql
  says: Nothing shows whether sqlx or psql runs these files, and each needs another form. Say which with
    `--tool`.
