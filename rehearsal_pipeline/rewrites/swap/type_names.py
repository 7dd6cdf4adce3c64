"""While rows are copied, each type keeps the name by which the application knows it.

A script that replaces an enum often renames the old one first, and gives its name to the new one.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import derived_name, spell
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

TypeNames = dict[str, tuple[str, str]]  # each type's schema and name, by its id

_TYPES = f"""SELECT t.oid, nspname, typname FROM pg_catalog.pg_type t
    JOIN pg_catalog.pg_namespace n ON n.oid = typnamespace
    LEFT JOIN pg_catalog.pg_class c ON c.oid = typrelid
    WHERE t.oid >= {FIRST_USER_OID} AND (typtype IN ('d', 'e', 'r') OR relkind = 'c')
    ORDER BY nspname, typname"""


def type_names(session: Session) -> TypeNames:
    return {oid or "": (schema or "", name or "") for oid, schema, name in session.execute(_TYPES)}


def names_meanwhile(was: TypeNames, now: TypeNames) -> TypeNames:
    """The old types have their old names, and a new one that took such a name has another."""
    taken = {name for oid, name in was.items() if oid in now}
    return {
        oid: was.get(oid)
        or (schema, derived_name(name, "new") if (schema, name) in taken else name)
        for oid, (schema, name) in now.items()
    }


def renaming(now: TypeNames, wanted: TypeNames) -> list[str]:
    now = dict(now)
    waiting = [oid for oid in now if oid in wanted and now[oid][1] != wanted[oid][1]]
    statements = []
    while waiting:
        free = (oid for oid in waiting if (now[oid][0], wanted[oid][1]) not in now.values())
        if oid := next(free, None):
            name = wanted[oid][1]
            waiting.remove(oid)
        else:  # whichever type has the name steps aside
            place = (now[waiting[0]][0], wanted[waiting[0]][1])
            oid = next(other for other in now if now[other] == place)
            name = derived_name(place[1], "aside")
        statements.append(f"ALTER TYPE {spell(*now[oid])} RENAME TO {spell(name)}")
        now[oid] = (now[oid][0], name)
    return statements


@contextmanager
def qualifying(session: Session, names: TypeNames | None = None) -> Iterator[None]:
    """Meanwhile PostgreSQL prints every name with its schema, and each type under these names."""
    with session.scratch():
        for sql in renaming(type_names(session), names) if names else ():
            session.execute(sql)
        session.execute("SET LOCAL search_path = pg_catalog")
        yield
