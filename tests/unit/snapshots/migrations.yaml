what_the_migration_changes:
- says: what the migration changes
until_a_later_commit:
- given:
    finding: The query fails because the table or view orders is not found (undefined table, 42P01).
    line: 4
  says: 'Between the commit at line 4 and a later one, other sessions see this: The query fails because
    the table or view orders is not found (undefined table, 42P01). Run those statements in one transaction.'
dropped_along:
- given:
    kind: view
    name: shop.open_orders
  says: The view shop.open_orders is dropped along with something else, and the script does not name it.
column_change_not_judged:
- given:
    column: shop.orders.total
  says: What becomes of the values of shop.orders.total could not be worked out from the script.
other_dialect_names:
- given:
    dialect: snowflake
    name: shop.orders
  says: The query is written for snowflake and cannot be run here. It names shop.orders.
fails_for_our_values:
- given:
    what: fails because PostgreSQL reports an error (check violation, 23514)
  says: fails because PostgreSQL reports an error (check violation, 23514), for some values that it accepted
    before
unclaimed:
- given:
    name: shop.address
    part: definition
    type: type
  says: uses the type shop.address, and Rehearsal has no rule for the change to its definition
is_of_a_later_release:
- says: needs what this migration adds, so it cannot be running yet. It needs more that the schema lacks
finds_other_objects:
- says: has a name that now stands for another object, or for more columns
has_name_in_string:
- given:
    name: shop.orders
  says: has the name shop.orders in a string, which no longer finds it
is_told_other_table:
- given:
    new: shop.sales
    old: shop.orders
  says: is told its table's name, which was shop.orders and becomes shop.sales
repeats_result_columns:
- given:
    columns:
    - total
  says: now returns two columns under the name total
takes_new_columns_by_position:
- given:
    columns:
    - total
  says: takes columns by position, and now also gets total
returns_other_width:
- given:
    declared: 2
    returned: 3
  says: returns 3 columns where 2 are declared
copy_has_more_fields:
- given:
    columns:
    - total
    loads: true
  says: now expects a field for total on each line
- given:
    columns:
    - total
    loads: false
  says: now writes a field for total on each line
whole_row_gains_columns:
- given:
    columns:
    - total
    table: shop.orders
  says: uses whole rows of shop.orders as values, and those gain total
leaves_required_column_empty:
- given:
    column: shop.orders.total
    had_default: true
  says: gives no value for shop.orders.total, which is required and loses its default
- given:
    column: shop.orders.total
    had_default: false
  says: gives no value for shop.orders.total, which is required and has no default
writes_refused_row:
- given:
    is_certain: true
    is_old_row: false
    is_skipped: false
    kind: check
    name: orders_total_check
    table: shop.orders
  says: writes a row of shop.orders that the new check orders_total_check refuses
- given:
    is_certain: false
    is_old_row: false
    is_skipped: true
    kind: not_null
    name: note
    table: shop.orders
  says: may write a row of shop.orders that has NULL in note, which is now required
- given:
    is_certain: false
    is_old_row: false
    is_skipped: true
    kind: unique
    name: orders_total_key
    table: shop.orders
  says: may write a row of shop.orders that the new unique key orders_total_key makes it skip
- given:
    is_certain: true
    is_old_row: true
    is_skipped: true
    kind: check
    name: orders_total_check
    table: shop.orders
  says: updates rows of shop.orders, and an old one may not satisfy orders_total_check
conflict_key_is_deferrable:
- given:
    name: orders_total_check
  says: has ON CONFLICT, which cannot use orders_total_check once that is deferrable
parent_has_new_children:
- given:
    action: null
    name: orders_total_check
    table: shop.orders
  says: changes rows that shop.orders now refers to, so the foreign key orders_total_check may refuse
    that
is_no_longer_refused:
- given:
    action: null
    name: orders_total_check
    table: shop.orders
  says: changes rows that shop.orders refers to. The foreign key orders_total_check used to refuse that,
    and now changes rows of that table too (None)
truncates_new_parent:
- given:
    name: orders_total_check
    table: shop.orders
  says: truncates a table that shop.orders now refers to, which the foreign key orders_total_check refuses
index_cannot_compute:
- given:
    is_certain: true
    name: orders_total_check
  says: writes a value for which the expression of the new index orders_total_check fails
- given:
    is_certain: false
    name: orders_total_check
  says: may write a value for which the expression of the new index orders_total_check fails
takes_other_default:
- given:
    column: shop.orders.total
    is_dropped: true
  says: leaves shop.orders.total to its default, which is dropped
- given:
    column: shop.orders.total
    is_dropped: false
  says: leaves shop.orders.total to its default, which changes
draws_other_numbers:
- given:
    sequence: shop.orders_id_seq
  says: draws numbers from shop.orders_id_seq, which will give other ones, and perhaps some that are in
    use
uses_replaced_relation:
- given:
    name: shop.open_orders
    type: view
  says: uses the view shop.open_orders, which is replaced by one that could not be shown to give the same
    rows
reads_emptied_view:
- given:
    view: shop.open_orders
  says: reads shop.open_orders, which is left without data and cannot be read until it is refreshed
view_checks_writes:
- given:
    view: shop.open_orders
  says: writes through shop.open_orders, whose CHECK OPTION changes
uses_moved_partition:
- given:
    joins: true
    table: shop.orders
  says: may meet the rows of shop.orders, which joins its parent table
- given:
    joins: false
    table: shop.orders
  says: may meet the rows of shop.orders, which leaves its parent table
is_replaced:
- given:
    what: could not be shown to do the same
  says: is replaced, and its new form could not be shown to do the same
has_other_logic:
- says: could not be shown to do the same
has_other_header:
- says: has other arguments, results or settings
fires_new_trigger:
- given:
    table: shop.orders
    trigger: record_refund
    what: writes to shop.refunds
  says: now fires the trigger record_refund on shop.orders, which writes to shop.refunds
misses_trigger:
- given:
    table: shop.orders
    trigger: record_refund
    what: writes to shop.refunds
  says: no longer fires the trigger record_refund on shop.orders, which writes to shop.refunds
fires_in_other_order:
- says: fires its triggers in another order
meets_other_rule:
- given:
    name: orders_total_check
    table: shop.orders
  says: writes to shop.orders, whose rule orders_total_check changes
sets_columns:
- given:
    columns:
    - total
  says: sets total in the row
writes_table:
- given:
    table: shop.orders
  says: writes to shop.orders
runs_a_command:
- says: runs a command that is no query
may_raise_an_error:
- says: may raise an error
fails_on_some_values:
- given:
    condition: numeric value out of range, 22003
  says: fails on some values that the table holds (numeric value out of range, 22003)
repeats_a_key:
- given:
    table: shop.orders
  says: inserts into shop.orders on each update, so a second update may repeat a unique key
may_skip_the_row:
- says: may skip the row
lists_other_labels:
- given:
    type: shop.status
  says: lists the labels of shop.status, which change
shows_lost_label:
- given:
    label: shipped
    type: shop.status
  says: returns values of shop.status, whose label 'shipped' gets another name
may_send_lost_label:
- given:
    label: shipped
    type: shop.status
  says: takes a value of shop.status from its caller, who may send the label 'shipped' that is gone
spells_lost_label:
- given:
    label: shipped
    type: shop.status
  says: turns values of shop.status into text or back, and the label 'shipped' gets another name
makes_value_of_domain:
- given:
    domain: shop.cents
  says: makes values of shop.cents, whose rules change
lacks_privilege:
- given:
    is_known: true
    name: shop.orders
    privilege: UPDATE
    role: storefront
  says: needs UPDATE on shop.orders, which its role storefront then lacks
- given:
    is_known: false
    name: shop.orders
    privilege: UPDATE
    role: storefront
  says: needs UPDATE on shop.orders, which the role storefront then lacks. Say which role runs it with
    --role
meets_other_policies:
- given:
    is_known: true
    role: storefront
    table: shop.orders
  says: uses shop.orders, whose row security lets storefront see or write other rows
- given:
    is_known: false
    role: storefront
    table: shop.orders
  says: uses shop.orders, whose row security lets storefront see or write other rows. Say which role runs
    it with --role
no_longer_published:
- given:
    table: shop.orders
  says: The publication no longer sends shop.orders under that name, so its subscribers stop getting the
    rows.
publishes_new_columns:
- given:
    columns:
    - total
    table: shop.orders
  says: The publication now sends total of shop.orders. A subscriber stops until it has the same.
migration_in_code:
- says: is a program, and not SQL. `rehearsal capture` shows what it sends
has_precondition:
- says: has a precondition that may make Liquibase skip a changeset
edited_migration:
- given:
    has_checksums: true
    tool: Flyway
  says: It is merged already, and has been edited. Flyway refuses a file whose checksum has changed. Put
    the change in a new migration.
- given:
    has_checksums: false
    tool: Flyway
  says: It is merged already, and has been edited. A database that has run it will not get the edit. Put
    the change in a new migration.
removed_migration:
- given:
    base: main
  says: main has it, and it has been removed or renamed here. Databases that have run it then differ from
    new ones.
out_of_order:
- given:
    later: V7__index
    tool: Flyway
  says: It sorts before V7__index, which is there already, so Flyway may skip it or refuse it. Give it
    a later version.
files_not_run:
- given:
    names: shop.orders
    tool: Flyway
  says: Flyway does not run shop.orders.
read_from_base:
- given:
    base: main
  says: The settings and the queries are those of main, where it has them.
never_run:
- given:
    tool: Flyway
  says: It is new, and Flyway will not run it. Check its name, and what the tool expects in it.
