risk_unrestorable:
- given:
    column: shop.orders.total
risk_inexact:
- given:
    column: shop.orders.total
risk_dropped_constraints:
- given:
    column: shop.orders.total
risk_silent_changes:
- given: {}
risk_join_or_aggregate:
- given:
    column: shop.orders.total
risk_dropped_policies:
- given:
    column: shop.orders.total
risk_personal_data:
- given:
    column: shop.orders.ship_to
risk_restricted_access:
- given:
    table: shop.orders
risk_table_rewritten:
- given:
    table: shop.orders
risk_read_under_lock:
- given: {}
risk_table_altered:
- given:
    table: shop.orders
risk_broken_consumers:
- given: {}
risk_replication:
- given:
    table: shop.orders
risk_unknown_consumers:
- given: {}
risk_reports:
- given: {}
risk_failing_assertions:
- given:
    table: shop.orders
risk_incomplete_evidence:
- given: {}
risk_money:
- given:
    column: shop.orders.total
risk_money_aggregated:
- given:
    column: shop.orders.total
risk_other_owners:
- given: {}
risk_unowned_assets:
- given: {}
risk_cites:
- given:
    more: 0
    names:
    - PII
- given:
    more: 2
    names:
    - query:report
    - view:shop.revenue
    - function:shop.refund
risk_because_contract_removes:
- given: {}
risk_because_statement_drops:
- given: {}
risk_because_values:
- given:
    values: lossy
- given:
    values: failing
risk_because_row_security:
- given: {}
risk_because_column_grants:
- given: {}
risk_because_rewrite:
- given: {}
risk_because_plan:
- given:
    kind: column
- given:
    kind: contract
risk_because_money:
- given:
    definition: total numeric(10,2)
    labels: null
- given:
    definition: null
    labels: Revenue
- given:
    definition: total numeric(10,2)
    labels: Revenue, Finance
risk_because_lacking:
- given:
    codes:
    - file_not_read
    - no_owner
