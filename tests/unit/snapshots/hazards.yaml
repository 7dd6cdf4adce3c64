refused:
- given:
    error: column "memo" does not exist
    line: 4
  says: 'PostgreSQL refuses line 4: column "memo" does not exist.'
way_out_of_refusal:
- given:
    is_partial: false
    sqlstate: '25001'
    tool: Flyway
  says: Run that statement outside any transaction. Flyway gives it one, unless the file opts out or,
    for some tools, has nothing else.
- given:
    is_partial: false
    sqlstate: 55P04
    tool: Flyway
  says: Commit the new label before the script uses it.
- given:
    is_partial: false
    sqlstate: 2BP01
    tool: Flyway
  says: First drop or change what depends on it.
- given:
    is_partial: false
    sqlstate: '55006'
    tool: Flyway
  says: Commit the writes before the table is altered.
- given:
    is_partial: true
    sqlstate: '42703'
    tool: Flyway
  says: Correct the statement. The statements before it are committed by then, and stay.
source_has_refused_rows:
- given:
    finding: It fails if a row of shop.orders has NULL in note. The old schema allows that.
  says: It fails if a row of shop.orders has NULL in note. The old schema allows that. The source has
    such rows now.
way_out_of_refused_rows:
- says: 'Correct those rows first. This query counts them:'
refuses_old_rows:
- given:
    columns:
    - total
    is_new_column: true
    is_shown: true
    is_written: false
    kind: not_null
    name: tier
    table: shop.orders
  says: It fails if shop.orders has any row, since the new column tier is required and has no default.
- given:
    columns:
    - total
    is_new_column: false
    is_shown: true
    is_written: true
    kind: not_null
    name: note
    table: shop.orders
  says: It fails if a row of shop.orders has NULL in note. The script writes those rows first, and leaves
    some like that.
- given:
    columns:
    - total
    is_new_column: false
    is_shown: true
    is_written: false
    kind: check
    name: orders_total_check
    table: shop.orders
  says: It fails if a row of shop.orders does not satisfy orders_total_check. The old schema allows that.
- given:
    columns:
    - total
    is_new_column: false
    is_shown: true
    is_written: false
    kind: unique
    name: orders_total_key
    table: shop.orders
  says: It fails if two rows of shop.orders are alike in total, which orders_total_key forbids. The old
    schema allows that.
- given:
    columns:
    - total
    is_new_column: false
    is_shown: true
    is_written: false
    kind: exclusion
    name: no_overlap
    table: shop.orders
  says: It fails if two rows of shop.orders conflict under no_overlap. The old schema allows that.
- given:
    columns:
    - total
    is_new_column: false
    is_shown: true
    is_written: false
    kind: foreign_key
    name: orders_customer_fkey
    table: shop.orders
  says: It fails if a row of shop.orders refers to no row by total, which orders_customer_fkey forbids.
    The old schema allows that.
validates_old_rows:
- given:
    is_domain: true
    name: shop.cents
    table: shop.orders
  says: It fails if a row of shop.orders does not satisfy the new rule of shop.cents. The old schema allows
    that.
- given:
    is_domain: false
    name: shop.orders
    table: shop.orders
  says: It fails if a row of shop.orders lies outside the partition's bounds. The old schema allows that.
- given:
    is_domain: false
    name: shop.orders_2027
    table: shop.orders_rest
  says: It fails if a row of shop.orders_rest belongs in the new partition shop.orders_2027. The old schema
    allows that.
refuses_old_values:
- given:
    column: shop.orders.total
    type: integer
  says: It fails if shop.orders.total has a value that integer cannot hold. The old schema allows that.
fails_on_some_rows:
- given:
    error: column "memo" does not exist
  says: It fails on some rows that the old schema allows (column "memo" does not exist).
needs_rows:
- given:
    error: column "memo" does not exist
  says: It fails unless certain rows exist, which the source does not show (column "memo" does not exist).
schema_depends_on_rows:
- given:
    name: shop.orders
    part: column note
  says: What it does to column note of shop.orders depends on the rows, so only one of its outcomes was
    judged.
way_out_of_rows:
- given:
    has_count: true
    table: shop.orders
  says: 'Put such rows right first, or say that there are none: `-- rehearsal: accept depends_on_rows
    shop.orders because REASON`. With `--count-values-in`, this query settles it on the source:'
- given:
    has_count: false
    table: shop.orders
  says: 'Put such rows right first, or say that there are none: `-- rehearsal: accept depends_on_rows
    shop.orders because REASON`'
stalls:
- given:
    locked_at: null
    read: shop.orders
    reads_wait: true
    rewrites: true
    table: shop.orders
  says: It rewrites shop.orders while reads and writes of that table wait.
- given:
    locked_at: 2
    read: shop.customers
    reads_wait: false
    rewrites: false
    table: shop.orders
  says: It reads all of shop.customers while writes of shop.orders wait, for the lock that line 2 took.
way_out_of_stall:
- given:
    cure: index
    rule: stalls_writes
    table: shop.orders
  says: 'Build the index with CONCURRENTLY, outside a transaction. Or, if the wait is bearable, say so
    in the migration: `-- rehearsal: accept stalls_writes shop.orders because REASON`'
- given:
    cure: key
    rule: stalls_writes
    table: shop.orders
  says: 'Build a unique index with CONCURRENTLY, and then add the constraint with USING INDEX. Or, if
    the wait is bearable, say so in the migration: `-- rehearsal: accept stalls_writes shop.orders because
    REASON`'
- given:
    cure: constraint
    rule: stalls_writes
    table: shop.orders
  says: 'Add the constraint as NOT VALID, and validate it in a later transaction. Or, if the wait is bearable,
    say so in the migration: `-- rehearsal: accept stalls_writes shop.orders because REASON`'
- given:
    cure: not_null
    rule: stalls_writes
    table: shop.orders
  says: 'First add `CHECK (column IS NOT NULL) NOT VALID`, and validate it in a later transaction. Or,
    if the wait is bearable, say so in the migration: `-- rehearsal: accept stalls_writes shop.orders
    because REASON`'
- given:
    cure: attach
    rule: stalls_writes
    table: shop.orders
  says: 'First give the table a validated CHECK that matches its bounds. Or, if the wait is bearable,
    say so in the migration: `-- rehearsal: accept stalls_writes shop.orders because REASON`'
- given:
    cure: default_partition
    rule: stalls_writes
    table: shop.orders
  says: 'First give the default partition a validated CHECK that excludes the new bounds. Or, if the wait
    is bearable, say so in the migration: `-- rehearsal: accept stalls_writes shop.orders because REASON`'
- given:
    cure: domain
    rule: stalls_writes
    table: shop.orders
  says: 'Add a CHECK to each table as NOT VALID instead, and validate it in a later transaction. Or, if
    the wait is bearable, say so in the migration: `-- rehearsal: accept stalls_writes shop.orders because
    REASON`'
- given:
    cure: exclusion
    rule: stalls_writes
    table: shop.orders
  says: 'An exclusion constraint cannot be built online, so choose a quiet time. Or, if the wait is bearable,
    say so in the migration: `-- rehearsal: accept stalls_writes shop.orders because REASON`'
- given:
    cure: default
    rule: stalls_writes
    table: shop.orders
  says: 'Add a plain column, then set its default, and fill the old rows in batches. Or, if the wait is
    bearable, say so in the migration: `-- rehearsal: accept stalls_writes shop.orders because REASON`'
- given:
    cure: type
    rule: stalls_writes
    table: shop.orders
  says: 'A request with `strategy: dual_write` fills a second column in batches instead. Or, if the wait
    is bearable, say so in the migration: `-- rehearsal: accept stalls_writes shop.orders because REASON`'
- given:
    cure: rewrite
    rule: stalls_writes
    table: shop.orders
  says: 'Copy the rows to a new table and swap the two, or use pg_repack. Or, if the wait is bearable,
    say so in the migration: `-- rehearsal: accept stalls_writes shop.orders because REASON`'
- given:
    cure: split
    rule: stalls_writes
    table: shop.orders
  says: 'Commit before this statement, or move it to a later migration, so that the lock is released.
    Or, if the wait is bearable, say so in the migration: `-- rehearsal: accept stalls_writes shop.orders
    because REASON`'
- given:
    cure: null
    rule: stalls_writes
    table: shop.orders
  says: 'Do the reading before the lock is taken. Or, if the wait is bearable, say so in the migration:
    `-- rehearsal: accept stalls_writes shop.orders because REASON`'
drops_table:
- given:
    table: shop.orders
  says: It drops shop.orders with all its rows, and no rollback brings them back.
drops_column:
- given:
    column: shop.orders.total
  says: It deletes every value of shop.orders.total, and no rollback brings them back.
overwrites_rows:
- given:
    columns:
    - total
    event: UPDATE
    is_cascade: false
    table: shop.orders
  says: It overwrites values of total in shop.orders, and no rollback brings them back.
- given:
    columns:
    - total
    event: DELETE
    is_cascade: true
    table: shop.orders
  says: By a cascade, it deletes rows of shop.orders, and no rollback brings them back.
- given:
    columns:
    - total
    event: TRUNCATE
    is_cascade: false
    table: shop.orders
  says: It deletes every row of shop.orders, and no rollback brings them back.
loses_values:
- given:
    table: shop.orders
  says: After it, shop.orders lacks rows or values that it had.
way_out_of_data_loss:
- given:
    table: shop.orders
  says: 'Keep a backup of any values that matter. Then say so in the migration: `-- rehearsal: accept
    destroys_data shop.orders because REASON`'
gains_privileges:
- given:
    by_default: true
    name: shop.orders
    privileges:
    - SELECT
    role: storefront
  says: storefront gains SELECT on shop.orders, by default and not by a GRANT of the script.
- given:
    by_default: false
    name: shop.orders
    privileges:
    - SELECT
    role: storefront
  says: storefront gains SELECT on shop.orders.
row_security_is_off:
- given:
    only_for_owner: true
    table: shop.orders
  says: Row security on shop.orders no longer applies to its owner.
- given:
    only_for_owner: false
    table: shop.orders
  says: Row security on shop.orders is turned off, so each role that may read it sees every row.
policy_is_weakened:
- given:
    is_lost: true
    policy: eu_orders
    table: shop.orders
  says: The policy eu_orders on shop.orders restricted its rows, and is dropped.
- given:
    is_lost: false
    policy: eu_orders
    table: shop.orders
  says: The policy eu_orders on shop.orders is altered, and may let more rows through.
view_loses_option:
- given:
    option: security_invoker
    view: shop.open_orders
  says: The view shop.open_orders loses security_invoker, so its readers may see rows that they could
    not.
function_runs_as_owner:
- given:
    function: shop.lifetime_value
  says: shop.lifetime_value now runs as its owner, so its callers gain what the owner may do.
view_bypasses_row_security:
- given:
    table: shop.orders
    view: shop.open_orders
  says: The new view shop.open_orders reads shop.orders as its owner, so its readers escape that table's
    row security.
role_escapes_restrictions:
- given:
    role: storefront
  says: The new role storefront is not subject to row security.
way_out_of_access:
- given:
    table: shop.orders
  says: 'Put the restriction back, or say that it is meant: `-- rehearsal: accept widens_access shop.orders
    because REASON`'
down_fails:
- given:
    error: column "memo" does not exist
    line: 4
    statement: ALTER TABLE shop.orders DROP memo
  says: 'The down script fails at its line 4, `ALTER TABLE shop.orders DROP memo`: column "memo" does
    not exist.'
down_differs:
- given:
    definitions: 2
    first: CREATE TABLE shop.orders
  says: After the down script, 2 definitions are not as before, starting with `CREATE TABLE shop.orders`.
way_out_of_down:
- given:
    rule: down_differs
  says: 'Correct the down script, or say why it may stay: `-- rehearsal: accept down_differs because REASON`'
no_application_for:
- given:
    names: shop.orders
  says: It removes, renames, retypes or restricts something in shop.orders, and no statement of any application
    was seen.
unexplained_difference:
- says: pg_dump shows a change that Rehearsal has no rule for.
way_out_of_unexplained:
- says: 'Check these lines yourself, and then say so: `-- rehearsal: accept unexplained_difference because
    REASON`'
migration_needs_source:
- says: A catalog does not show functions, triggers and constraints. Give --source to judge a migration.
unjudged_fails_here:
- given:
    error: column "memo" does not exist
  says: It fails in the sandbox (column "memo" does not exist), for want of something that production
    may have.
unjudged_not_reached:
- says: Too many statements before it could not be run.
unjudged_extension:
- given:
    name: timescaledb
  says: The sandbox cannot install the extension timescaledb.
unjudged_psql_command:
- says: It is a command of psql, which is not run.
unjudged_placeholder:
- says: It has a placeholder that a tool fills in.
unjudged_outside:
- says: It reaches outside the database, so it is not run.
unjudged_server:
- says: It alters roles or the server, which the sandbox does not copy.
unjudged_rollback:
- says: It rolls the transaction back, so a deployment would undo the statements before it.
unjudged_left_open:
- says: This transaction is never committed. psql would roll it back, and a tool may commit it.
unjudged_in_down_script:
- given:
    why: It has a placeholder that a tool fills in.
  says: 'In the down script: It has a placeholder that a tool fills in.'
advice_of_stall:
- given:
    is_small: true
    stall: It reads all of shop.regions while writes of that table wait.
  says: It reads all of shop.regions while writes of that table wait. What it reads is small, so the wait
    is short.
- given:
    is_small: false
    stall: It reads all of shop.regions while writes of that table wait.
  says: It reads all of shop.regions while writes of that table wait. Only the readers of that view wait.
advice_counted_none:
- given:
    finding: It deletes every value of shop.orders.note, and no rollback brings them back.
  says: It deletes every value of shop.orders.note, and no rollback brings them back. The source has no
    such rows now.
advice_no_lock_timeout:
- given:
    tables: shop.customers and shop.orders
  says: It locks shop.customers and shop.orders with no lock_timeout, so other statements queue behind
    it for as long as it waits. Start with `SET lock_timeout = '5s'`.
advice_several_tables:
- given:
    tables: shop.customers and shop.orders
  says: One transaction locks shop.customers and shop.orders in turn, which can deadlock with writers
    that take them in another order.
advice_invalid_index:
- says: A concurrent build that fails leaves an invalid index, which IF NOT EXISTS then keeps. Drop it
    first.
advice_no_down_script:
- says: There is no down script, so there is no proven way back.
advice_unindexed_key:
- given:
    columns:
    - total
    table: shop.orders
  says: No index starts with total of shop.orders, so each delete of a parent row reads that table whole.
advice_unbatched:
- given:
    tables: shop.customers and shop.orders
  says: It writes shop.customers and shop.orders in one statement, and holds its row locks to the end.
    On a large table, commit in batches.
advice_sequence_behind:
- given:
    column: shop.orders.total
  says: It inserts values of shop.orders.total that its sequence has yet to give out. Move the sequence
    with setval.
advice_definer_path:
- given:
    function: shop.lifetime_value
  says: shop.lifetime_value runs as its owner, with its caller's search_path. Give it `SET search_path`.
advice_validates:
- given:
    name: orders_total_check
    table: shop.orders
  says: It fails if a row of shop.orders from before orders_total_check does not satisfy it. That leaves
    nothing half done.
advice_skipped:
- says: IF EXISTS skips it here, since the source lacks what it names.
advice_unknown_roles:
- given:
    roles:
    - storefront
  says: The source does not show the role storefront. The migration fails where one is missing.
advice_down_on_rows:
- given:
    error: column "memo" does not exist
    line: 4
  says: The down script fails at its line 4 once the tables have rows (column "memo" does not exist).
advice_widens:
- given:
    consumers: query:order_history
    total: 1
  says: query:order_history gains result columns. A client that reads columns by position may fail.
advice_unused_accept:
- given:
    is_forbidden: true
    rule: stalls_writes
  says: This accepts stalls_writes, which may not be accepted.
- given:
    is_forbidden: false
    rule: stalls_writes
  says: This accepts stalls_writes, which was not found.
migration_has_no_return:
- given:
    has_down: true
    line: 4
    tables: shop.customers and shop.orders
  says: Line 4 destroys data in shop.customers and shop.orders, which the down script cannot bring back.
- given:
    has_down: false
    line: 4
    tables: shop.customers and shop.orders
  says: Line 4 destroys data in shop.customers and shop.orders, which only a backup can bring back.
deploy_the_migration:
- says: Deploy migration.sql, which is your script, while the present release is running.
take_the_receipt:
- says: Run `rehearsal receipt`, which compares the database with what was proven.
scripts_as_submitted:
- says: The scripts are those that were submitted.
scripts_not_as_submitted:
- says: The scripts are not those that were submitted
schema_as_planned:
- says: The migration changes the objects that the packet lists, and no others.
schema_not_as_planned:
- says: The migration does not change what the packet lists
way_back_as_planned:
- given:
    has_down: true
    restores: true
  says: The down script runs, and restores the schema.
- given:
    has_down: true
    restores: false
  says: The down script is not proven, as the packet says.
- given:
    has_down: false
    restores: false
  says: There is no down script to run.
failure_at_line:
- given:
    error: column "memo" does not exist
    line: 4
  says: 'line 4: column "memo" does not exist'
unreached:
- given:
    function: shop.lifetime_value
    line: 4
  says: The function shop.lifetime_value has a statement that alters the database only for certain rows
    or on a certain server, so what it does in production is not known.
way_out_of_unreached:
- says: 'Check that statement by itself. Then say what you found: `-- rehearsal: accept unreached because
    REASON`'
policy_opens:
- given:
    is_open: true
    policy: eu_orders
    table: shop.orders
  says: The new policy eu_orders opens every row of shop.orders to its roles.
- given:
    is_open: false
    policy: eu_orders
    table: shop.orders
  says: The new policy eu_orders opens more rows of shop.orders to its roles.
advice_write_under_lock:
- given:
    tables: shop.customers and shop.orders
  says: It writes rows while others wait for shop.customers and shop.orders. An index finds them, but
    if they are many, commit first.
advice_unlogged:
- given:
    table: shop.orders
  says: shop.orders becomes unlogged, so a crash empties it, and replicas cannot read it.
advice_down_deletes:
- given:
    line: 4
    table: shop.orders
  says: Line 4 of the down script deletes rows of shop.orders, which the migration does not write.
unjudged_not_captured:
- says: '`rehearsal capture` could not record all that the migration does here. The comment above it says
    why.'
advice_required_column:
- given:
    column: shop.orders.total
  says: shop.orders.total is new, required and has no default, so any INSERT of the running release fails,
    unless a trigger fills it.
