gap_dynamic_sql:
- given: {}
gap_no_source:
- given: {}
gap_not_postgres:
- given:
    has_dbt: true
    platform: snowflake
- given:
    has_dbt: false
    platform: snowflake
gap_unreadable_tables:
- given:
    role: rehearsal
gap_unreadable_dependent:
- given:
    column: total
    role: rehearsal
    table: shop.invoices
gap_event_triggers:
- given: {}
gap_other_version:
- given:
    sandbox: 17
    source: 11
gap_subscribed_table:
- given:
    table: shop.orders
gap_no_query_log:
- given: {}
gap_logged_blocks:
- given: {}
gap_log_hidden:
- given:
    grant: GRANT pg_read_all_stats TO "rehearsal"
gap_log_of_standby:
- given: {}
gap_log_switched_off:
- given:
    default: top
    role: null
    setting: pg_stat_statements.track
    value: none
- given:
    default: 'on'
    role: '"storefront"'
    setting: pg_stat_statements.track_utility
    value: 'off'
gap_log_full:
- given: {}
gap_log_lost_texts:
- given: {}
gap_log_unread:
- given:
    kind: do_block
    table: shop.orders
- given:
    kind: unparsed
    table: shop.orders
gap_log_merged:
- given:
    name: orders
    table: shop.orders
gap_file_not_sql:
- given:
    path: queries/store.go
    table: shop.orders
gap_more_files:
- given:
    files: 1
    table: shop.orders
- given:
    files: 12
    table: shop.orders
gap_include_not_read:
- given:
    path: queries/report.sql
gap_no_catalog:
- given: {}
gap_not_in_catalog:
- given:
    table: shop.orders
gap_no_catalog_schema:
- given:
    table: shop.orders
gap_catalog_unreadable:
- given:
    what: the dataset search (403 Forbidden)
gap_more_unreadable:
- given:
    more: 12
gap_schema_mismatch:
- given:
    faults:
    - only the database has note
    - only the catalog has remark
    table: shop.orders
only_database_has_column:
- given:
    column: total
only_catalog_has_column:
- given:
    column: total
catalog_has_other_type:
- given:
    catalog_type: text
    column: total
    database_type: integer
gap_catalog_behind:
- given:
    table: shop.orders
gap_catalog_has_earlier_name:
- given:
    column: shop.orders.total
consumers_left_failing:
- given:
    consumers: 1
- given:
    consumers: 3
