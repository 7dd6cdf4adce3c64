risk_unrestorable:
- given:
    column: shop.orders.total
  says: A rollback cannot restore the values of shop.orders.total
risk_destroys_data:
- says: The migration destroys data
risk_faulty_down:
- says: The down script does not restore the schema
risk_inexact:
- given:
    column: shop.orders.total
  says: Values of shop.orders.total do not convert exactly
risk_dropped_constraints:
- given:
    column: shop.orders.total
  says: Constraints or indexes are dropped along with shop.orders.total
risk_silent_changes:
- says: Consumers behave differently, without an error
risk_join_or_aggregate:
- given:
    column: shop.orders.total
  says: Affected consumers join on or aggregate shop.orders.total
risk_dropped_policies:
- given:
    column: shop.orders.total
  says: Row-level security policies are dropped along with shop.orders.total
risk_widens_access:
- says: A role gains access to existing data
risk_personal_data:
- given:
    column: shop.orders.ship_to
  says: The catalog marks shop.orders.ship_to as personal data
risk_restricted_access:
- given:
    table: shop.orders
  says: Access to shop.orders is restricted
risk_table_rewritten:
- given:
    table: shop.orders
  says: shop.orders is rewritten under an exclusive lock
risk_read_under_lock:
- says: A table is read whole while other sessions wait for its lock
risk_depends_on_rows:
- says: The migration may fail on existing rows
risk_table_altered:
- given:
    table: shop.orders
  says: The migration alters shop.orders itself
risk_alters_existing:
- says: The migration changes or removes what exists
risk_broken_consumers:
- says: Consumers fail after the change
risk_replication:
- given:
    table: shop.orders
  says: Logical replication of shop.orders may be affected
risk_unknown_consumers:
- says: Consumers could not be judged
risk_reports:
- says: Charts, dashboards or dbt models may fail or show other figures
risk_failing_assertions:
- given:
    table: shop.orders
  says: The catalog's assertions on shop.orders already fail
risk_incomplete_evidence:
- says: The evidence is incomplete
risk_money:
- given:
    column: shop.orders.total
  says: shop.orders.total seems to be about money
risk_money_aggregated:
- given:
    column: shop.orders.total
  says: Affected consumers compute sums or other aggregates of shop.orders.total
risk_other_owners:
- says: Owners of other assets have to act
risk_unowned_assets:
- says: Assets that may be affected have no owner
risk_cites:
- given:
    more: 0
    names:
    - PII
  says: PII
- given:
    more: 2
    names:
    - query:report
    - view:shop.revenue
    - function:shop.refund
  says: query:report, view:shop.revenue, function:shop.refund and 2 more
risk_because_contract_removes:
- says: the contract phase drops or overwrites the old values
risk_because_statement_drops:
- says: your ALTER TABLE drops the column
risk_because_values:
- given:
    values: lossy
  says: some values lose precision
- given:
    values: failing
  says: some values cannot be converted
risk_because_row_security:
- says: the table has row-level security
risk_because_column_grants:
- says: the table has grants on single columns
risk_because_rewrite:
- says: PostgreSQL writes every row anew, while reads and writes wait
risk_because_plan:
- given:
    kind: column
  says: a second column is added and filled
- given:
    kind: contract
  says: the contract phase changes the old column
risk_because_money:
- given:
    definition: total numeric(10,2)
    labels: null
  says: the column's name or type (total numeric(10,2))
- given:
    definition: null
    labels: Revenue
  says: the catalog's labels (Revenue)
- given:
    definition: total numeric(10,2)
    labels: Revenue, Finance
  says: the column's name or type (total numeric(10,2)) and the catalog's labels (Revenue, Finance)
risk_because_lacking:
- given:
    codes:
    - file_not_read
    - no_owner
  says: file not read, no owner
