no_patch:
- given:
    why: COPY does not take a view
  says: 'No patch is offered: COPY does not take a view.'
patch_only_before_contract:
- given:
    why: casting total back to integer is not enough
  says: Only the patch for before the contract is offered. For afterwards, casting total back to integer
    is not enough.
patch_only_after_contract:
- given:
    why: COPY does not take a view
  says: 'The patch fits the changed table, and cannot be merged before the contract: COPY does not take
    a view.'
patch_applied_by_contract:
- says: The contract replaces the function with the patched body.
patch_casts_back:
- given:
    type: integer
  says: The patch casts back to integer, so it works only while the values fit that type.
patch_has_parameters:
- says: Its values were taken out when it was read, so put them back in place of the parameters.
patch_fault_is_elsewhere:
- says: the fault is not in the consumer's own text, but in what it calls, fires or returns
patch_waits_on_others:
- says: the query also calls or fires something that the change affects
patch_needs_function:
- given:
    function: shop.order_total
  says: the SQL depends on the function shop.order_total, which has no patch
patch_fails_at_line:
- given:
    line: 3
    why: the statement is dynamic SQL
  says: at line 3 of the body, the statement is dynamic SQL
patch_sql_is_dynamic:
- says: the statement is dynamic SQL
patch_declares_column_type:
- given:
    column: total
  says: a variable takes its type from the table's column total
patch_function_is_shared:
- given:
    column: total
    tables:
    - shop.carts
  says: triggers on other tables (shop.carts) share the function, and their rows keep the name total
patch_is_trigger_function:
- says: while both columns exist, the sync trigger would overwrite what this trigger function sets
patch_copy_has_header:
- says: COPY takes its header from the table's column names
patch_copy_from_view:
- says: COPY does not take a view
patch_names_child_table:
- given:
    table: shop.orders_2024
  says: the statement names the partition or child table shop.orders_2024, and the view is of the whole
    table
patch_refused_on_view:
- given:
    condition: feature not supported, 0A000
  says: PostgreSQL refuses the statement on a view (feature not supported, 0A000)
patch_loses_default:
- given:
    column: total
  says: SET ... = DEFAULT would not get the default of total
patch_locks_role_out:
- given:
    role: analyst
  says: analyst has only column grants, and could not run the SQL on the view
patch_would_spell_out_embed:
- says: spelling out `sqlc.embed` would change the code that sqlc generates
patch_cast_is_not_enough:
- given:
    column: total
    type: integer
  says: casting total back to integer is not enough
patch_not_found:
- says: no edit was found that PostgreSQL resolves to the same columns
patch_unparsed:
- says: the statement could not be parsed for patching
patch_nested_too_deeply:
- says: the SQL is nested too deeply
patch_has_password:
- says: the SQL contains a password, which was taken out
patch_in_other_dialect:
- given:
    dialect: snowflake
  says: the query is snowflake SQL, and only PostgreSQL's can be run, and so proven
patch_migration_fails:
- given:
    condition: undefined column, 42703
  says: the migration fails (undefined column, 42703)
patch_creates_other_columns:
- given:
    after:
    - grand_total
    before:
    - total
  says: 'the patched version gives what it creates other columns: grand_total in place of total'
patch_differs_when_run:
- given:
    what: returns other rows
  says: when run, the patched version returns other rows
change_fails_after_patches:
- given:
    condition: undefined column, 42703
  says: the column cannot be changed afterwards (undefined column, 42703)
patched_consumer_fails:
- given:
    consumer: query:revenue
    when: after
    why: when run, the patched version returns other rows
  says: 'query:revenue, after the column is changed: when run, the patched version returns other rows'
