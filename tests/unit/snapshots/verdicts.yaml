stored_sentence:
- given:
    text: It fails.
  says: It fails.
sentences:
- given:
    parts:
    - One.
    - Two.
  says: One. Two.
first_few:
- given:
    names:
    - a
    - b
    more: 0
  says: a and b
- given:
    names:
    - a
    - b
    - c
    more: 4
  says: a, b, c and 4 more
rejected:
- given:
    by: sample
    reason: Not this quarter.
  says: 'Rejected by sample: Not this quarter.'
invalid_request:
- given:
    error: There is no table orders.
  says: There is no table orders.
not_planned:
- says: The request is filed and has no plan yet.
proof_unfinished:
- says: The plan is signed, and its proof is not finished.
awaiting_approval:
- given:
    lapsed: true
    needs:
    - an owner's signature
  says: The earlier approval has expired or is void. The plan is ready, and needs an owner's signature.
needs_owner:
- given:
    some_signed: false
  says: an owner's signature
- given:
    some_signed: true
  says: another owner's signature
needs_owners:
- given:
    owners: 2
    some_signed: true
  says: the signatures of 2 more owners
needs_for_tables:
- given:
    need: an owner's signature
    tables: shop.carts
  says: an owner's signature for shop.carts
needs_acknowledgement:
- given:
    owners:
    - finance
    - analytics
  says: an acknowledgement from finance or analytics
drifted:
- given:
    fields: 2
  says: 'The evidence has drifted since the plan was made: 2 fields changed.'
drift_from_other_change:
- given:
    changes:
    - orders-note-63ad409e
  says: The drift shows the deployment of orders-note-63ad409e, on the same table.
drift_from_upgrade:
- says: An older Rehearsal planned it, and that may be the cause.
newly_logged:
- given:
    effect: breaks
    sql: SELECT total FROM shop.orders
  says: 'The query log has a new statement, which the change breaks: SELECT total FROM shop.orders'
expand_verified:
- says: Under the safe migration no known consumer behaves differently, the table works in its new form,
    and the rollback restores the schema and every row.
contract_verified:
- given:
    no_return: No step loses data.
  says: The contract step and its rollback work as planned. No step loses data.
migration_verified:
- given:
    has_exceptions: false
  says: The migration as written affects no known consumer, stalls no large table and destroys no data.
- given:
    has_exceptions: true
  says: Apart from what is named here, the migration as written affects no known consumer, stalls no large
    table and destroys no data.
way_back:
- given:
    has_down: true
  says: Its down script restores the schema.
- given:
    has_down: false
  says: It has no down script, so there is no proven way back.
finding_on_table:
- given:
    rule: stalls_reads
    table: shop.orders
  says: '`stalls_reads` on shop.orders'
- given:
    rule: no_application
    table: null
  says: '`no_application`'
items_accepted:
- given:
    items:
    - '`destroys_data` on shop.carts'
    - query:old_report
    because: the feature is gone.
  says: It accepts `destroys_data` on shop.carts and query:old_report because the feature is gone.
review_resolved:
- given:
    by: sample
    resolution: The report is retired.
  says: 'sample resolved its review: The report is retired.'
statement_refused:
- given:
    refusal: column "total" does not exist
  says: PostgreSQL refuses your ALTER TABLE (column "total" does not exist).
statement_affects:
- given:
    consumers: 3
  says: Your ALTER TABLE breaks, changes or may affect 3 consumers.
statement_may_affect:
- given:
    consumers: 1
  says: Your ALTER TABLE may affect 1 consumer.
statement_needs_source:
- says: A catalog does not show functions and triggers. Give --source to judge your ALTER TABLE as written.
statement_verified:
- says: As written, your ALTER TABLE affects no known consumer.
statement_accepted:
- given:
    consumers: 2
  says: As written, your ALTER TABLE affects no known consumer but 2 whose effect is accepted.
hazard_accepted:
- given:
    hazard: It deletes every value of shop.orders.note.
    because: nobody reads it.
  says: It deletes every value of shop.orders.note. That is accepted because nobody reads it.
safe_form_verified:
- says: The safe migration beside it is verified.
safe_form_not_verified:
- given:
    why: validate.sql fails.
  says: 'The safe migration beside it is not verified: validate.sql fails.'
value_not_convertible:
- says: a value cannot be converted
refused_with:
- given:
    condition: undefined column, 42703
  says: undefined column, 42703
no_application:
- says: No statement of any application was seen, so any of them may still need the column.
show_the_application:
- says: Give the application's SQL with --queries, its dbt project with --dbt, a database that has pg_stat_statements
    as --source, or a --catalog that records its queries.
