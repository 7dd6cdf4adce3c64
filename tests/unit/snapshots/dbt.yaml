dbt_node:
- given:
    kind: model
    name: orders
    path: models/orders.sql
  says: dbt model orders (models/orders.sql)
dbt_is_skipped:
- says: is skipped
dbt_fails:
- says: fails
dbt_has_other_columns:
- given:
    gained: grand_total
    lost: total
  says: has other columns (without total, with grand_total)
dbt_has_other_types:
- says: has columns of another type
dbt_has_other_type:
- given:
    after: bigint
    before: integer
    column: total
  says: has total as bigint and no longer as integer
dbt_has_other_rows:
- says: has other rows
dbt_build_differs:
- given:
    column: total
    how: returns other rows
    incremental: true
    node: dbt model orders (models/orders.sql)
  says: Once total is changed, the next incremental build of the dbt model orders (models/orders.sql)
    returns other rows.
- given:
    column: total
    how: returns other rows
    incremental: false
    node: dbt model orders (models/orders.sql)
  says: Once total is changed, the build of the dbt model orders (models/orders.sql) returns other rows.
dbt_compiled_sql_affected:
- given:
    node: dbt model orders (models/orders.sql)
    reason: It returns other rows.
  says: It returns other rows. That was found in the compiled SQL of the dbt model orders (models/orders.sql),
    with the models that it reads as CTEs.
dbt_needs_full_refresh:
- given:
    reason: It returns other rows.
  says: It returns other rows. The model would need --full-refresh.
dbt_skips_node:
- given:
    broken:
    - model:stg_orders
    node: dbt model orders (models/orders.sql)
  says: dbt skips the dbt model orders (models/orders.sql), because model:stg_orders breaks.
dbt_test_differs:
- given:
    column: total
    node: dbt model orders (models/orders.sql)
  says: Once total is changed, the dbt model orders (models/orders.sql) finds another number of failing
    rows.
dbt_test_same:
- given:
    node: dbt model orders (models/orders.sql)
  says: The dbt model orders (models/orders.sql) runs, with the same result.
dbt_builds_the_same:
- given:
    node: dbt model orders (models/orders.sql)
    rows_compared: true
  says: The dbt model orders (models/orders.sql) builds with the same columns and rows.
- given:
    node: dbt model orders (models/orders.sql)
    rows_compared: false
  says: The dbt model orders (models/orders.sql) builds with the same columns.
dbt_python_not_run:
- given:
    node: dbt model orders (models/orders.sql)
  says: The dbt model orders (models/orders.sql) is written in Python, and was not run.
dbt_hook_not_run:
- given:
    node: dbt model orders (models/orders.sql)
    table: shop.orders
  says: The dbt model orders (models/orders.sql) may use shop.orders, and was not run.
dbt_never_builds:
- given:
    node: dbt model orders (models/orders.sql)
  says: The dbt model orders (models/orders.sql) does not build in the sandbox, even before the change.
dbt_disabled:
- given:
    column: total
    may_use: true
    node: dbt model orders (models/orders.sql)
  says: The dbt model orders (models/orders.sql) is disabled for this target and these variables, and
    may use total where it is enabled.
- given:
    column: total
    may_use: false
    node: dbt model orders (models/orders.sql)
  says: The dbt model orders (models/orders.sql) is disabled for this target and these variables, and
    its text does not use total.
dbt_seed_names_column:
- given:
    column: total
    node: dbt model orders (models/orders.sql)
    table: shop.orders
  says: The dbt model orders (models/orders.sql) loads shop.orders, and its header names the column total.
dbt_node_builds_table:
- given:
    node: dbt model orders (models/orders.sql)
    table: shop.orders
  says: The dbt model orders (models/orders.sql) builds shop.orders, so its next run may undo the change.
dbt_exposure_fed_by:
- given:
    effect: breaks
    node: dbt model orders (models/orders.sql)
    parent: model:orders
  says: The dbt model orders (models/orders.sql) depends on model:orders, which breaks.
dbt_exposure_reads_table:
- given:
    node: dbt model orders (models/orders.sql)
    table: shop.orders
  says: The dbt model orders (models/orders.sql) reads shop.orders itself, and has no SQL to run.
dbt_exposure_unaffected:
- given:
    node: dbt model orders (models/orders.sql)
  says: Everything that the dbt model orders (models/orders.sql) depends on is unaffected.
dbt_builds_as_before_but:
- given:
    doubt: it has no rows to compare
    node: dbt model orders (models/orders.sql)
  says: The dbt model orders (models/orders.sql) builds as before, but it has no rows to compare.
dbt_view_blocks_change:
- given:
    column: total
  says: PostgreSQL refuses the change while the model's view depends on total
dbt_branch_may_read:
- given:
    column: total
  says: a Jinja branch that was not taken may read total
dbt_branch_names_column:
- given:
    column: total
  says: it names total in a Jinja branch that was not taken
dbt_other_values_may_differ:
- given:
    column: total
  says: other values of total might tell the two types apart
dbt_no_rows_to_compare:
- says: it has no rows to compare
dbt_whole_rows_not_compared:
- says: it uses whole rows as values, and not every result could be compared
dbt_one_target:
- given:
    adapter: duckdb
  says: The dbt project was built on dbt-duckdb, with its default variables and a target called rehearsal.
    A macro's branches for other targets were not run.
dbt_reads_no_table:
- given:
    table: shop.orders
  says: Nothing in the dbt project was found to read shop.orders.
dbt_source_may_be_copy:
- given:
    source: shop.orders
    table: shop.orders
  says: The dbt source shop.orders is in no schema that was read. If it is a copy of shop.orders, its
    models were not judged.
dbt_table_is_built:
- given:
    path: models/orders.sql
    table: shop.orders
  says: shop.orders seems to be built by dbt, from models/orders.sql. Rebuilding the table discards what
    a migration adds, so make the change in that file.
dbt_analysis_not_built:
- given:
    column: total
    path: models/orders.sql
  says: The dbt analysis models/orders.sql is never built, and may use total.
dbt_macro_not_built:
- given:
    column: total
    macro: cents
    path: models/orders.sql
  says: The dbt macro cents (models/orders.sql), which no node calls, is never built, and may use total.
dbt_fixed_by:
- given:
    consumers:
    - model:stg_orders
  says: The patch of model:stg_orders fixes this too.
dbt_no_patch:
- given:
    why: no edit of models/orders.sql was found that fixes it
  says: 'No patch is offered: no edit of models/orders.sql was found that fixes it.'
dbt_no_edit_found:
- given:
    path: models/orders.sql
  says: no edit of models/orders.sql was found that fixes it
dbt_patched_project_unreadable:
- says: dbt cannot read the patched project
dbt_change_fails_when_patched:
- says: the change fails for the patched project
dbt_edits_did_not_help:
- given:
    how: returns other rows
    path: models/orders.sql
  says: with each edit of models/orders.sql that was tried, the build returns other rows
dbt_edit_would_break:
- given:
    consumer: query:export
  says: editing it would break query:export
dbt_parent_has_no_patch:
- given:
    consumer: query:export
  says: it depends on query:export, which has no patch
