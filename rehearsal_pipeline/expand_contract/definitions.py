"""pg_dump's statements, in the form from which a contract makes objects again."""

from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.sandbox.pg_dump import dump_statements
from rehearsal_pipeline.sandbox.session import OPERATOR, Session
from rehearsal_pipeline.sql.tokens import opening, tokenize

# What is inside CREATE TABLE, as statements of their own.
_COLUMNS = """
    SELECT format('ALTER TABLE %s ADD COLUMN %I %s', attrelid::regclass, attname,
                  format_type(atttypid, atttypmod))
        || CASE WHEN attcollation <> 0 THEN ' COLLATE ' || attcollation::regcollation ELSE '' END,
      CASE WHEN attnotnull AND NOT EXISTS (SELECT FROM pg_constraint  -- the dump has that one
          WHERE conrelid = attrelid AND conkey[1] = attnum AND contype = 'n'
            AND NOT convalidated) THEN
        format('ALTER TABLE %s ALTER COLUMN %I SET NOT NULL', attrelid::regclass, attname) END,
      CASE WHEN attgenerated = '' THEN
        format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT ', attrelid::regclass, attname)
        || pg_get_expr(adbin, adrelid) END
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped
    ORDER BY array_position($1, attrelid), attname"""
_CHECKS = """
    SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s',
      conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE conrelid = ANY ($1::oid[]) AND contype = 'c'
      AND conislocal AND convalidated ORDER BY 1"""


def definitions(experiment: Experiment, session: Session) -> list[str]:
    """pg_dump's statements that define something, with the changed table taken apart.

    Each column, default and check of that table is a statement of its own, so that a contract can
    restore one alone. The order of its columns is lost.
    """
    tables = experiment.target.family
    family = {(table.schema, table.name) for table in tables}
    dumped = [
        sql
        for sql in dump_statements(experiment.sandbox, session)
        if opening(sql)[0] not in ("set", "reset", "select")
        and not sql.endswith(f"OWNER TO {OPERATOR}")
        and created(sql, "table") not in family
    ]
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")
        oids = ["{" + ",".join(str(table.oid) for table in tables) + "}"]
        columns = session.execute(_COLUMNS, oids)
        checks = session.execute(_CHECKS, oids)
    statements: list[str | None] = []
    for add_column, set_not_null, _ in columns:
        statements += [add_column, set_not_null]
    statements += _without_stubs(dumped)
    # Defaults and checks come last, since they may use the dump's functions and sequences.
    statements += [set_default for _, _, set_default in columns]
    statements += [add_check for (add_check,) in checks]
    return list(dict.fromkeys(sql for sql in statements if sql))


def _without_stubs(statements: list[str]) -> list[str]:
    """pg_dump first creates a view of NULLs where the real one has to wait for a primary key."""
    replacing = "CREATE OR REPLACE VIEW "
    real_views = {}
    for sql in statements:
        if sql.startswith(replacing):
            create = sql.replace(replacing, "CREATE VIEW ", 1)
            real_views[created(create, "view")] = create
    return [
        real_views.get(created(sql, "view"), sql)
        for sql in statements
        if not sql.startswith(replacing)
    ]


def created(sql: str, kind: str) -> tuple[str, str] | None:
    """The schema and name of the table or view that a dumped statement creates."""
    keys = opening(sql, 4)
    if keys[0] != "create" or kind not in keys[1:4]:
        return None
    schema, dot, name = tokenize(sql)[keys.index(kind) + 1 :][:3]
    return (schema.name or "", name.name or "") if dot.key == "." else None
