"""Settings such as `app.tenant`, which belong to the application and not to the server."""

import re
from collections.abc import Iterable

from rehearsal_pipeline.model.snapshot import Step
from rehearsal_pipeline.sandbox.session import OPERATOR, Failure, Session
from rehearsal_pipeline.sql.names import literal, quote

_DENIED = re.compile(r'permission denied to set parameter "(.*)"')
_REQUIRED = re.compile(
    r"current_setting\(\s*'+([\w.]+)'+(?:::text)?\s*\)\)?(?:::(\w+))?", re.IGNORECASE
)
_VALUES = {"uuid": "00000000-0000-4000-8000-000000000001", "json": "{}", "jsonb": "{}"}


def required_settings(steps: Iterable[Step]) -> dict[str, str]:
    """A value for each one that a default, policy or function cannot do without."""
    needed: dict[str, str] = {}
    for step in steps:
        for name, cast in _REQUIRED.findall(step.sql):
            needed[name] = _VALUES.get(cast.lower(), needed.get(name, "1"))
    return needed


def supply_settings(admin: Session, needed: dict[str, str]) -> None:
    for name, value in needed.items():
        if _is_placeholder(admin, name):
            admin.run(f"ALTER ROLE {OPERATOR} SET {quote(name)} = {literal(value)}")


def allow_setting(admin: Session, failure: Failure) -> bool:
    """Let a function have the SET clause that it was refused, if that setting is harmless."""
    denied = _DENIED.fullmatch(failure.message)
    if not denied:
        return False
    name = denied[1]
    if name != "session_replication_role" and not _is_placeholder(admin, name):
        return False
    return admin.run(f"GRANT SET ON PARAMETER {quote(name)} TO PUBLIC").failure is None


def _is_placeholder(admin: Session, name: str) -> bool:
    """Whether a setting is the application's own, and not PostgreSQL's or an extension's."""
    # An extension's settings look the same until its library is loaded.
    owners = "SELECT 1 FROM pg_available_extensions WHERE name = lower(split_part($1, '.', 1))"
    return "." in name and not admin.execute(owners, [name])
