"""Take from a newly made object what default privileges gave it. Its own grants follow."""

from collections.abc import Iterator

from rehearsal_pipeline.sandbox.session import OPERATOR, Session
from rehearsal_pipeline.sql.names import quote

_CLASSES = {"r": "TABLES", "S": "SEQUENCES", "f": "FUNCTIONS"}
_GRANTEES = """
    SELECT DISTINCT defaclobjtype, CASE WHEN grantee <> 0 THEN pg_get_userbyid(grantee) END
    FROM pg_catalog.pg_default_acl LEFT JOIN aclexplode(defaclacl) ON grantee <> defaclrole
    WHERE defaclobjtype IN ('r', 'S', 'f') ORDER BY 1, 2"""
_OBJECTS = """
    SELECT oid, CASE relkind WHEN 'S' THEN 'S' ELSE 'r' END,
      CASE relkind WHEN 'S' THEN 'SEQUENCE ' ELSE '' END
        || (pg_identify_object(tableoid, oid, 0)).identity, pg_get_userbyid(relowner)
    FROM pg_catalog.pg_class WHERE oid > $1 AND relkind IN ('v', 'm', 'S')
    UNION ALL
    SELECT oid, 'f', 'ROUTINE ' || (pg_identify_object(tableoid, oid, 0)).identity,
      pg_get_userbyid(proowner)
    FROM pg_catalog.pg_proc WHERE oid > $1 ORDER BY 1"""


class Defaults:
    """Who deploys is not known, so every role's default privileges are allowed for."""

    def __init__(self, session: Session, last_oid: int) -> None:
        self._session = session
        self._seen = last_oid
        self._grantees: dict[str | None, list[str | None]] = {}  # None is PUBLIC
        for kind, grantee in session.execute(_GRANTEES):
            self._grantees.setdefault(kind, []).append(grantee)

    def at_their_worst(self) -> Iterator[str]:
        """Gives whoever runs these all the default privileges that any role has."""
        for kind, grantees in self._grantees.items():
            for role in filter(None, grantees):
                yield (
                    f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {_CLASSES[kind or '']} TO {quote(role)}"
                )

    def clearing(self) -> Iterator[str]:
        """Statements that take them from the objects made since the last call."""
        made = self._session.execute(_OBJECTS, [str(self._seen)]) if self._grantees else []
        for oid, kind, name, owner in made:
            self._seen = int(oid or 0)
            if kind in self._grantees:
                others = (quote(role) for role in self._grantees[kind] if role and role != owner)
                yield f"REVOKE ALL ON {name} FROM {', '.join(['PUBLIC', *others])}"
                if owner == OPERATOR:  # the deployer, who may be one of those, until OWNER TO
                    grantees = "CURRENT_USER, PUBLIC" if kind == "f" else "CURRENT_USER"
                    yield f"GRANT ALL ON {name} TO {grantees}"
