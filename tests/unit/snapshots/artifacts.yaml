artifact_object:
- given:
    kind: view
    name: shop.orders_compat
  says: the view shop.orders_compat
- given:
    kind: model
    name: orders_compat
  says: the dbt model orders_compat
paths_confined:
- says: The patches stay inside the project, and edit no file in two ways.
paths_not_confined:
- says: A patch is not confined to the planned edits inside the project
artifact_path_outside:
- given:
    path: ../report.sql
  says: ../report.sql is outside the project, or inside .git
artifact_edited_twice:
- given:
    path: queries/report.sql
  says: queries/report.sql has two different edits
artifact_unlike_the_plan:
- given:
    artifact: consumers.patch
  says: consumers.patch is not exactly the plan's edits
artifacts_parse:
- says: The scripts and the patched files parse.
artifacts_do_not_parse:
- says: A script or a patched file does not parse
artifact_bad_sql:
- given:
    error: syntax error at or near "FROM"
    path: queries/report.sql
  says: 'queries/report.sql: syntax error at or near "FROM"'
artifact_bad_yaml:
- given:
    line: 3
    path: models/orders.yml
  says: models/orders.yml is not valid YAML at line 3
- given:
    line: null
    path: models/orders.yml
  says: models/orders.yml is not valid YAML
artifact_bad_jinja:
- given:
    line: 3
    path: models/orders.sql
  says: models/orders.sql is not valid Jinja at line 3
request_matches_evidence:
- says: The request, the evidence and the artifacts are about the same column.
request_does_not_match:
- says: The request, the evidence and migration.sql do not match
request_names_other_column:
- given:
    column: shop.orders.total
    requested: shop.orders.note
  says: the request names shop.orders.note, and the evidence shop.orders.total
request_asks_other_name:
- given:
    name: grand_total
    requested: amount
  says: the request asks for the name amount, and the evidence has grand_total
evidence_of_other_request:
- says: the evidence was collected for another request
evidence_lacks_column:
- given:
    column: shop.orders.total
  says: the evidence does not list shop.orders.total
artifact_lacks_view:
- given:
    view: shop.orders_compat
  says: migration.sql does not create shop.orders_compat
artifact_view_lacks_new_name:
- given:
    new: grand_total
    old: total
    view: shop.orders_compat
  says: the view shop.orders_compat does not return total as grand_total
artifact_lacks_new_column:
- given:
    column: grand_total
  says: migration.sql does not add the column grand_total
artifact_leaves_column:
- given:
    column: shop.orders.total
  says: migration.sql does not change shop.orders.total
outputs_explicit:
- says: Each column of the new view or dbt model has a name of its own, spelled out.
no_new_outputs:
- says: There is no new view or dbt model whose columns need names.
outputs_not_explicit:
- says: Column names are not unique and explicit
artifact_unnamed_output:
- given:
    relation: the view shop.orders_compat
  says: the view shop.orders_compat selects *, or an expression without a name
artifact_repeated_output:
- given:
    column: total
    relation: the view shop.orders_compat
  says: the view shop.orders_compat has total twice
artifact_dbt_contract_differs:
- given:
    model: orders_compat
  says: the dbt contract of orders_compat does not list the columns that the model selects
relations_known:
- says: The SQL reads only relations that the evidence or the request names.
relations_not_known:
- says: A relation is not in the evidence
artifact_reads_relation:
- given:
    path: queries/report.sql
    relation: shop.rates
  says: queries/report.sql reads shop.rates
old_outputs_kept:
- given:
    other_than: null
  says: Every column can still be read under its old name.
- given:
    other_than: note
  says: Every column other than note can still be read under its old name.
old_outputs_lost:
- says: A column can no longer be read under its old name
artifact_removes_column:
- given:
    column: total
  says: migration.sql drops or renames total
artifact_lacks_output:
- given:
    column: total
    relation: the view shop.orders_compat
  says: the view shop.orders_compat lacks total
artifact_replaces_output:
- given:
    column: total
    relation: the view shop.orders_compat
  says: the view shop.orders_compat returns something else as total
rollback_reverses:
- says: rollback.sql undoes the migration's steps in reverse order.
no_migration_to_undo:
- says: There is no migration to undo.
rollback_does_not_reverse:
- says: rollback.sql does not reverse the migration
reversal_leaves:
- given:
    object: the view shop.orders_compat
  says: it leaves the view shop.orders_compat
reversal_leaves_comment:
- given:
    object: the column shop.orders.note
  says: it leaves the comment on the column shop.orders.note
reversal_drops_other:
- given:
    object: the view shop.notes
  says: it drops the view shop.notes, which the migration did not create
reversal_cascades:
- given:
    object: the view shop.orders_compat
  says: it drops the view shop.orders_compat with CASCADE
reversal_out_of_order:
- given:
    first: the column shop.orders.amount
    second: the trigger shop.orders.sync_amount
  says: it drops the column shop.orders.amount before the trigger shop.orders.sync_amount, which was created
    later
reversal_lacks_column:
- given:
    column: the column shop.orders.note
  says: it does not bring back the column shop.orders.note
reversal_view_too_early:
- given:
    column: the column shop.orders.note
    view: the view shop.notes
  says: it creates the view shop.notes before the column shop.orders.note is back
manifest_matches:
- says: Each artifact has the digest that the packet lists.
manifest_differs:
- says: These artifacts are missing, or are not what the packet lists
