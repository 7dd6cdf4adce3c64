"""See which tables lose a row or a value, by reading them before a migration and after it."""

from collections import defaultdict
from collections.abc import Iterable

from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.impact.migration.trials import Shared
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Row, Session
from rehearsal_pipeline.sql.names import quote

Contents = dict[int, list[dict[str, str | None]]]  # the rows of each table, by column name


def read_contents(session: Session, tables: Iterable[Relation]) -> Contents:
    contents: Contents = {}
    for table in tables:
        reply = session.run(f"SELECT * FROM ONLY {table.quoted}")
        if not reply.truncated:
            contents[table.oid] = [dict(zip(reply.labels, row, strict=True)) for row in reply.rows]
    return contents


def tables_that_lost_values(session: Session, delta: Delta, before: Contents) -> set[int]:
    """In the columns that they keep, under the same type. A dropped table is not among them."""
    shared, lost = Shared(delta, ignores_catalogs=False), set()
    for oid, rows in before.items():
        was, now = delta.before.relations[oid], delta.after.relations.get(oid)
        if now is None:
            continue
        pairs = [(old, new) for old, new in shared.columns(was) if not old.generated]
        listed = ", ".join(quote(new.name) for _, new in pairs)
        kept = session.run(f"SELECT {listed} FROM ONLY {now.quoted}")
        old_rows = [tuple(row[old.name] for old, _ in pairs) for row in rows]
        if not (kept.truncated or kept.failure or _all_survive(old_rows, kept.rows)):
            lost.add(oid)
    return lost


def _all_survive(old_rows: list[Row], new_rows: list[Row]) -> bool:
    """Whether each has a counterpart that differs at most where it had NULL."""
    by_filled: dict[tuple[int, ...], set[Row]] = defaultdict(set)
    for row in old_rows:
        filled = tuple(place for place, value in enumerate(row) if value is not None)
        by_filled[filled].add(tuple(row[place] for place in filled))
    return len(new_rows) >= len(old_rows) and all(
        wanted <= {tuple(row[place] for place in filled) for row in new_rows}
        for filled, wanted in by_filled.items()
    )
