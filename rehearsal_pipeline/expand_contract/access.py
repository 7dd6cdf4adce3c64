"""Show that the view, or a second column, gives no role more than it had before."""

from collections.abc import Iterable, Iterator

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import quote

ANYONE = "rehearsal_anyone"  # a role with nothing but what PUBLIC has

_MAY = "SELECT pg_catalog.has_column_privilege($1, $2, $3, $4)"


def widened(
    session: Session, evidence: Evidence, origins: dict[str, str], roles: Iterable[str]
) -> Iterator[Message]:
    """The roles that gain through the view. `origins` maps its columns to the table's."""
    table = quote(evidence.table.schema_name, evidence.table.name)
    view = quote(evidence.table.schema_name, evidence.view_name)
    for role in sorted(roles):
        name, shown = _shown(role), evidence.view
        if _reads_more(session, role, view, table, origins):
            yield message("role_reads_more", role=name, view=shown)
        elif _writes_more(session, role, view, table, origins):
            yield message("role_writes_more", role=name, view=shown)
        elif _escapes_policies(session, role, view, table):
            yield message("role_escapes_policies", role=name, view=shown)


def unequal(
    session: Session, table: str, old: str, new: str, roles: Iterable[str]
) -> Iterator[Message]:
    """The roles that may do other things with a second column than with the first."""
    for role in sorted(roles):
        for privilege in ("SELECT", "INSERT", "UPDATE", "REFERENCES"):
            on_old = session.value(_MAY, [role, table, old, privilege])
            on_new = session.value(_MAY, [role, table, new, privilege])
            if on_old != on_new:
                yield message(
                    "privilege_on_one_column",
                    role=_shown(role),
                    privilege=privilege,
                    old=old,
                    new=new,
                )


def _shown(role: str) -> str:
    return "PUBLIC" if role == ANYONE else role


def _reads_more(
    session: Session, role: str, view: str, table: str, origins: dict[str, str]
) -> bool:
    def visible(relation: str, column: str) -> int:
        rows = session.attempt(f"SELECT count(ROW({quote(column)})) FROM {relation}").rows
        return int(rows[0][0] or 0) if rows else -1

    if not _has_any(session, role, view, "SELECT"):
        return False
    with session.scratch():
        session.execute(f"SET LOCAL ROLE {quote(role)}")
        return any(visible(view, shown) > visible(table, kept) for shown, kept in origins.items())


def _writes_more(
    session: Session, role: str, view: str, table: str, origins: dict[str, str]
) -> bool:
    if _checks_invoker(session, view):
        return False
    deletes = "SELECT has_table_privilege($1, $2, 'DELETE') > has_table_privilege($1, $3, 'DELETE')"
    return session.value(deletes, [role, view, table]) == "t" or any(
        session.value(_MAY, [role, view, shown, privilege]) == "t"
        and session.value(_MAY, [role, table, kept, privilege]) == "f"
        for privilege in ("INSERT", "UPDATE")
        if _has_any(session, role, view, privilege)
        for shown, kept in origins.items()
    )


def _escapes_policies(session: Session, role: str, view: str, table: str) -> bool:
    """Counting rows misses this when the policy happens to pass every row in the sandbox."""
    if _checks_invoker(session, view) or not _has_any(
        session, role, view, "SELECT, INSERT, UPDATE"
    ):
        return False
    owns = "SELECT pg_has_role($1, relowner, 'USAGE') FROM pg_class WHERE oid = $2::regclass"
    if session.value(owns, [role, view]) == "t":
        return False
    with session.scratch():
        session.execute(f"SET LOCAL ROLE {quote(role)}")
        return session.run("SELECT row_security_active($1)", [table]).rows == [("t",)]


def _has_any(session: Session, role: str, view: str, privileges: str) -> bool:
    asked = "SELECT pg_catalog.has_any_column_privilege($1, $2, $3)"
    return session.value(asked, [role, view, privileges]) == "t"


def _checks_invoker(session: Session, view: str) -> bool:
    option = """SELECT 'security_invoker=true' = ANY (reloptions)
        FROM pg_catalog.pg_class WHERE oid = $1::regclass"""
    return session.value(option, [view]) == "t"
