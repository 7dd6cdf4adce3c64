"""Rename a column by adding a view that offers both names. The table is not touched."""

from itertools import groupby

from rehearsal_pipeline.model.evidence import Evidence, Grant
from rehearsal_pipeline.model.plan import Plan
from rehearsal_pipeline.operations.dbt_model import compatibility_model
from rehearsal_pipeline.sql.names import comment, dollar_quote, literal, quote

_VIEW_PRIVILEGES = ("SELECT", "INSERT", "UPDATE", "DELETE")
_TIMEOUTS = "SET LOCAL lock_timeout = '5s';\nSET LOCAL statement_timeout = '60s';"
_VALIDATED_ROWS = 10_000


def plain_rename(evidence: Evidence) -> str:
    table = quote(evidence.table.schema_name, evidence.table.name)
    return (
        f"ALTER TABLE {table} RENAME COLUMN {quote(evidence.column)} TO {quote(evidence.new_name)}"
    )


def plan(evidence: Evidence) -> Plan:
    return Plan(
        plain=plain_rename(evidence),
        migration=_migration(evidence),
        validate=_validation(evidence),
        rollback=_rollback(evidence),
        dbt_files=compatibility_model(evidence),
        limits=tuple(_limits(evidence)),
        steps=(
            f"Deploy migration.sql, then run validate.sql. The table is untouched, and the view "
            f"{evidence.view} offers both {evidence.column} and {evidence.new_name}.",
            "Merge consumers.patch, which moves queries to the view and the new name. "
            "They work both before and after the next step.",
            f"Once nothing outside the database needs {evidence.column}, rename the column and, in "
            "the same transaction, replace the function bodies that name it. That is a separate "
            "change, which this packet does not authorize. The view stays.",
        ),
    )


def _view(evidence: Evidence) -> str:
    return quote(evidence.table.schema_name, evidence.view_name)


def _migration(evidence: Evidence) -> str:
    table, view = evidence.table, _view(evidence)
    columns = [quote(column.name) for column in table.columns]
    columns.append(f"{quote(evidence.column)} AS {quote(evidence.new_name)}")
    rights = " WITH (security_invoker = true)" if evidence.has_security_invoker else ""
    note = f"Offers {table.qualified}.{evidence.column} also as {evidence.new_name}."
    lines = [
        comment(note),
        "-- The table is not touched. Undo with rollback.sql.",
        "BEGIN;",
        _TIMEOUTS,
        "",
        "-- The view has no defaults of its own, so an INSERT through it gets the table's.",
        f"CREATE VIEW {view}{rights} AS",
        "SELECT\n    " + ",\n    ".join(columns),
        f"FROM {quote(table.schema_name, table.name)};",
        "",
        f"COMMENT ON VIEW {view} IS {literal(note)};",
    ]
    if table.owner:
        lines.append(f"ALTER VIEW {view} OWNER TO {quote(table.owner)};")
    revoked = ", ".join(["PUBLIC", *map(quote, table.default_grantees)])
    lines += [
        "",
        "-- Clear what default privileges gave, then grant no more than the table does.",
        f"REVOKE ALL ON {view} FROM {revoked};",
    ]
    # With its owner's rights, a view would skip row-level security for whoever may read it.
    if evidence.has_security_invoker or not table.row_security:
        lines += _grants(evidence)
    return "\n".join([*lines, "", "COMMIT;", ""])


def _grants(evidence: Evidence) -> list[str]:
    def holder(grant: Grant) -> tuple[str, bool]:
        return quote(grant.role) if grant.role else "PUBLIC", grant.grantable

    def privilege(name: str, grants: list[Grant]) -> str:
        columns = [grant.column for grant in grants if grant.column]
        if len(columns) < len(grants):
            return name
        columns += [evidence.new_name] if evidence.column in columns else []
        return f"{name} ({', '.join(map(quote, columns))})"

    statements = []
    kept = sorted((g for g in evidence.table.grants if g.privilege in _VIEW_PRIVILEGES), key=holder)
    for (role, grantable), group in groupby(kept, key=holder):
        held = list(group)
        by_name = ((name, [g for g in held if g.privilege == name]) for name in _VIEW_PRIVILEGES)
        privileges = ", ".join(privilege(name, grants) for name, grants in by_name if grants)
        option = " WITH GRANT OPTION" if grantable else ""
        statements.append(f"GRANT {privileges} ON {_view(evidence)} TO {role}{option};")
    return statements


def _rollback(evidence: Evidence) -> str:
    return f"""\
-- Undoes migration.sql. Rows written through the view are in the table, and stay there.
-- Revert consumers.patch and dbt.patch first: what they moved to the view needs it.
BEGIN;
{_TIMEOUTS}

DROP VIEW {_view(evidence)} RESTRICT;

COMMIT;
"""


def _validation(evidence: Evidence) -> str:
    view, table = _view(evidence), quote(evidence.table.schema_name, evidence.table.name)
    names = [*(column.name for column in evidence.table.columns), evidence.new_name]
    faults = {
        "the view does not exist": "compat IS NULL",
        "the view has other columns than were proven": f"""ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = compat AND attnum > 0 ORDER BY attnum
    ) <> ARRAY[{", ".join(map(literal, names))}]""",
        "the view is not writable": "pg_relation_is_updatable(compat, false) <> 28",
        "the view grants a privilege that the table does not": """EXISTS (
        SELECT FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.oid = compat AND a.grantee <> c.relowner AND NOT has_table_privilege(
            CASE a.grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(a.grantee) END,
            original, a.privilege_type)
    )""",
        "the two names give different values": f"""EXISTS (
        SELECT FROM (SELECT * FROM {view} LIMIT {_VALIDATED_ROWS}) v
        WHERE v.{quote(evidence.column)}::text IS DISTINCT FROM v.{quote(evidence.new_name)}::text
    )""",
    }
    if evidence.has_security_invoker:
        faults["the view runs with its owner's rights"] = """NOT EXISTS (
        SELECT FROM pg_class WHERE oid = compat AND 'security_invoker=true' = ANY (reloptions)
    )"""
    tests = "\n".join(
        f"    IF {condition} THEN\n        RAISE EXCEPTION {literal(fault)};\n    END IF;"
        for fault, condition in faults.items()
    )
    body = f"""
#variable_conflict use_column
DECLARE
    compat oid := to_regclass({literal(view)});
    original oid := to_regclass({literal(table)});
BEGIN
{tests}
END
"""
    return f"""\
-- Raises an error unless migration.sql is in place as it was proven. It only reads.
BEGIN READ ONLY;
{_TIMEOUTS}

DO {dollar_quote(body)};

COMMIT;
"""


def _limits(evidence: Evidence) -> list[str]:
    table = evidence.table
    limits = [
        f"SELECT * from the view has one more column than the table, and a write may set "
        f"{evidence.column} or {evidence.new_name}, not both.",
        "Plain COPY, TRUNCATE and ON CONFLICT ON CONSTRAINT refuse a view"
        + (", and so does MERGE before PostgreSQL 17." if evidence.source_major < 17 else "."),
    ]
    if any((c.default and not c.generated) or c.identity for c in table.columns):
        limits.append("UPDATE ... SET column = DEFAULT through the view writes NULL.")
    whole = {(grant.role, grant.privilege) for grant in table.grants if not grant.column}
    partial = {
        g.role or "PUBLIC" for g in table.grants if (g.role, "SELECT") not in whole and g.column
    }
    if partial and evidence.has_security_invoker:
        limits.append(
            f"Roles with only column grants ({', '.join(sorted(partial))}) cannot read through "
            "the view. Keep their queries on the table until the column is renamed."
        )
    if not evidence.has_security_invoker:
        limits.append(
            f"PostgreSQL {evidence.source_major} has no security_invoker, so the view runs with "
            "its owner's rights. Repeat on the view any privilege that you later revoke on the "
            "table, and drop it before enabling row-level security."
        )
    return limits
