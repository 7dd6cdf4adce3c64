"""The schema as a list of statements, from pg_dump."""

from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.sandbox.session import OPERATOR, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.tokens import opening, tokenize

# What CREATE TABLE holds, as statements. The first come before the rest of the dump.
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
    """The table's columns are statements of their own, so their order is lost."""
    tables = experiment.target.family
    dumped = script.split("\n".join(experiment.sandbox.server.dump_schema(session.database)))
    family = {(table.schema, table.name) for table in tables}
    rest = [
        found.text
        for found in dumped
        if opening(found.text)[0] not in ("set", "reset", "select")
        and not found.text.endswith(f"OWNER TO {OPERATOR}")
        and created(found.text, "table") not in family
    ]
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")
        oids = ["{" + ",".join(str(table.oid) for table in tables) + "}"]
        columns, checks = session.execute(_COLUMNS, oids), session.execute(_CHECKS, oids)
    first = [sql for row in columns for sql in row[:2] if sql]
    last = [sql for sql in (*(row[2] for row in columns), *(row[0] for row in checks)) if sql]
    return list(dict.fromkeys([*first, *_without_stubs(rest), *last]))


def _without_stubs(statements: list[str]) -> list[str]:
    """pg_dump first creates a view of NULLs where the real one has to wait for a primary key."""
    replacing = "CREATE OR REPLACE VIEW "
    real = {
        created(plain, "view"): plain
        for sql in statements
        if sql.startswith(replacing) and (plain := sql.replace(replacing, "CREATE VIEW ", 1))
    }
    return [
        real.get(created(sql, "view"), sql) for sql in statements if not sql.startswith(replacing)
    ]


def created(sql: str, kind: str) -> tuple[str, str] | None:
    """The schema and name of the table or view that a dumped statement creates."""
    keys = opening(sql, 4)
    if keys[0] != "create" or kind not in keys[1:4]:
        return None
    schema, dot, name = tokenize(sql)[keys.index(kind) + 1 :][:3]
    return (schema.name or "", name.name or "") if dot.key == "." else None
