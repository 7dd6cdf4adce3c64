finding:
- given:
    doubt: null
    kind: query
    line: 3
    seen_in_run: null
    what: fails because the column total is not found (undefined column, 42703)
  says: The query, at line 3, fails because the column total is not found (undefined column, 42703).
- given:
    doubt: That is on a path that no trial run took.
    kind: function
    line: 3
    seen_in_run: null
    what: fails because the column total is not found (undefined column, 42703)
  says: The function, at line 3 of its body, fails because the column total is not found (undefined column,
    42703). That is on a path that no trial run took.
- given:
    doubt: null
    kind: materialized_view
    line: null
    seen_in_run: returns other rows
    what: uses the column in a way that only a run on suitable rows can judge
  says: The materialized view uses the column in a way that only a run on suitable rows can judge. In
    a trial run, the materialized view returns other rows.
by_way_of:
- given:
    line: 3
    path: calls shop.order_total
    what: fails because the column total is not found (undefined column, 42703)
  says: calls shop.order_total, which, at line 3 of its body, fails because the column total is not found
    (undefined column, 42703)
calls_function:
- given:
    function: shop.order_total
  says: calls shop.order_total
reads_view:
- given:
    view: shop.large_orders
  says: reads the view shop.large_orders
fires_trigger:
- given:
    function: shop.audit
    table: shop.orders
    trigger: audit
  says: fires the trigger audit on shop.orders and so calls shop.audit
- given:
    function: null
    table: shop.orders
    trigger: audit
  says: fires the trigger audit on shop.orders
evaluates_object:
- given:
    function: shop.order_total
    kind: constraint
    name: total_is_positive
  says: evaluates the constraint total_is_positive and so calls shop.order_total
passes_values:
- given:
    column: total
    function: shop.order_total
  says: passes the values of total to shop.order_total
returns_table_rows:
- given:
    table: shop.orders
    what: no longer returns the column total
  says: returns rows of shop.orders, and so no longer returns the column total
in_overload:
- given:
    signature: integer
    what: fails because the column total is not found (undefined column, 42703)
  says: fails because the column total is not found (undefined column, 42703), when called with (integer)
in_expression:
- given:
    expression: total / 2 > 10
    what: matches other rows once total is numeric(12,2)
  says: matches other rows once total is numeric(12,2), in `total / 2 > 10`
error_is_swallowed:
- given:
    what: fails because the column total is not found (undefined column, 42703)
  says: fails because the column total is not found (undefined column, 42703), and an exception handler
    hides the error
object_on_table:
- given:
    name: orders_ref_key
    table: shop.orders
  says: orders_ref_key on shop.orders
doubt_path_not_taken:
- says: That is on a path that no trial run took.
doubt_record_shape:
- says: That happens only if the record has a row of the changed table at that point.
doubt_dynamic_table:
- given:
    table: shop.orders
  says: That happens only if the dynamic SQL is given the table shop.orders.
doubt_fallback:
- says: That statement is a fallback, which runs only where a column is missing.
doubt_stays_inside:
- says: The value goes only into a variable or a condition, so callers may see no difference.
doubt_runs_were_equal:
- says: Yet the trial runs gave the same results before and after the change.
uses_same_columns:
- says: reads and writes the same columns as before
follows_the_change:
- says: refers to its columns by number and not by name, so PostgreSQL carries it through the change
child_tables_follow:
- given:
    column: total
  says: has partitions or child tables, and total changes in each of them too
already_fits:
- says: already fits the change
has_no_statement:
- says: contains no statement
query_out_of_reach:
- says: The query names nothing through which it could reach the table.
out_of_reach_and_failing:
- given:
    error: the table or view settings is not found (undefined table, 42P01)
  says: 'The query cannot reach the table, and fails in the sandbox even without the change: the table
    or view settings is not found (undefined table, 42P01).'
fails:
- given:
    error: the column total is not found (undefined column, 42703)
  says: fails because the column total is not found (undefined column, 42703)
postgres_reports:
- given:
    condition: undefined function, 42883
  says: PostgreSQL reports an error (undefined function, 42883)
name_not_found:
- given:
    condition: undefined column, 42703
    kind: column
    name: total
  says: the column total is not found (undefined column, 42703)
- given:
    condition: undefined table, 42P01
    kind: relation
    name: settings
  says: the table or view settings is not found (undefined table, 42P01)
name_is_ambiguous:
- given:
    condition: ambiguous column, 42702
    name: grand_total
  says: the name grand_total could mean more than one column or variable (ambiguous column, 42702)
fails_already:
- given:
    error: the column total is not found (undefined column, 42703)
  says: fails even before the change, because the column total is not found (undefined column, 42703)
unresolved_before:
- given:
    error: the table or view settings is not found (undefined table, 42P01)
  says: 'may use what is changed, and cannot be checked: even before the change, the table or view settings
    is not found (undefined table, 42P01)'
cannot_run_and_is_clear:
- given:
    error: the table or view settings is not found (undefined table, 42P01)
  says: uses nothing that the change alters, though it cannot be run in the sandbox, where the table or
    view settings is not found (undefined table, 42P01)
cannot_run_as_given:
- given:
    error: PostgreSQL reports an error (syntax error, 42601)
  says: cannot be run as it is given, because PostgreSQL reports an error (syntax error, 42601)
needs_refused_privilege:
- says: needs a privilege that the sandbox refuses, so it could not be run
uses_object_not_loaded:
- given:
    error: the table or view settings is not found (undefined table, 42P01)
  says: 'uses something that the sandbox could not load: the table or view settings is not found (undefined
    table, 42P01)'
uses_object_not_in_source:
- given:
    error: the table or view settings is not found (undefined table, 42P01)
  says: 'uses something that is not in the source: the table or view settings is not found (undefined
    table, 42P01)'
consumer_not_loaded:
- says: could not be loaded into the sandbox, so it was not checked
statement_not_loaded:
- given:
    statement: CREATE VIEW shop.nearby
    why: undefined function, 42883
  says: 'CREATE VIEW shop.nearby was not loaded as written: undefined function, 42883.'
nested_too_deeply:
- says: is nested too deeply for Rehearsal to judge
body_is_unreadable:
- says: has a body that Rehearsal cannot read
shows_no_difference:
- says: shows no difference
returns_other_rows:
- says: returns other rows
writes_other_data:
- given:
    tables:
    - shop.audit_log
  says: writes other data to shop.audit_log
- given:
    tables: []
  says: writes other data
fails_differently:
- given:
    error: PostgreSQL reports an error (check violation, 23514)
  says: 'fails in another way than before: PostgreSQL reports an error (check violation, 23514)'
no_longer_fails:
- given:
    condition: unique violation, 23505
  says: no longer raises the error that it did (unique violation, 23505)
other_result_type:
- given:
    column: total
    new: bigint
    old: integer
  says: returns the column total as bigint in place of integer
- given:
    column: ?column?
    new: bigint
    old: integer
  says: returns a column as bigint in place of integer
other_result_columns:
- given:
    gained:
    - grand_total
    lost:
    - total
  says: labels a result column grand_total in place of total
- given:
    gained: []
    lost:
    - total
    - tax
  says: no longer returns the columns total and tax
- given:
    gained:
    - total_new
    lost: []
  says: also returns the column total_new
name_rebinds:
- given:
    after: shop.carts.total
    before: shop.orders.total
    name: total
  says: 'silently changes its meaning: `total` is shop.orders.total now, and shop.carts.total after the
    change'
binding:
- given:
    kind: column
    name: total
    relation: shop.orders
  says: shop.orders.total
- given:
    kind: subquery_column
    name: total
    relation: recent
  says: the column total of recent
- given:
    kind: row
    name: total
    relation: null
  says: the whole row of total
- given:
    kind: function
    name: total
    relation: null
  says: a call of the function total
- given:
    kind: variable
    name: total
    relation: null
  says: the variable total
- given:
    kind: result_column
    name: total
    relation: null
  says: the result column total
natural_join_differs:
- given:
    after:
    - id
    before:
    - id
    - total
  says: 'silently joins other rows: its NATURAL JOIN matches on id and total now, and on id after the
    change'
- given:
    after: []
    before:
    - total
  says: 'silently joins other rows: its NATURAL JOIN matches on total now, and on no column after the
    change'
resolves_differently:
- says: resolves its names to other columns than before
key_is_renamed:
- given:
    format: json
    is_certain: true
    new: grand_total
    old: total
  says: uses column names as keys, so the JSON key "total" becomes "grand_total"
- given:
    format: hstore
    is_certain: false
    new: grand_total
    old: total
  says: may use column names as keys, so the hstore key "total" would become "grand_total"
runs_sql_text:
- given:
    column: total
  says: hands SQL to a function as text, and that SQL may use total
looks_up_columns:
- given:
    column: total
  says: looks columns up by name, as in the system catalogs, and may find total there
builds_sql:
- given:
    column: total
  says: builds SQL from values known only at run time, and that SQL may use total
accept_dynamic_sql:
- given:
    function: shop.run_job
  says: 'To accept that blind spot for every change, add to rehearsal.toml: accept = ["dynamic_sql shop.run_job
    because REASON"]. For one migration, write in it: -- rehearsal: accept dynamic_sql shop.run_job because
    REASON'
runs_unread_sql:
- says: The function executes SQL that is known only at run time, and that was not judged. The rest of
    it is unaffected.
gap_accepted_dynamic_sql:
- given:
    function: shop.run_job
    because: its jobs only vacuum
  says: The SQL that shop.run_job gets at run time is not judged, for it or for its callers. That is accepted
    because its jobs only vacuum.
no_longer_called:
- given:
    is_retired: true
    days: 7
    otherwise: The query fails (undefined column, 42703).
  says: 'The query log shows no call of it for at least 7 days, so it is assumed to be retired. If it
    does run: The query fails (undefined column, 42703).'
- given:
    is_retired: false
    days: 7
    otherwise: The query fails (undefined column, 42703).
  says: 'The query log shows no new call of it, but does not cover 7 days in which the applications ran
    without it. Submit the contract, and later again with --again. If it does run: The query fails (undefined
    column, 42703).'
gap_retired_queries:
- given:
    days: 7
  says: A logged statement with no call for 7 days is assumed to be retired. A job that runs less often
    than that would be missed.
called_again:
- given:
    sql: SELECT total FROM shop.orders
  says: 'The query log has new calls of a statement that was taken to be retired: SELECT total FROM shop.orders'
gap_log_emptied:
- says: The query log has lost the statements that it had, and shows none yet. Let the applications run.
logged_may_retire:
- given:
    days: 7
  says: A logged statement counts as retired after 7 days without a call. Submit the contract now, and
    then again with --again.
uses_gexec:
- says: has psql run SQL that it builds (\gexec), which Rehearsal cannot see
column_name_in_variable:
- given:
    column: total
  says: keeps the name total in a variable, whose text is put into SQL
reads_column_name_from_error:
- given:
    column: total
  says: reads COLUMN_NAME from an error, and may compare it with total
passes_column_name:
- given:
    column: updated_at
    function: moddatetime
    keeps_name: false
  says: passes the column name updated_at as an argument to moddatetime, and no column has that name after
    the change
- given:
    column: updated_at
    function: moddatetime
    keeps_name: true
  says: passes the column name updated_at as an argument to moddatetime, which may not take the new type
matches_header:
- given:
    column: total
  says: matches a file's header against the column names (HEADER MATCH), and the file may name total
copy_header_is_renamed:
- given:
    new: grand_total
    old: total
  says: writes grand_total in place of total into the header of its COPY output
sqlc_expands_star:
- given:
    column: total
  says: has a `*` or a `sqlc.embed`, which sqlc has spelled out in the generated code with the name total
reads_derived_table:
- given:
    function: shop.refresh
    table: orders_copy
  says: reads orders_copy, whose columns may change when shop.refresh next builds it
copies_into_temporary_table:
- given:
    column: total
    table: batch
  says: copies total into the temporary table batch, whose readers are in another file
read_in_other_dialect:
- given:
    column: total
    dialect: snowflake
    reading: names_column
  says: names the column total. The query was read as snowflake SQL, and not run
- given:
    column: total
    dialect: snowflake
    reading: shows_all
  says: shows every column, and so total. The query was read as snowflake SQL, and not run
- given:
    column: total
    dialect: snowflake
    reading: clear
  says: does not use the column total. The query was read as snowflake SQL, and not run
- given:
    column: total
    dialect: snowflake
    reading: unclear
  says: may use the column total. The query was read as snowflake SQL, and not run
takes_columns_by_position:
- given:
    columns:
    - total
  says: takes columns by position, so without total each later column lands one place earlier
fills_row_by_position:
- given:
    columns:
    - total
    table: shop.orders
  says: fills a row of shop.orders by position, so without total later values land in the wrong fields
returns_undeclared_columns:
- given:
    columns:
    - total
    declared: 4
    returned: 3
  says: returns 3 columns once total is dropped, where the function declares 4
whole_row_loses_columns:
- given:
    columns:
    - total
    table: shop.orders
  says: uses a whole row of shop.orders, which loses total
reads_lastval:
- given:
    column: total
  says: calls lastval(), which may rely on the sequence behind the default of total
copy_loads_extra_field:
- given:
    columns:
    - total
  says: loads a file with COPY, and the file's field for total no longer has a column
copy_writes_fewer_fields:
- given:
    columns:
    - total
  says: no longer writes total to its COPY output
view_has_to_be_dropped:
- given:
    column: total
  says: depends on total, so PostgreSQL refuses the change until the view is dropped
function_is_dropped:
- given:
    column: total
  says: depends on total, and is dropped along with the change
trigger_is_dropped:
- given:
    table: shop.orders
    trigger: audit
  says: 'no longer runs: the change drops audit on shop.orders'
table_object_is_dropped:
- given:
    kind: policy
    name: own_rows
    other_columns: []
    table: shop.orders
  says: own_rows on shop.orders is dropped by the change, so roles may see or write other rows
- given:
    kind: constraint
    name: orders_ref_key
    other_columns:
    - ref
    table: shop.orders
  says: orders_ref_key on shop.orders is dropped by the change, and no longer guards ref
- given:
    kind: index
    name: orders_status_idx
    other_columns:
    - status
    table: shop.orders
  says: orders_status_idx on shop.orders is dropped by the change, and no longer covers status
loses_policies:
- given:
    policies:
    - own_rows on shop.orders
  says: 'may see or write other rows: the change drops the row-level security policy own_rows on shop.orders'
loses_rules:
- given:
    rules:
    - log_large on shop.orders
  says: is no longer rewritten by the rule log_large on shop.orders, which the change drops
no_longer_cascades:
- given:
    constraint: items_order_fkey on shop.items
  says: no longer cascades through the foreign key items_order_fkey on shop.items, which the change drops
inserts_duplicates:
- given:
    constraint: orders_ref_key on shop.orders
  says: 'inserts rows that ON CONFLICT skips today: the change drops the constraint orders_ref_key on
    shop.orders'
handles_lost_not_null:
- given:
    column: total
  says: catches the error for a missing total, which can no longer happen
handles_lost_violation:
- given:
    constraint: orders_ref_key on shop.orders
  says: catches a violation of orders_ref_key on shop.orders, which the change drops
handles_any_lost_error:
- given:
    constraint: orders_ref_key on shop.orders
  says: catches every error (WHEN OTHERS), and may count on one from orders_ref_key on shop.orders, which
    the change drops
publishes_new_type:
- given:
    column: total
    new: bigint
    old: integer
  says: sends total as bigint to subscribers that still have it as integer
publishes_other_columns:
- given:
    column: total
    new_name: grand_total
  says: sends grand_total in place of total to its subscribers, which match columns by name
- given:
    column: total
    new_name: null
  says: no longer sends total to its subscribers, which match columns by name
stored_values:
- given:
    column: total
    new: bigint
    old: integer
    values: harmless
  says: The type bigint can store every value of integer.
- given:
    column: total
    new: integer
    old: numeric
    values: clean
  says: Every value of total in the source converts exactly.
- given:
    column: total
    new: integer
    old: numeric
    values: lossy
  says: Some values of total in the source lose precision as integer.
- given:
    column: total
    new: integer
    old: numeric
    values: failing
  says: Some values of total in the source cannot be converted to integer.
- given:
    column: total
    new: integer
    old: numeric
    values: unchecked
  says: Not every value of numeric converts exactly to integer, and no count shows that all the source's
    values of total do.
differs_under_new_type:
- given:
    column: total
    type: numeric(12,2)
    use: condition
  says: matches other rows once total is numeric(12,2)
- given:
    column: total
    type: numeric(12,2)
    use: order
  says: sorts in another order once total is numeric(12,2)
- given:
    column: total
    type: numeric(12,2)
    use: group
  says: groups other rows together once total is numeric(12,2)
- given:
    column: total
    type: numeric(12,2)
    use: value
  says: passes on another value once total is numeric(12,2)
- given:
    column: total
    type: numeric(12,2)
    use: written
  says: writes another value once total is numeric(12,2)
- given:
    column: total
    type: numeric(12,2)
    use: output
  says: computes another value once total is numeric(12,2)
needs_a_run:
- says: uses the column in a way that only a run on suitable rows can judge
fails_for_some_values:
- given:
    condition: numeric value out of range, 22003
  says: fails for some values of the new type (numeric value out of range, 22003)
returns_undeclared_type:
- given:
    declared: integer
    returned: bigint
  says: returns bigint where the function declares integer
converted_value_in_variable:
- given:
    column: total
  says: keeps the converted value of total in a variable, where Rehearsal cannot follow it
compares_quotient:
- given:
    column: total
    type: numeric(12,2)
  says: compares the result of a division that differs once total is numeric(12,2)
conversion_needs_rows:
- given:
    column: total
    inputs:
    - currency
  says: uses total, whose conversion also reads currency, and there are no real rows to try that on
writes_conversion_input:
- given:
    column: total
    inputs:
    - currency
  says: writes total or currency, from which the USING expression computes the new total
writes_inexact_value:
- given:
    column: total
    type: numeric(12,2)
  says: writes a value to total that numeric(12,2) cannot store exactly
writes_rows_checked_differently:
- given:
    column: total
    kind: constraint
    name: total_is_positive
    type: numeric(12,2)
  says: writes rows that the constraint total_is_positive may treat differently once total is numeric(12,2)
default_is_not_converted:
- given:
    column: total
  says: takes the default of total, which PostgreSQL casts without the USING expression, and so gets another
    value
value_may_not_fit:
- given:
    column: total
    type: numeric(12,2)
  says: may be given a value for total that numeric(12,2) cannot store
bound_may_not_fit:
- given:
    type: numeric(12,2)
  says: may be given a bound that is out of range for numeric(12,2)
parameter_is_read_differently:
- given:
    new: timestamp with time zone
    old: timestamp without time zone
  says: takes a parameter as timestamp with time zone in place of timestamp without time zone, so the
    same input, such as a time zone offset or a JSON text, may give another value
recorded_without_values:
- given:
    parameters:
    - $1
    type: numeric(12,2)
  says: was recorded with $1 in place of its literals, which numeric(12,2) may refuse
recorded_without_argument:
- given:
    function: to_char
    column: sent_at
    type: date
  says: does not show the argument of to_char that decides whether its result differs once sent_at is
    date
if_parameter_is:
- given:
    number: 1
    type: integer
    what: calls shop.label, which fails (undefined column, 42703)
  says: does not show the type of $1. If that is integer, it calls shop.label, which fails (undefined
    column, 42703)
doubt_parameter_type:
- given:
    number: 2
  says: That depends on the type of $2, which the text does not show.
handles_value_error:
- given:
    column: total
    type: numeric(12,2)
  says: catches errors about values, and other values raise them once total is numeric(12,2)
handles_misfit_error:
- given:
    column: total
    type: numeric(12,2)
  says: catches the error for a value that does not fit total, and other values fit numeric(12,2)
handles_any_value_error:
- given:
    column: total
    type: numeric(12,2)
  says: catches every error (WHEN OTHERS), and total refuses other values as numeric(12,2)
calls_other_overload:
- given:
    function: shop.order_total
  says: calls another overload of shop.order_total for the new type
passes_other_collation:
- given:
    function: shop.order_total
  says: passes a value with another collation to shop.order_total
copy_writes_new_type:
- given:
    column: total
    type: numeric(12,2)
  says: writes total to its COPY output in the format of numeric(12,2)
copy_loads_into_new_type:
- given:
    column: total
    type: numeric(12,2)
  says: loads total with COPY, and numeric(12,2) may refuse the file's values or read them differently
copies_into_narrow_place:
- given:
    column: total
    loss: refuses
    place: shop.invoices.amount
    place_type: integer
    type: bigint
  says: copies total into shop.invoices.amount (integer), which refuses values that bigint can store
casts_to_narrow_type:
- given:
    cast: integer
    column: total
    type: bigint
  says: casts total to integer, which is too narrow for bigint
values_passed_on_too_often:
- says: passes those values on through more calls than Rehearsal follows
values_in_unresolved_sql:
- says: uses those values in SQL that PostgreSQL cannot resolve in the sandbox
place_column:
- given:
    column: total
    table: shop.orders
  says: shop.orders.total
place_field:
- given:
    name: amount
  says: the field amount
place_variable:
- given:
    name: amount
  says: the variable amount
place_argument:
- given:
    argument: amount
    function: shop.order_total
  says: the argument amount of shop.order_total
place_result:
- given:
    column: total
    function: shop.order_total
  says: total in the result of shop.order_total
- given:
    column: null
    function: shop.order_total
  says: the result of shop.order_total
sequence_stays_narrow:
- given:
    column: shop.orders.id
    last: '2147483647'
    sequence: shop.orders_id_seq
    statement: ALTER SEQUENCE shop.orders_id_seq AS bigint
    type: bigint
  says: 'With shop.orders.id as bigint, its sequence shop.orders_id_seq still ends at 2147483647. Widen
    it too: ALTER SEQUENCE shop.orders_id_seq AS bigint;'
foreign_key_stays_narrow:
- given:
    column: shop.orders.id
    keys: items_order_fkey
    other: shop.items.order_id
    other_type: integer
    statement: ALTER TABLE shop.items ALTER COLUMN order_id TYPE bigint
    type: bigint
  says: 'With shop.orders.id as bigint, shop.items.order_id at the other end of items_order_fkey is still
    integer. Widen it too: ALTER TABLE shop.items ALTER COLUMN order_id TYPE bigint;'
- given:
    column: shop.orders.id
    keys: items_order_fkey
    other: shop.items.order_id
    other_type: integer
    statement: null
    type: bigint
  says: With shop.orders.id as bigint, shop.items.order_id at the other end of items_order_fkey is still
    integer. That column is a partition key, so only a new table can have it wider.
asset_built_by:
- given:
    kind: dataset
    query: urn:li:query:revenue
    reason: The query, at line 1, fails because the column total is not found (undefined column, 42703).
  says: The dataset is built by urn:li:query:revenue. The query, at line 1, fails because the column total
    is not found (undefined column, 42703).
asset_fed_by:
- given:
    effect: breaks
    feeder: Revenue
    kind: dashboard
  says: The dashboard is fed by Revenue, which breaks.
- given:
    effect: unknown
    feeder: Revenue
    kind: dashboard
  says: The dashboard is fed by Revenue, which may be affected.
asset_has_no_sql:
- given:
    by_column: true
    kind: chart
  says: The catalog says that the chart reads the column, and has no SQL to run.
- given:
    by_column: false
    kind: chart
  says: The catalog says that the chart reads the table, without naming columns, and has no SQL to run.
asset_has_unseen_use:
- given:
    kind: dataset
  says: The catalog says that the dataset reads the table in a way that no recorded query shows.
asset_unaffected:
- given:
    kind: chart
  says: Everything that builds or feeds the chart is unaffected.
