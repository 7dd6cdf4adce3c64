check_failed:
- given:
    what: The rollback loses or changes rows of
    faults:
    - shop.orders
    - shop.carts
    total: 7
  says: 'The rollback loses or changes rows of: shop.orders; shop.carts; and 5 more.'
about:
- given:
    subject: query:report
    what: It fails.
  says: 'query:report: It fails'
subject_does:
- given:
    subject: query:report
    what: returns other rows
  says: query:report returns other rows
script_applies:
- given:
    script: migration.sql
  says: migration.sql applies.
script_does_not_apply:
- given:
    script: rollback.sql
  says: rollback.sql does not apply
validation_passes:
- says: validate.sql passes.
validation_fails:
- says: validate.sql fails
no_lock_wait:
- given:
    table: shop.orders
  says: migration.sql does not queue for a lock behind a long transaction on shop.orders, so no client
    queues behind the migration.
lock_wait_is_bounded:
- given:
    table: shop.orders
    milliseconds: 2000
  says: Behind a long transaction on shop.orders, migration.sql gives up at its lock timeout of 2 s and
    lets other clients through.
- given:
    table: shop.orders
    milliseconds: 250
  says: Behind a long transaction on shop.orders, migration.sql gives up at its lock timeout of 0.25 s
    and lets other clients through.
migration_stalls_clients:
- given:
    table: shop.orders
  says: Behind a long transaction on shop.orders, migration.sql stalls other clients
waits_without_timeout:
- given:
    line: 7
  says: line 7 waits for its lock with no lock_timeout
waits_too_long:
- given:
    line: 7
    milliseconds: 60000
    limit: 5000
  says: line 7 waits for its lock with a lock_timeout of 60 s, and the limit is 5 s
waits_under_own_timeout:
- given:
    line: 7
  says: line 7 waits for its lock in code that changes lock_timeout, so the wait has no known limit
only_adds:
- says: Every existing object and row is as it was.
does_more_than_add:
- says: The migration does more than add
definition_changed:
- given:
    statement: CREATE TABLE shop.orders
    line: note text
  says: pg_dump no longer prints `note text` in `CREATE TABLE shop.orders`
- given:
    statement: GRANT SELECT ON TABLE shop.orders TO clerk
    line: null
  says: pg_dump no longer prints `GRANT SELECT ON TABLE shop.orders TO clerk`
rows_of_table_changed:
- given:
    table: shop.orders
  says: the rows of shop.orders changed
consumers_behave_as_before:
- says: Every query, view, function and trigger that could be run behaves as before.
consumers_behave_differently:
- says: Consumers behave differently under the migration
additions_show_in_catalogs:
- given:
    consumers:
    - query:tables
    - view:shop.columns
  says: 'What the migration adds shows up in what these read from the system catalogs: query:tables, view:shop.columns.'
consumers_take_whole_rows:
- given:
    consumers:
    - function:shop.audit
    table: shop.orders
  says: 'These take whole rows of shop.orders, which gain a column, and no run showed the effect: function:shop.audit.'
patched_consumers_work:
- given:
    consumers: 0
  says: No consumer is patched.
- given:
    consumers: 3
  says: 3 patched consumers gave the original results, before and after the column was changed.
patched_consumers_fail:
- says: Patched consumers do not work
migration_keeps_access:
- given:
    table: shop.orders
  says: What the migration adds gives no role a row or column that shop.orders hides.
migration_changes_access:
- given:
    table: shop.orders
  says: Access to what the migration adds differs from access to shop.orders
new_shape_has_other_default:
- given:
    sql: UPDATE shop.orders_compat SET status = DEFAULT
    what: writes other data to shop.orders
  says: 'A default differs after the migration: UPDATE shop.orders_compat SET status = DEFAULT writes
    other data to shop.orders.'
new_row_shows_in_both_shapes:
- given:
    table: shop.orders
  says: A new row of shop.orders got the table's defaults, and shows in the old shape and the new.
insert_fails_after_migration:
- given:
    table: shop.orders
  says: An INSERT of a row of shop.orders does not work after the migration
insert_differs:
- given:
    what: writes other data to shop.orders
  says: compared with the same INSERT before the migration, the statement writes other data to shop.orders
new_row_not_shown:
- given:
    name: grand_total
  says: the new row does not show under grand_total
new_rows_diverted:
- given:
    table: shop.orders
  says: A trigger or rule diverts new rows of shop.orders, so writing is unproven.
no_new_row_made:
- given:
    table: shop.orders
  says: No new row that shop.orders accepts could be made, so writing is unproven.
contract_keeps_rows:
- given:
    column: shop.orders.total
  says: Every row is kept, and nothing but shop.orders.total differs.
contract_loses_data:
- says: The contract loses data
values_not_carried_over:
- given:
    column: shop.orders.total
  says: the values of shop.orders.total did not carry over
consumers_fare_as_planned:
- says: No consumer fares worse under the contract than the signed plan says.
consumers_fare_worse:
- says: Consumers fare worse than the signed plan says
contract_keeps_access:
- says: Every table, view, sequence and function has the owner, options and grants that it had.
contract_changes_access:
- says: The contract changes owners, options or grants
access_part_changed:
- given:
    object: shop.listing
    part: grants to clerk
  says: shop.listing (grants to clerk)
contracted_table_takes_row:
- given:
    table: shop.orders
  says: After the contract, shop.orders takes a new row.
contracted_table_refuses_row:
- given:
    table: shop.orders
  says: After the contract, shop.orders refuses a new row
dbt_project_unchanged:
- given:
    nodes: 12
  says: '`dbt build` gives the same results under the migration, for 12 nodes.'
dbt_project_changed:
- says: The dbt project behaves differently under the migration
dbt_models_not_rehearsed:
- given:
    models:
    - dbt:orders
    - dbt:customers
  says: 'These dbt models could not be built in the sandbox: dbt:orders, dbt:customers.'
dbt_models_take_whole_rows:
- given:
    models:
    - dbt:orders
  says: 'These dbt models take whole rows, which gain a column, and their builds could not show the effect:
    dbt:orders.'
patched_dbt_project_builds:
- says: With both patches, `dbt build` gives every model its original rows. The new model builds and passes
    its tests.
patched_dbt_project_fails:
- says: The patched dbt project does not work
patched_dbt_project_unreadable:
- says: dbt cannot read the project with both patches applied (the log has dbt's error)
dbt_fault_after_column_change:
- given:
    fault: dbt:customers has other rows
  says: after the column is changed, dbt:customers has other rows
column_change_fails_after_dbt_patch:
- given:
    condition: dependent objects still exist, 2BP01
  says: the column cannot be changed afterwards (dependent objects still exist, 2BP01)
new_dbt_file_exists:
- given:
    path: models/orders_compat.yml
  says: models/orders_compat.yml exists already
new_dbt_file_ignored:
- given:
    path: tests/orders_compat_agrees.sql
  says: dbt does not take up tests/orders_compat_agrees.sql
new_dbt_node_does_not_build:
- given:
    node: orders_compat
  says: orders_compat does not build
new_dbt_test_fails:
- given:
    test: orders_compat_agrees
  says: the test orders_compat_agrees fails
rollback_not_run:
- says: The rollback was not run, because the migration did not apply.
schema_restored:
- given:
    is_contract: false
    has_unrestored: false
  says: After the rollback, pg_dump gives the same schema as before the migration.
- given:
    is_contract: true
    has_unrestored: true
  says: After the rollback, pg_dump gives the same schema as before the migration, apart from the order
    of columns and what needs the lost values.
schema_not_restored:
- says: The schema differs after the rollback
definition_left_behind:
- given:
    statement: CREATE VIEW shop.orders_compat AS
    line: null
  says: 'left behind: `CREATE VIEW shop.orders_compat AS`'
- given:
    statement: CREATE TABLE shop.orders
    line: note text
  says: 'left behind: `note text` in `CREATE TABLE shop.orders`'
definition_missing:
- given:
    statement: CREATE VIEW shop.orders_compat AS
    line: null
  says: 'missing: `CREATE VIEW shop.orders_compat AS`'
- given:
    statement: CREATE TABLE shop.orders
    line: note text
  says: 'missing: `note text` in `CREATE TABLE shop.orders`'
definitions_reordered:
- says: pg_dump prints the same lines in another order
rollback_keeps_rows:
- given:
    has_new_row: true
  says: The rollback keeps every row, the one written after the migration too.
- given:
    has_new_row: false
  says: The rollback keeps every row.
rollback_changes_rows:
- says: The rollback loses or changes rows of
source_lacks_migration:
- given:
    is_live: true
  says: The source database has nothing that migration.sql makes or changes.
- given:
    is_live: false
  says: The source's dump has nothing that migration.sql makes or changes.
source_is_as_proven:
- given:
    is_live: true
  says: The source database has the table and the migration's objects as they were proven.
- given:
    is_live: false
  says: The source's dump has the table and the migration's objects as they were proven.
source_differs_from_proof:
- given:
    is_live: true
  says: The source database differs from what was proven
- given:
    is_live: false
  says: The source's dump differs from what was proven
new_statement_not_compared:
- given:
    command: CREATE POLICY
  says: a new CREATE POLICY statement, which the sandbox cannot load and so cannot compare
validation_passes_on_source:
- given:
    is_live: true
  says: validate.sql passes on the source.
- given:
    is_live: false
  says: validate.sql passes on a sandbox loaded from the dump.
validation_fails_on_source:
- given:
    is_live: true
  says: validate.sql fails on the source
- given:
    is_live: false
  says: validate.sql fails on a sandbox loaded from the dump
validation_undecided:
- says: validate.sql could not decide.
