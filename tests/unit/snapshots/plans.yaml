deploy_view:
- given:
    purpose: offers shop.orders without total
    view: shop.orders_v2
  says: Deploy migration.sql, then run validate.sql. The view shop.orders_v2 offers shop.orders without
    total.
offers_both_names:
- given:
    new: grand_total
    old: total
    table: shop.orders
  says: offers shop.orders.total also as grand_total
offers_without:
- given:
    columns:
    - total
    - tax
    table: shop.orders
  says: offers shop.orders without total and tax
offers_converted:
- given:
    column: total
    new_type: bigint
    table: shop.orders
  says: offers shop.orders with total as bigint
offers_looked_up_key:
- given:
    mapping: shop.key_map
    new: grand_total
    old: total
    table: shop.orders
  says: offers shop.orders with total looked up from grand_total in shop.key_map
move_to_new_name:
- says: Merge consumers.patch, which moves queries to the view and the new name. They work both before
    and after the next step.
contract_renames_column:
- given:
    old: total
  says: Once nothing outside the database needs total, file a contract. It renames the column and replaces
    the function bodies that name it. The view stays.
do_without_column:
- given:
    column: total
    view: shop.orders_v2
  says: Change each affected consumer to do without total. Pointing one at the view shop.orders_v2 shows
    now what that consumer will see after the drop.
contract_drops_column:
- given:
    column: total
  says: Once nothing needs total, file a contract, which drops the column. The view stays.
fit_both_types:
- says: 'Make each affected consumer fit both types: merge consumers.patch, which casts the column back,
    or move the consumer to the view and the new type.'
contract_converts_column:
- given:
    column: total
  says: Then file a contract, which converts total and rebuilds the views that depend on it.
move_to_bridge:
- given:
    column: total
    view: shop.orders_v2
  says: Merge consumers.patch, which moves the readers of total to the view shop.orders_v2.
contract_drops_old_key:
- given:
    column: total
    view: shop.orders_v2
  says: Once nothing reads or writes total in the table, file a contract, which drops the column. The
    view shop.orders_v2 stays.
build_dbt_model:
- given:
    model: orders_v2
  says: Merge dbt.patch, and run `dbt build --select orders_v2` in the warehouse.
move_to_dbt_model:
- given:
    column: total
    model: orders_v2
  says: Move each consumer to the model orders_v2. Change total once no consumer needs it.
confirm_detected_change:
- given:
    column: total
  says: Confirm that this is what happened to total.
merge_patch_of_detected_change:
- says: Merge consumers.patch, and run the functions that it adds.
view_has_both_names:
- given:
    has_default: true
    new: grand_total
    old: total
  says: 'SELECT * from the view has one more column than the table, and a write has to name grand_total,
    which has the default: total is read-only there.'
- given:
    has_default: false
    new: grand_total
    old: total
  says: SELECT * from the view has one more column than the table, and a write may set total or grand_total,
    not both.
drop_loses_values:
- given:
    column: total
  says: Dropping total loses its values for good. Keep a backup if in doubt.
column_still_required:
- given:
    column: total
  says: total is NOT NULL and has no default, so an INSERT has to name the column and cannot use the view.
    Give total a default or allow NULL, so that writers can stop setting it.
converted_column_is_read_only:
- given:
    column: total
  says: total is computed in the view, so it cannot be written there until the contract.
prepared_column_fails_once:
- given:
    column: total
  says: Once the type changes, a session that has prepared a statement which returns total fails once
    with "cached plan must not change result type".
bridge_is_read_only:
- given:
    mapping: shop.key_map
    new: grand_total
    old: total
    view: shop.orders_v2
  says: total is computed in the view shop.orders_v2, so it cannot be written there. It is NULL for a
    grand_total that shop.key_map lacks.
bridge_needs_select:
- given:
    mapping: shop.key_map
    view: shop.orders_v2
  says: Whoever reads the view shop.orders_v2 needs SELECT on shop.key_map too. Rehearsal does not grant
    that.
view_refuses_commands:
- given:
    merge_too: true
  says: Plain COPY, TRUNCATE and ON CONFLICT ON CONSTRAINT refuse a view, and so does MERGE before PostgreSQL
    17.
- given:
    merge_too: false
  says: Plain COPY, TRUNCATE and ON CONFLICT ON CONSTRAINT refuse a view.
view_copies_defaults:
- says: 'The view has copies of the table''s defaults. When you change one on the table, change it on
    the view too: validate.sql fails until they agree.'
view_refuses_set_default:
- given:
    columns:
    - total
    - tax
  says: Through the view, PostgreSQL refuses SET ... = DEFAULT for total and tax.
view_closed_to_column_grants:
- given:
    roles:
    - analyst
    - app
  says: Roles with only column grants (analyst, app) cannot read through the view. Keep their queries
    on the table until the contract.
view_runs_as_owner:
- given:
    major: 14
  says: PostgreSQL 14 has no security_invoker, so the view runs with its owner's rights. Repeat on the
    view any privilege that you later revoke on the table, and drop the view before enabling row-level
    security.
values_may_not_fit:
- given:
    column: total
    new_type: bigint
    why: empty
  says: Some values of total may not fit bigint, and the source's column is empty or all NULL, which shows
    nothing.
- given:
    column: total
    new_type: bigint
    why: unreadable
  says: Some values of total may not fit bigint, and the source's values could not be read.
- given:
    column: total
    new_type: bigint
    why: uncounted
  says: Some values of total may not fit bigint, and the source's values were not counted. Name the table
    in `count_values_in`.
conversion_depends_on_zone:
- given:
    column: total
  says: The converted values depend on each session's time zone. Say which is meant in `using`, as in
    total AT TIME ZONE 'UTC'.
writes_must_fit_type:
- given:
    column: total
    new_type: bigint
  says: From the first step on, a write fails if its value of total does not fit bigint.
deploy_second_column:
- given:
    new: grand_total
  says: Deploy migration.sql, then run validate.sql. Until that passes, grand_total is not complete.
move_to_second_column:
- given:
    new: grand_total
    with_patch: true
  says: Move consumers to grand_total, starting with consumers.patch.
- given:
    new: grand_total
    with_patch: false
  says: Move consumers to grand_total.
contract_drops_first_column:
- given:
    new: grand_total
    old: total
  says: File a contract, which drops total and hands its keys and views to grand_total.
star_gains_second_column:
- says: SELECT *, whole rows and COPY without a column list get one more column, also in consumers that
    Rehearsal cannot see. The view strategy avoids that.
prepared_star_fails_once:
- says: A session that has prepared SELECT * fails once with "cached plan must not change result type".
    Clients that cache the schema need a reload.
contract_moves_column:
- given:
    table: shop.orders
    old: total
    new: amount
    order:
    - id
    - note
    - amount
  says: 'After the contract, amount does not stand where total does: the columns of shop.orders are id,
    note, amount. An INSERT or COPY without a column list then puts values into other columns, also in
    consumers that Rehearsal cannot see, and no rollback restores the order. Name the columns first.'
second_column_wins:
- given:
    new: grand_total
    old: total
  says: A write that sets total and grand_total to different values keeps the value of grand_total. A
    BEFORE trigger has to keep setting total.
backfill_grows_table:
- says: The backfill writes a new version of every row, so the table may grow to twice its size until
    it is vacuumed.
second_column_lacks_default:
- given:
    new: grand_total
    old: total
  says: Until the contract, grand_total has no default of its own. An INSERT that leaves it out or gives
    it NULL fills it from total, and UPDATE ... SET grand_total = DEFAULT writes NULL.
second_column_refuses_values:
- given:
    new: grand_total
    old_type: integer
  says: Until the contract, grand_total refuses values that do not fit integer.
backfill_needs_bypassrls:
- says: If row-level security is forced on the table's owner, deploy as a role with BYPASSRLS.
twin_indexes_in_default_tablespace:
- says: The new indexes go into the default tablespace.
twin_triggers_both_fire:
- given:
    new: grand_total
    old: total
  says: Triggers on UPDATE OF total get a copy for grand_total. Both fire for a statement that sets grand_total
    and a column that the original lists.
twin_unique_indexes_race:
- says: While both unique indexes exist, two concurrent INSERT ... ON CONFLICT (columns) of one key can
    fail on the index that they do not name.
left_on_first_column:
- given:
    names:
    - orders_total_idx
    old: total
  says: 'These indexes and constraints stay on total alone until the contract, which builds them again
    while the table is locked: orders_total_idx.'
swap_suits_a_key:
- given:
    old: id
    new: id_int8
  says: 'id is part of a key. Dual-write leaves it under the name id_int8, and the columns that refer
    to it keep their type. `strategy: swap` keeps the name and converts those too, and the application
    changes nothing.'
second_column_is_seen:
- given:
    faults:
    - query:export returns other rows
    new: grand_total
  says: With the second column grand_total, query:export returns other rows. List the columns in place
    of * and of whole rows, or use the view strategy.
second_column_by_position:
- given:
    new: amount
    consumers:
    - query:orders.go:12
  says: 'The effect of amount on query:orders.go:12 is unknown: a `*` gains it as a result column, and
    the program takes a row''s columns by position or expects a fixed number. Name the columns in the
    query, and deploy that first.'
differs_by_second_column:
- given:
    consumer: query:export
    how: returns other rows
  says: query:export returns other rows
publication_sends_column:
- given:
    new: grand_total
    publication: orders_feed
  says: The publication orders_feed may send grand_total too. Add that column to each subscriber first,
    or replication stops.
backfill_meets_unvalidated:
- given:
    constraints:
    - total_is_positive
  says: 'The backfill updates every row, and stops at one that violates a constraint which is NOT VALID:
    total_is_positive. Fix the rows and run VALIDATE CONSTRAINT first, or use the view strategy.'
not_null_on:
- given:
    column: total
  says: NOT NULL on total
deploy_contract:
- says: Take a backup, deploy migration.sql, then run validate.sql.
contract_replaces_body:
- says: The contract replaces this function's body.
contract_locks_table:
- given:
    table: shop.orders
  says: shop.orders is locked against reads and writes until migration.sql commits.
contract_needs_roles:
- given:
    roles:
    - analyst
    - app
  says: Deploy migration.sql as a superuser, or as a role that is also a member of analyst and app.
rebuilt_objects_differ:
- says: Objects that the contract drops and creates again go into the default tablespace, without security
    labels, and have their owner as the grantor of every privilege.
contract_drops_other_columns:
- given:
    columns:
    - total
    - tax
  says: The contract would drop total and tax too. Drop or redefine those columns first.
rename_loses_nothing:
- says: 'No step loses data: rollback.sql renames the column back.'
drop_is_final:
- given:
    column: total
  says: Once migration.sql commits, the values of total are gone. rollback.sql brings the column back
    empty, and only a backup can fill it.
conversion_is_final:
- given:
    column: total
    lossless: true
    old_type: integer
  says: rollback.sql converts total back, and cannot restore a value written later that does not fit integer.
- given:
    column: total
    lossless: false
    old_type: integer
  says: Once migration.sql commits, whatever the conversion loses is gone. rollback.sql converts total
    back, and cannot restore a value written later that does not fit integer.
old_key_is_looked_up:
- given:
    column: total
    mapping: shop.key_map
  says: Once migration.sql commits, the values of total are gone. rollback.sql looks them up in shop.key_map
    as it is then, and fails if that leaves a constraint unmet.
second_column_loses_nothing:
- given:
    new: grand_total
    old: total
  says: 'No step loses data: rollback.sql fills total again from grand_total, and rewrites the table to
    do so.'
second_column_is_final:
- given:
    new: grand_total
    old: total
    old_type: integer
  says: Once migration.sql commits, whatever of total the conversion lost is gone. rollback.sql fills
    total from grand_total, and fails once grand_total has a value that does not fit integer.
materialized_rows_not_kept:
- given:
    no_return: No step loses data.
    views:
    - shop.revenue
  says: 'No step loses data. But the rows stored in shop.revenue are not kept: both scripts refresh that
    materialized view while the table is locked.'
role_reads_more:
- given:
    role: analyst
    view: shop.orders_v2
  says: analyst sees rows or columns in shop.orders_v2 that the table hides
role_writes_more:
- given:
    role: analyst
    view: shop.orders_v2
  says: analyst may write through shop.orders_v2 what the table forbids
role_escapes_policies:
- given:
    role: analyst
    view: shop.orders_v2
  says: analyst escapes row-level security through shop.orders_v2
privilege_on_one_column:
- given:
    new: grand_total
    old: total
    privilege: SELECT
    role: analyst
  says: analyst has SELECT on only one of total and grand_total
updates_have_same_effects:
- given:
    new: grand_total
    old: total
  says: An UPDATE of total or of grand_total has the effects that an UPDATE of total had before.
no_update_to_compare:
- given:
    column: total
  says: No UPDATE of total could be made up, so only inserts are compared.
updates_have_other_effects:
- says: An UPDATE of the column differs from before
update_under_name:
- given:
    column: total
    how: returns other rows
  says: an UPDATE of total returns other rows
concurrent_writes_worked:
- given:
    new: grand_total
    old: total
  says: While migration.sql ran, another session wrote to total and to grand_total. No write failed, and
    no row differs.
no_repeatable_write:
- given:
    table: shop.orders
  says: shop.orders accepts no generated write twice, so writing during the migration is unproven.
under_concurrent_writer:
- says: While another session wrote to the table
concurrent_write_failed:
- given:
    condition: undefined function, 42883
  says: a write failed (undefined function, 42883)
concurrent_write_missed:
- says: a write reached no row
concurrent_write_diverged:
- says: a write left the two columns unequal
concurrent_delete_failed:
- says: a new row could not be deleted
migration_failed_under_writer:
- given:
    condition: undefined function, 42883
  says: the migration failed (undefined function, 42883)
columns_differ_afterwards:
- says: the two columns differed afterwards
invariants_kept:
- says: Through the view, every invariant has the result that it had before.
invariants_differ:
- says: Through the view, these invariants have another result than before
invariants_need_rows:
- given:
    mapping: shop.key_map
    table: shop.orders
  says: Generated rows say nothing about the invariants. Supply rows of shop.orders and shop.key_map.
invariants_without_result:
- given:
    names:
    - orders_total_idx
  says: 'These invariants give no result on the rows at hand, which proves nothing: orders_total_idx.'
