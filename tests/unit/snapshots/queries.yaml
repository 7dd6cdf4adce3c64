gap_code_not_read:
- given:
    path: app/models.py
    table: shop.orders
  says: app/models.py may use shop.orders through an ORM, a query builder or pieces of SQL that could
    not be followed. Run the application's tests under `rehearsal capture`, or give a server's log, and
    use that with --queries in place of that code.
gap_server_log:
- says: A server's log shows only the statements that its settings had it record, in the time that it
    covers.
gap_log_lines_unread:
- given:
    table: shop.orders
  says: A server's log has lines that could not be read, and that may hold a statement on shop.orders.
    They may be cut, in another format, or a DO block, whose values cannot be taken out. Give those statements
    as .sql files, and the log without them.
log_lines_unread:
- given:
    lines: 3
    path: logs/postgresql.log
  says: 3 lines of logs/postgresql.log could not be read.
log_has_no_statement:
- given:
    path: logs/postgresql.log
  says: logs/postgresql.log has no statement. PostgreSQL logs them with log_statement = all, or log_min_duration_statement
    = 0.
queries_left_out:
- given:
    kind: tests
    paths: tests
  says: 'Tests were not read as queries: tests. To have one read, name it with --queries.'
- given:
    kind: dependencies
    paths: node_modules and vendor
  says: 'Dependencies and build output were not read as queries: node_modules and vendor. To have one
    read, name it with --queries.'
sqlc_names_old_columns:
- says: has a `*`, which sqlc has spelled out in the generated code, so it returns the same columns
gains_columns_read_by_position:
- says: gains result columns through a `*`, and its program takes a row's columns by position or expects
    a fixed number. Name the columns in the query, and deploy that first
pieces_do_not_resolve:
- says: is built from pieces, which may use what changes and do not resolve as they were put together
    here
