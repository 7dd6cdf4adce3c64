"""Give an object that is made again the grants that the old one had, and no others."""

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import literal, spell

_GRANTS = """SELECT string_agg(privilege_type || $3, ', ' ORDER BY place),
      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
      CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
    FROM pg_class c LEFT JOIN pg_attribute ON attrelid = c.oid AND attname = $2,
      aclexplode(CASE WHEN $2 IS NULL THEN relacl ELSE attacl END)
        WITH ORDINALITY g(grantor, grantee, privilege_type, is_grantable, place)
    WHERE c.oid = $1::regclass AND ($2 IS NOT NULL OR grantee <> relowner)
    GROUP BY grantee, is_grantable ORDER BY min(place)"""


def column_grants(session: Session, relation: str, column: str, to: str) -> list[str]:
    """Those of `column`, for the column `to`. `relation` is SQL."""
    rows = session.execute(_GRANTS, [relation, column, f" ({spell(to)})"])
    return [f"GRANT {what} ON {relation} TO {role}{option}" for what, role, option in rows]


def relation_grants(session: Session, relation: str) -> list[str]:
    """Those of a sequence, for the new one that takes its name."""
    rows = session.execute(_GRANTS, [relation, None, ""])
    grants = (f"GRANT {what} ON {relation} TO {role}{option}" for what, role, option in rows)
    return [*without_default_grants(session, relation), *grants]


def without_default_grants(session: Session, relation: str) -> list[str]:
    """Who deploys is not known, so every role's default privileges are allowed for."""
    if not session.execute("SELECT FROM pg_default_acl WHERE defaclobjtype IN ('r', 'S')"):
        return []
    clearing = f"""FOR rehearsal_role IN SELECT DISTINCT grantee FROM pg_class, aclexplode(relacl)
    WHERE oid = {literal(relation)}::regclass AND grantee <> relowner
LOOP
    EXECUTE format('REVOKE ALL ON %s FROM %s', {literal(relation)},
        CASE rehearsal_role WHEN 0 THEN 'PUBLIC' ELSE rehearsal_role::regrole::text END);
END LOOP;"""
    return [block(clearing, "    rehearsal_role oid;")]
