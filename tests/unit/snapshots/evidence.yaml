gap_dynamic_sql:
- says: SQL that applications build at run time is seen only where a query file, the query log or the
    catalog recorded it. In functions, such SQL is followed as far as its string literals show it.
gap_no_source:
- says: The tables were rebuilt from the catalog, which shows no functions, triggers, defaults, policies
    or grants. The view is granted to nobody.
gap_not_postgres:
- given:
    has_dbt: true
    platform: snowflake
  says: 'The dataset is on snowflake, not PostgreSQL. These ran on a PostgreSQL stand-in with the catalog''s
    columns and generated rows: the change, the migration, its rollback, and the dbt package''s model
    and tests, on dbt-postgres. Not run: the types in the model''s dbt contract, the catalog''s queries
    in other dialects, and any change on snowflake.'
- given:
    has_dbt: false
    platform: snowflake
  says: 'The dataset is on snowflake, not PostgreSQL. These ran on a PostgreSQL stand-in with the catalog''s
    columns and generated rows: the change, the migration and its rollback. Not run: the dbt package,
    since dbt is not installed, the catalog''s queries in other dialects, and any change on snowflake.'
gap_unreadable_tables:
- given:
    role: rehearsal
  says: The role rehearsal may not read some other tables, so their triggers and policies were not seen.
    Grant that role SELECT on them, or pg_read_all_data.
gap_unreadable_dependent:
- given:
    column: total
    role: rehearsal
    table: shop.invoices
  says: shop.invoices depends on the column total, and the role rehearsal may not read that table. Grant
    the role SELECT on each table that depends on the column, or pg_read_all_data.
gap_event_triggers:
- says: The source has event triggers. They will fire on the migration, and were not run.
gap_other_version:
- given:
    sandbox: 17
    source: 11
  says: The source is PostgreSQL 11, and the proof ran on 17. The migration uses only what both have.
gap_subscribed_table:
- given:
    table: shop.orders
  says: shop.orders is filled by a subscription, so its writers were not seen, and replication matches
    its columns by name. Check the change on the publisher.
gap_stand_ins:
- given:
    platform: supabase
    schemas:
    - auth
    - storage
    extensions:
    - pg_cron
    - pg_net
    follows_dump: true
  says: 'Stand-ins were used for Supabase: its roles, and its schemas auth, storage. They were also used
    for the extensions pg_cron, pg_net. The real ones were not seen. Nor were your triggers and policies
    on Supabase''s tables, which the dump leaves out. Of pg_cron''s jobs, only those that a source file
    schedules were seen.'
- given:
    platform: rds
    schemas: []
    extensions: []
    follows_dump: false
  says: 'Stand-ins were used for Amazon RDS: its roles. The real ones were not seen.'
- given:
    platform: null
    schemas: []
    extensions:
    - pg_net
    follows_dump: false
  says: Stand-ins were used for the extension pg_net. The real ones were not seen.
gap_platform_assumed:
- says: The migration uses what Supabase provides, and the dump shows no sign of Supabase. Stand-ins were
    used. On any other server, the migration may fail. Give the database as the source, or a dump with
    its privileges.
gap_changes_stand_in:
- given:
    names: auth.users
  says: 'The migration changes what belongs to the platform or to an extension: auth.users. Only a stand-in
    was changed, which shows neither whether your role may do that nor what uses the real one.'
gap_calls_stand_in:
- given:
    functions: http_get
  says: The migration calls http_get, which asks another server. A stand-in answered, so what the real
    answer does was not seen.
gap_unseen_trigger:
- given:
    functions: public.handle_new_user
  says: The migration drops public.handle_new_user, which is for a trigger that the dump does not have.
    That trigger may be on one of Supabase's tables. Give the database as the source, or the trigger in
    another --source.
gap_no_query_log:
- says: 'There is no query log: pg_stat_statements was not available to read.'
gap_logged_blocks:
- says: DO blocks in the query log are not read, because their text keeps its values.
gap_log_hidden:
- given:
    grant: GRANT pg_read_all_stats TO "rehearsal"
  says: 'Other roles'' statements in pg_stat_statements are hidden. To show them, run: GRANT pg_read_all_stats
    TO "rehearsal".'
gap_log_of_standby:
- says: The source is a standby, whose query log has none of the primary's statements. Give the primary
    as the source. Or give a dump as the source, and the statements with --queries.
gap_log_switched_off:
- given:
    default: top
    role: null
    setting: pg_stat_statements.track
    value: none
  says: pg_stat_statements.track is none for this database, so its statements are not logged. Change that
    setting to top, and let the applications run. Or give a dump as the source, and the statements with
    --queries.
- given:
    default: 'on'
    role: '"storefront"'
    setting: pg_stat_statements.track_utility
    value: 'off'
  says: pg_stat_statements.track_utility is off for the role "storefront", so its COPY, CALL, cursors
    and DO are not logged. Change that setting to on, and let the applications run. Or give a dump as
    the source, and the statements with --queries.
gap_log_full:
- says: The query log has filled up, and pg_stat_statements then drops its rarest statements. Raise pg_stat_statements.max,
    run pg_stat_statements_reset(), and let the applications run. Or give a dump as the source, and the
    statements with --queries.
gap_log_lost_texts:
- says: The server has discarded the text of some logged statements. To renew them, run pg_stat_statements_reset(),
    and let the applications run.
gap_log_unread:
- given:
    kind: do_block
    table: shop.orders
  says: The query log has a DO block, which may use shop.orders and was not read, because its values cannot
    be taken out. Find the statement in pg_stat_statements and give it with --queries, or, if it no longer
    runs, reset its entry.
- given:
    kind: unparsed
    table: shop.orders
  says: The query log has a statement that does not parse, which may use shop.orders and was not read,
    because its values cannot be taken out. Find the statement in pg_stat_statements and give it with
    --queries, or, if it no longer runs, reset its entry.
gap_log_merged:
- given:
    name: orders
    table: shop.orders
  says: The query log has statements on another schema's orders. This version of PostgreSQL logs a like
    statement on shop.orders under the same text, so one may be hidden. Give a dump as the source, and
    the statements with --queries.
gap_file_not_sql:
- given:
    path: queries/store.go
    table: shop.orders
  says: queries/store.go is not a SQL file, so it was not read, and it may contain a statement on shop.orders.
    Give its statements as .sql files instead, or record them with `rehearsal capture`.
gap_more_files:
- given:
    files: 1
    table: shop.orders
  says: 1 more file with a possible statement on shop.orders is not SQL either. Give those statements
    as .sql files instead.
- given:
    files: 12
    table: shop.orders
  says: 12 more files with a possible statement on shop.orders are not SQL either. Give those statements
    as .sql files instead.
gap_include_not_read:
- given:
    path: queries/report.sql
  says: queries/report.sql includes a file that was not read. Give that with --queries too.
gap_no_catalog:
- says: There is no catalog, so nothing outside the database was seen, and the table's owning role stands
    as owner.
gap_not_in_catalog:
- given:
    table: shop.orders
  says: The catalog has no PostgreSQL dataset for shop.orders.
gap_no_catalog_schema:
- given:
    table: shop.orders
  says: The catalog has no schema for shop.orders.
gap_catalog_unreadable:
- given:
    what: the dataset search (403 Forbidden)
  says: Cannot read the dataset search (403 Forbidden).
gap_more_unreadable:
- given:
    more: 12
  says: Cannot read 12 more entities or pages of the catalog.
gap_schema_mismatch:
- given:
    faults:
    - only the database has note
    - only the catalog has remark
    table: shop.orders
  says: 'The catalog and the database disagree on shop.orders: only the database has note; only the catalog
    has remark.'
only_database_has_column:
- given:
    column: total
  says: only the database has total
only_catalog_has_column:
- given:
    column: total
  says: only the catalog has total
catalog_has_other_type:
- given:
    catalog_type: text
    column: total
    database_type: integer
  says: total is integer in the database and text in the catalog
omitted_outside:
- says: it reaches outside the database
omitted_include:
- says: psql commands are not run; give each file as a --source
omitted_psql_command:
- says: psql commands are not run
omitted_dynamic_roles:
- says: it manages roles through dynamic SQL
omitted_foreign_table:
- says: a plain table stands in for the foreign table
omitted_extension_not_allowed:
- says: the sandbox does not allow this extension
omitted_extension_missing:
- says: this extension is not available here
omitted_collation:
- says: this collation is not available here, so C stands in
omitted_failed:
- given:
    condition: undefined function, 42883
  says: undefined function, 42883
omitted_part:
- given:
    error: type "geometry" does not exist
  says: type "geometry" does not exist, so a part was left out
omitted_lone_down_file:
- given:
    file: 3_add.sql
  says: 3_add.sql is given without its up migration
omitted_unreadable:
- given:
    table: shop.orders
  says: the source's role may not read shop.orders
omitted_of_platform:
- says: the platform may have it, and the stand-ins do not
omitted_computed_job:
- says: the command of this job is computed, so it was not judged
at_place:
- given:
    place: schema.sql:12
    text: 'CREATE VIEW shop.nearby was not loaded as written: undefined function, 42883.'
  says: 'schema.sql:12: CREATE VIEW shop.nearby was not loaded as written: undefined function, 42883.'
more_not_loaded:
- given:
    statements: 3
  says: 3 more unrelated statements did not load.
file_is_unclear:
- given:
    doubt: seems to have a down section, of a tool that is not known
    file: 3_add.sql
  says: 3_add.sql seems to have a down section, of a tool that is not known
down_section_unclear:
- given:
    runner: Flyway
    tool: goose
  says: has a down section of goose, which Flyway would run
- given:
    runner: null
    tool: goose
  says: has a down section of goose, which its other markers do not fit
down_section_of_unknown_tool:
- says: seems to have a down section, of a tool that is not known
statements_before_marker:
- given:
    tool: goose
  says: has statements before its first marker, which goose does not run
