"""DROP INDEX reads no table, but waits for a lock that blocks readers. CONCURRENTLY does not."""

from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.made import table_named
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.ddl import new_index
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.tokens import source_of, split_at, tokenize

# A unique one has to go when the script says, since later statements may write what it forbids.
_PLAIN_INDEX = """SELECT relname, indrelid::int8, pg_catalog.pg_get_indexdef(indexrelid)
    FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON oid = indexrelid
    WHERE oid = pg_catalog.to_regclass($1) AND relkind = 'i' AND NOT indisunique"""


def dropped_concurrently(statement: Statement, session: Session) -> dict[str, Step]:
    """By each index's name. Empty, unless the statement drops only indexes that can go so."""
    tokens = tokenize(statement.sql)
    if [token.key for token in tokens[:2]] != ["drop", "index"]:
        return {}
    listed = tokens[4:] if [token.key for token in tokens[2:4]] == ["if", "exists"] else tokens[2:]
    listed = [token for token in listed if token.key not in ("cascade", "restrict")]
    steps = {}
    for spelled in (source_of(statement.sql, name) for name in split_at(listed, ",")):
        rows = session.run(_PLAIN_INDEX, [spelled]).rows
        if not rows:
            return {}
        name, oid, definition = (value or "" for value in rows[0])
        table, index = table_named(session, oid), new_index(definition)
        assert index
        dropping = f"DROP INDEX CONCURRENTLY IF EXISTS {spell(table.schema, name)}"
        steps[name] = Step(
            "alone",
            (Statement(dropping, statement.line),),
            f"Drop the index {name}, while reads and writes go on.",
            undo=(index.on(table.sql, name),),
        )
    return steps
