"""An UPDATE or a DELETE of a whole table goes through its primary key, in committed batches."""

from dataclasses import replace

from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.locking import retrying, short_timeout
from rehearsal_pipeline.rewrites.made import table_named
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.ddl import RowWrite
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import spell

ROWS = 1000  # in a batch

_KEY = """SELECT attname, pg_catalog.format_type(atttypid, atttypmod)
    FROM pg_catalog.pg_constraint, unnest(conkey) WITH ORDINALITY k(number, place)
    JOIN pg_catalog.pg_attribute ON attrelid = $1 AND attnum = number
    WHERE conrelid = $1 AND contype = 'p' ORDER BY place"""
# What is checked at the end of a statement may fail at the end of a part of it.
_REFERS_TO_ITSELF = "SELECT FROM pg_catalog.pg_constraint WHERE conrelid = $1 AND confrelid = $1"


def in_batches(
    session: Session, write: RowWrite, statement: Statement, only_null: str | None = None
) -> Step | None:
    """None if batches could give other rows than the one statement, or be harmful to repeat."""
    table = table_named(session, write.table)
    key = {name or "": typed for name, typed in session.execute(_KEY, [str(table.oid)])}
    if not (key and write.is_repeatable and write.assigned.isdisjoint(key)):
        return None
    if not write.assigned and session.execute(_REFERS_TO_ITSELF, [str(table.oid)]):
        return None
    columns = ", ".join(map(spell, key))
    own = ", ".join(f"{write.alias}.{spell(name)}" for name in key)
    descending = ", ".join(f"{spell(name)} DESC" for name in key)
    first, last = (
        ", ".join(f"rehearsal_{end}_{n}" for n in range(len(key))) for end in ("first", "last")
    )
    declare = (
        f"    rehearsal_{end}_{n} {typed};"
        for n, typed in enumerate(key.values())
        for end in ("first", "last")
    )
    in_batch = f"({own}) >= ({first}) AND ({own}) <= ({last})"
    if only_null:
        in_batch += f" AND {write.alias}.{spell(only_null)} IS NULL"
    body = f"""SELECT {columns} INTO {first} FROM {table.sql} ORDER BY {columns} LIMIT 1;
WHILE FOUND LOOP
SELECT {columns} INTO {last} FROM (
    SELECT {columns} FROM {table.sql} WHERE ({columns}) >= ({first}) ORDER BY {columns} LIMIT {ROWS}
) batch ORDER BY {descending} LIMIT 1;
{retrying([short_timeout(2), write.only_where(in_batch) + ";"])}
COMMIT;
SELECT {columns} INTO {first} FROM {table.sql}
    WHERE ({columns}) > ({last}) ORDER BY {columns} LIMIT 1;
END LOOP;"""
    verb = "Update" if write.assigned else "Delete from"
    return Step(
        "batches",
        (replace(statement, sql=block(body, "\n".join(declare)), is_teams=False),),
        f"{verb} {table.name} in committed batches of {ROWS:,} rows.",
    )
