"""Restore owners, grants, comments, options and the other settings."""

from collections.abc import Callable

from rehearsal_pipeline.rewrites.undo.read_settings import Setting
from rehearsal_pipeline.rewrites.undo.work import Work
from rehearsal_pipeline.sandbox.session import OPERATOR
from rehearsal_pipeline.sql.names import spell

_CLASSES = {
    **dict.fromkeys(("table", "view", "materialized view"), ("r", "TABLE")),
    **dict.fromkeys(("function", "procedure", "aggregate"), ("f", "ROUTINE")),
    "sequence": ("S", "SEQUENCE"),
    "identity": ("S", "SEQUENCE"),
    "type": ("T", "TYPE"),
    "schema": ("n", "SCHEMA"),
}
# Defaults for a whole database replace the built-in ones, so they may also leave PUBLIC out.
_DEFAULT_GRANTEES = f"""
    SELECT DISTINCT defaclobjtype::text, pg_catalog.pg_get_userbyid(grantee)
    FROM pg_catalog.pg_default_acl, pg_catalog.aclexplode(defaclacl)
    WHERE grantee NOT IN (0, '{OPERATOR}'::regrole)
    UNION SELECT defaclobjtype::text, NULL FROM pg_catalog.pg_default_acl ORDER BY 1, 2"""


def restore_settings(work: Work, is_due: Callable[[Setting], bool]) -> None:
    """A REVOKE takes the grants on columns along, so what is missing is looked for afterwards."""
    wanted = work.goal.settings
    for key, setting in list(work.settings.items()):
        if is_due(setting) and setting.reset and key not in wanted:
            work.attempt(setting.reset)
    present = work.settings
    for key, setting in wanted.items():
        is_set = key in present and present[key].sql == setting.sql
        if is_due(setting) and not is_set and work.attempt(setting.sql):
            work.restored.append(setting)


def free_sequences(work: Work) -> None:
    """A sequence would be dropped with the new column that has come to own it."""
    for key, setting in list(work.settings.items()):
        wanted = work.goal.settings.get(key)
        is_lasting = ("range", setting.slot.removesuffix(" OWNED BY ")) in work.goal.settings
        if setting.kind == "owned by" and is_lasting and (not wanted or wanted.sql != setting.sql):
            work.attempt(setting.reset)


def clear_default_grants(work: Work) -> None:
    """Who deploys is not known, so any role's default privileges may reach what is made again.

    The objects' own grants are restored afterwards.
    """
    grantees: dict[str | None, list[str]] = {}
    for kind, role in work.session.execute(_DEFAULT_GRANTEES) if work.done.made else ():
        grantees.setdefault(kind, []).append(spell(role) if role else "PUBLIC")
    for item in dict.fromkeys(item for item in work.done.made if item.kind in _CLASSES):
        kind, word = _CLASSES[item.kind]
        name = item.expression if item.kind == "identity" else item.identity
        if kind in grantees:
            work.attempt(f"REVOKE ALL ON {word} {name} FROM {', '.join(grantees[kind])}")
            if ("owner", f"ALTER {word} {name} OWNER TO ") not in work.goal.settings:
                work.attempt(f"GRANT ALL ON {word} {name} TO CURRENT_USER")  # who may be one
