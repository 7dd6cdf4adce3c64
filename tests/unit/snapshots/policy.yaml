objection_no_owner:
- given:
    table: shop.orders
objection_row_security:
- given:
    table: shop.orders
objection_detected_change:
- given:
    column: total
objection_table_not_allowed:
- given:
    policy: payments
    table: shop.orders
objection_required_evidence:
- given:
    kind: query_log
objection_values_lossy:
- given:
    column: total
objection_values_failing:
- given:
    column: total
objection_masked_secret:
- given:
    mask: REDACTED_BY_REHEARSAL
    statement: "ALTER TABLE shop.orders ALTER link SET \u2026"
objection_still_needed:
- given:
    column: total
    consumers:
    - query:report (no known owner)
    - view:shop.revenue (urn:li:corpGroup:finance)
objection_maybe_needed:
- given:
    column: total
    consumers:
    - index:shop.orders_total_idx (no known owner)
consumer_with_owners:
- given:
    consumer: query:report
    owners: []
- given:
    consumer: view:shop.revenue
    owners:
    - urn:li:corpGroup:finance
objection_migration_rewrites:
- given:
    table: shop.orders
objection_risk_blocks:
- given:
    score: 82
    threshold: 80
objection_risk_needs_review:
- given:
    score: 55
    threshold: 50
objection_too_few_owners:
- given:
    known: 1
    level: high
    needed: 2
hazard_destroys_data:
- given:
    column: shop.orders.note
hazard_stalls:
- given:
    reads_wait: true
    rows: 1200000
    table: shop.orders
- given:
    reads_wait: false
    rows: null
    table: shop.orders
way_out_of_data_loss:
- given:
    table: shop.orders
way_out_of_stall:
- given:
    rule: stalls_reads
    table: shop.orders
