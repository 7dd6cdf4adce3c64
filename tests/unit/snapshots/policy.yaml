objection_no_owner:
- given:
    table: shop.orders
  says: The catalog names no owner of shop.orders who could sign. In DataHub, add an owner who is an active
    user, or a group that has one.
objection_no_object_owner:
- says: The evidence names no owner of the migration's objects who could sign.
objection_row_security:
- given:
    table: shop.orders
  says: shop.orders has row-level security, which a view cannot honour before PostgreSQL 15. The view
    is therefore granted to nobody.
objection_detected_change:
- given:
    column: total
  says: Nobody rehearsed this change. What happened to total is an inference from the table's columns
    in the catalog, before and after.
objection_table_not_allowed:
- given:
    policy: payments
    table: shop.orders
  says: The policy payments allows no change to shop.orders.
objection_required_evidence:
- given:
    kind: query_log
  says: The policy requires evidence of the kind `query_log`, and there is none.
objection_values_lossy:
- given:
    column: total
  says: Some values of total lose precision in the conversion.
objection_values_failing:
- given:
    column: total
  says: Some values of total cannot be converted. Correct them, or handle them in `using`.
objection_masked_secret:
- given:
    mask: REDACTED_BY_REHEARSAL
    statement: ALTER TABLE shop.orders ALTER link SET …
  says: 'The scripts would repeat a definition that contains a password or a token, with REDACTED_BY_REHEARSAL
    in its place: ALTER TABLE shop.orders ALTER link SET … Move that value to a setting or a table first.'
objection_still_needed:
- given:
    column: total
    consumers:
    - query:report (no known owner)
    - view:shop.revenue (urn:li:corpGroup:finance)
  says: 'These still need total as it is: query:report (no known owner); view:shop.revenue (urn:li:corpGroup:finance).'
objection_maybe_needed:
- given:
    column: total
    consumers:
    - index:shop.orders_total_idx (no known owner)
  says: 'These are dropped or may be affected when the contract phase changes total: index:shop.orders_total_idx
    (no known owner).'
consumer_with_owners:
- given:
    consumer: query:report
    owners: []
  says: query:report (no known owner)
- given:
    consumer: view:shop.revenue
    owners:
    - urn:li:corpGroup:finance
  says: view:shop.revenue (urn:li:corpGroup:finance)
objection_migration_rewrites:
- given:
    table: shop.orders
  says: The migration itself rewrites shop.orders, while reads and writes wait.
objection_risk_blocks:
- given:
    score: 82
    threshold: 80
  says: The risk is 82, and the policy blocks from 80.
objection_risk_needs_review:
- given:
    score: 55
    threshold: 50
  says: The risk is 55, and the policy asks for review from 50.
objection_too_few_owners:
- given:
    known: 1
    level: high
    needed: 2
  says: At high risk the policy needs 2 owners to sign, and the evidence names 1.
objection_for_tables:
- given:
    tables: shop.carts
    objection: At high risk the policy needs 2 owners to sign, and the evidence names 1.
  says: 'shop.carts: At high risk the policy needs 2 owners to sign, and the evidence names 1.'
objection_refused:
- given:
    refusal: undefined column, 42703
  says: PostgreSQL refuses the migration (undefined column, 42703).
objection_affects:
- given:
    total: 2
    consumers: query:refund and view:shop.daily
  says: 'The migration breaks or changes 2 consumers: query:refund and view:shop.daily.'
objection_may_affect:
- given:
    total: 1
    consumers: function:shop.archive()
  says: 'The migration may affect 1 consumer: function:shop.archive().'
objection_hazards:
- given:
    total: 2
    rule: stalls_reads
    tables: shop.orders and shop.carts
  says: The migration has 2 findings of `stalls_reads`, on shop.orders and shop.carts.
- given:
    total: 2
    rule: down_differs
    tables: null
  says: The migration has 2 findings of `down_differs`.
objection_unjudged:
- given:
    line: 3
    more: 0
    reason: It reaches another server.
  says: Line 3 could not be judged. It reaches another server.
- given:
    line: 3
    more: 2
    reason: It reaches another server.
  says: Line 3 and 2 other statements could not be judged. It reaches another server.
objection_advice:
- given:
    rule: no_lock_timeout
    reason: The migration sets no lock_timeout.
  says: The migration sets no lock_timeout. The policy asks for review of `no_lock_timeout`.
