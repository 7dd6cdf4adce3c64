artifact_object:
- given:
    kind: view
    name: shop.orders_compat
- given:
    kind: model
    name: orders_compat
paths_confined:
- given: {}
paths_not_confined:
- given: {}
artifact_path_outside:
- given:
    path: ../report.sql
artifact_edited_twice:
- given:
    path: queries/report.sql
artifact_unlike_the_plan:
- given:
    artifact: consumers.patch
artifacts_parse:
- given: {}
artifacts_do_not_parse:
- given: {}
artifact_bad_sql:
- given:
    error: syntax error at or near "FROM"
    path: queries/report.sql
artifact_bad_yaml:
- given:
    line: 3
    path: models/orders.yml
- given:
    line: null
    path: models/orders.yml
artifact_bad_jinja:
- given:
    line: 3
    path: models/orders.sql
request_matches_evidence:
- given: {}
request_does_not_match:
- given: {}
request_names_other_column:
- given:
    column: shop.orders.total
    requested: shop.orders.note
request_asks_other_name:
- given:
    name: grand_total
    requested: amount
evidence_of_other_request:
- given: {}
evidence_lacks_column:
- given:
    column: shop.orders.total
artifact_lacks_view:
- given:
    view: shop.orders_compat
artifact_view_lacks_new_name:
- given:
    new: grand_total
    old: total
    view: shop.orders_compat
artifact_lacks_new_column:
- given:
    column: grand_total
artifact_leaves_column:
- given:
    column: shop.orders.total
outputs_explicit:
- given: {}
no_new_outputs:
- given: {}
outputs_not_explicit:
- given: {}
artifact_unnamed_output:
- given:
    relation: the view shop.orders_compat
artifact_repeated_output:
- given:
    column: total
    relation: the view shop.orders_compat
artifact_dbt_contract_differs:
- given:
    model: orders_compat
relations_known:
- given: {}
relations_not_known:
- given: {}
artifact_reads_relation:
- given:
    path: queries/report.sql
    relation: shop.rates
old_outputs_kept:
- given:
    other_than: null
- given:
    other_than: note
old_outputs_lost:
- given: {}
artifact_removes_column:
- given:
    column: total
artifact_lacks_output:
- given:
    column: total
    relation: the view shop.orders_compat
artifact_replaces_output:
- given:
    column: total
    relation: the view shop.orders_compat
rollback_reverses:
- given: {}
no_migration_to_undo:
- given: {}
rollback_does_not_reverse:
- given: {}
reversal_leaves:
- given:
    object: the view shop.orders_compat
reversal_leaves_comment:
- given:
    object: the column shop.orders.note
reversal_drops_other:
- given:
    object: the view shop.notes
reversal_cascades:
- given:
    object: the view shop.orders_compat
reversal_out_of_order:
- given:
    first: the column shop.orders.amount
    second: the trigger shop.orders.sync_amount
reversal_lacks_column:
- given:
    column: the column shop.orders.note
reversal_view_too_early:
- given:
    column: the column shop.orders.note
    view: the view shop.notes
manifest_matches:
- given: {}
manifest_differs:
- given: {}
