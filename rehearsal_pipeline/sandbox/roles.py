"""Recreate the source's roles without their power."""

from collections.abc import Iterable

from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.sandbox.session import ADMIN, OPERATOR, Session
from rehearsal_pipeline.sql.names import quote

# The other predefined roles reach files, programs or other sessions.
_HARMLESS_GROUPS = ("pg_read_all_data", "pg_write_all_data")
_SUPERUSER = "a superuser of the source"


def create_role(admin: Session, role: Role) -> bool:
    bypass = "BYPASSRLS" if role.superuser or role.bypass_rls else "NOBYPASSRLS"
    inherit = "INHERIT" if role.superuser or role.inherit else "NOINHERIT"
    created = admin.run(f"CREATE ROLE {quote(role.name)} {bypass} {inherit} ROLE {OPERATOR}")
    if role.superuser and not created.failure:
        admin.run(f"COMMENT ON ROLE {quote(role.name)} IS '{_SUPERUSER}'")
    return created.failure is None


class Roles:
    """Superusers keep what they could read and write, through membership, and nothing else."""

    def __init__(self, admin: Session, known: Iterable[Role]) -> None:
        self._admin = admin
        self.known = {role.name: role for role in known}

    def create(self, roles: Iterable[Role]) -> bool:
        """Create the roles that are new. False if none could be created."""
        reserved = (ADMIN, OPERATOR, *self.known)
        fresh = [r for r in roles if r.name not in reserved and create_role(self._admin, r)]
        self.known |= {role.name: role for role in fresh}
        for role in fresh:
            for group in role.member_of:
                if group in self.known or group in _HARMLESS_GROUPS:
                    self._grant(group, role.name)
        for superuser in (role for role in self.known.values() if role.superuser):
            others = self.known.values() if superuser in fresh else fresh
            # Nobody may inherit from a role what its superuser flag alone gave it.
            if not any(superuser.name in role.member_of for role in self.known.values()):
                for group in (*_HARMLESS_GROUPS, *(r.name for r in others if not r.superuser)):
                    self._grant(group, superuser.name)
        return bool(fresh)

    def _grant(self, group: str, member: str) -> None:
        # It fails for a cycle, or for a predefined role that this version lacks.
        self._admin.run(f"GRANT {quote(group)} TO {quote(member)}")


def ordinary_roles(session: Session) -> list[str]:
    """The source's roles, but for its superusers."""
    rows = session.execute(
        f"""SELECT rolname FROM pg_catalog.pg_roles r
        WHERE rolname !~ '^pg_' AND rolname NOT IN ('{ADMIN}', '{OPERATOR}')
          AND shobj_description(r.oid, 'pg_authid') IS DISTINCT FROM '{_SUPERUSER}' ORDER BY 1"""
    )
    return [name for (name,) in rows if name]
