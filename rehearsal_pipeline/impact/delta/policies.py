"""The row-level policies that apply to a role."""

from typing import NamedTuple

from rehearsal_pipeline.sandbox.session import Session

_IS_SUBJECT = """
    SELECT relrowsecurity AND NOT coalesce((
      SELECT rolbypassrls OR (NOT relforcerowsecurity AND pg_has_role(r.oid, relowner, 'USAGE'))
      FROM pg_roles r WHERE rolname = $2), false)
    FROM pg_class WHERE oid = $1"""
# By the stored trees, without their places in the text, so that a rename changes nothing.
_POLICIES = """
    SELECT CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
        WHEN 'd' THEN 'DELETE' ELSE 'ALL' END, polpermissive,
      CASE WHEN pg_get_expr(coalesce(polqual, polwithcheck), polrelid) = 'true'
        AND pg_get_expr(coalesce(polwithcheck, polqual), polrelid) = 'true' THEN 'true' ELSE
        md5(regexp_replace(concat(polqual, '/', polwithcheck), 'location -?[0-9]+', '', 'g')) END
    FROM pg_policy WHERE polrelid = $1 AND EXISTS (SELECT FROM unnest(polroles) r
      WHERE CASE WHEN r = 0 THEN true ELSE pg_has_role($2::name, r, 'USAGE') END)"""


class Policy(NamedTuple):
    command: str
    is_permissive: bool
    conditions: str  # `true`, or else a digest


def policies_for(session: Session, table: int, role: str | None) -> set[Policy] | None:
    """None if the role is not subject to row security there. No role: one with no grant."""
    values = [str(table), role]
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")
        if session.value(_IS_SUBJECT, values) != "t":
            return None
        rows = session.attempt(_POLICIES, values).rows
    return {Policy(command or "", kind == "t", digest or "") for command, kind, digest in rows}
