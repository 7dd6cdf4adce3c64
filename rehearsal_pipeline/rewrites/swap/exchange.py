"""The statements that stand where the script changes its types: old columns out, shadows in."""

from collections.abc import Iterator, Sequence

from rehearsal_pipeline.model.safe_form import Statement
from rehearsal_pipeline.rewrites.swap.column import commenting
from rehearsal_pipeline.rewrites.swap.copying import Copy
from rehearsal_pipeline.rewrites.swap.remade import Remade
from rehearsal_pipeline.rewrites.swap.shadow import Shadow
from rehearsal_pipeline.rewrites.swap.type_names import TypeNames, qualifying, type_names
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import spell

_STATISTICS = """SELECT format('%s.%I', stxnamespace::regnamespace, stxname) AS name,
      pg_get_statisticsobjdef(s.oid) AS definition, nullif(stxstattarget, -1) AS target,
      nullif(stxowner::regrole::text, quote_ident(current_user)) AS owner,
      obj_description(s.oid, 'pg_statistic_ext') AS comment
    FROM pg_statistic_ext s WHERE stxrelid = $1 AND EXISTS (SELECT FROM pg_depend
      JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
      WHERE (classid, objid) = (s.tableoid, s.oid) AND attname = $2) ORDER BY 1"""


def exchange(copies: Sequence[Copy], remade: Remade) -> Iterator[Statement]:
    """Indexes and checks go with the old columns. So does the check that proves each copy."""
    for key, _ in remade.constraints:
        if key.kind == "f" and not key.is_inherited:
            yield Statement(f"ALTER TABLE {key.table.sql} DROP CONSTRAINT {spell(key.name)}")
    for copy in copies:
        altering = f"ALTER TABLE {copy.table.sql}"
        yield from (Statement(sql) for _, own in copy.columns for sql in own.before_drop)
        drops = ", ".join(f"DROP COLUMN {spell(shadow.column)}" for shadow in copy.shadows)
        yield Statement(f"{altering} {drops}", copy.shadows[0].statement.line)
        for shadow, own in copy.columns:
            renaming = f"{altering} RENAME COLUMN {spell(shadow.name)} TO {spell(shadow.column)}"
            yield Statement(renaming, shadow.statement.line).with_comments_of(shadow.statement)
            yield from map(Statement, own.after_rename)
            for table, name in own.checks:
                yield Statement(f"ALTER TABLE {table.sql} DROP CONSTRAINT {spell(name)}")
        yield from (Statement(each.pinned.dropping) for each in copy.shadows if each.pinned)


def statistics(session: Session, shadows: Sequence[Shadow]) -> Iterator[str]:
    """The extended ones, which go with the old columns too."""
    with qualifying(session):
        found = {
            row["name"]: row
            for shadow in shadows
            for table in shadow.family
            for row in session.records(_STATISTICS, [str(table.oid), shadow.column])
        }
    for name, row in found.items():
        yield row["definition"]
        if row["target"] is not None:
            yield f"ALTER STATISTICS {name} SET STATISTICS {row['target']}"
        if row["owner"]:
            yield f"ALTER STATISTICS {name} OWNER TO {row['owner']}"
        yield from commenting(f"STATISTICS {name}", row["comment"])


def undoing(session: Session, shadows: Sequence[Shadow], meanwhile: TypeNames) -> Iterator[str]:
    """The session is at the swap's end. Only a cast can be taken back by a cast."""
    now = type_names(session)
    for shadow in (each for each in shadows if each.is_cast):
        with qualifying(session):
            places = shadow.place_now(session)
        # A type that the swap has replaced is not back yet, so its values wait as text.
        is_gone = any(
            spell(*name) in shadow.old_type and now.get(oid) != name
            for oid, name in meanwhile.items()
        )
        old = "text" if is_gone else shadow.old_type
        typed, own = old if is_gone else old + shadow.old_collate, spell(shadow.name)
        has_cast = not session.attempt(f"SELECT CAST(NULL::{shadow.type} AS {old})").failure
        # An explicit cast would cut a string that is too long, where storing it fails.
        is_string = old.startswith("character") and not old.endswith("]")
        value = f"{own}::text" if is_string or not has_cast else own
        value = value if is_string else f"CAST({value} AS {old})"
        for table, name in places:
            column = spell(shadow.column)
            yield f"ALTER TABLE {table} RENAME COLUMN {spell(name or '')} TO {own}"
            yield f"ALTER TABLE {table} ADD COLUMN {column} {typed}"
            # Unlike an UPDATE, this fires no trigger.
            yield f"ALTER TABLE {table} ALTER COLUMN {column} TYPE {typed} USING {value}"
