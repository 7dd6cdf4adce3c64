"""Read a column's default: in a script when it is deployed, or in the sandbox now."""

from rehearsal_pipeline.sandbox.session import Session


def default_of(relation: str, column: str) -> str:
    """A subquery. Both arguments are SQL: for the relation's oid, and for the column's name."""
    return f"""(SELECT pg_get_expr(adbin, adrelid)
            FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
            WHERE adrelid = {relation} AND attname = {column})"""


def read_defaults(session: Session, relation: str) -> dict[str, str]:
    """By column, with names qualified. Empty if there is no relation of this quoted name."""
    query = f"""SELECT a.attname, {default_of("a.attrelid", "a.attname")}
        FROM pg_attribute a WHERE a.attrelid = to_regclass($1) AND a.atthasdef"""
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")
        return {str(name): str(default) for name, default in session.execute(query, [relation])}
