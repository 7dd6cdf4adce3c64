"""The frames around every script."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from rehearsal_pipeline.model.records.evidence import Grant
from rehearsal_pipeline.sql.names import comment, dollar_quote, literal, quote

# Above deadlock_timeout, so that an autovacuum in the way is cancelled before we give up.
LOCK_TIMEOUT = "2s"


def transaction(statements: Iterable[str], *, opening: str = "BEGIN", brief: bool = True) -> str:
    """`brief`: nothing in it takes longer on a larger table."""
    return "\n".join(
        [
            f"{opening};",
            f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}';",
            f"SET LOCAL statement_timeout = {literal('60s' if brief else '0')};",
            "",
            *statements,
            "",
            "COMMIT;",
            "",
        ]
    )


def noted(*lines: str) -> str:
    return "".join(comment(line) + "\n" for line in lines)


def block(body: str, declare: str = "") -> str:
    declarations = f"#variable_conflict use_column\nDECLARE\n{declare}\n" if declare else ""
    return (
        f"DO {dollar_quote(f'{chr(10)}{declarations}BEGIN{chr(10)}{body}{chr(10)}END{chr(10)}')};"
    )


def raising(faults: Mapping[str, str]) -> str:
    """PL/pgSQL that raises each message under its condition."""
    return "\n".join(
        (
            f"    IF {condition} THEN\n        RAISE EXCEPTION USING MESSAGE "
            f"= {literal(fault)};\n    END IF;"
        )
        for fault, condition in faults.items()
    )


def guard(faults: Mapping[str, str]) -> str:
    """Stops a script. A policy must not hide the rows that are wrong, so one that would raises."""
    setting = "    PERFORM set_config('row_security', '{}', true);"
    return block("\n".join([setting.format("off"), raising(faults), setting.format("on")]))


def validation(faults: Mapping[str, str], declare: str = "", *, brief: bool = True) -> str:
    head = noted(
        "Raises an error unless migration.sql is in place as it was proven. It only reads."
    )
    # A policy must not hide the rows that are wrong.
    every_row = [] if brief else ["SET LOCAL row_security = off;"]
    return head + transaction(
        [*every_row, block(raising(faults), declare)], opening="BEGIN READ ONLY", brief=brief
    )


def has_column(table: str, name: str, condition: str = "true") -> str:
    return f"""EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = {literal(table)}::regclass
        AND attname = {literal(name)} AND {condition}
    )"""


def has_type(table: str, name: str, type_name: str, typmod: int) -> str:
    return has_column(
        table, name, f"atttypid = {literal(type_name)}::regtype AND atttypmod = {typmod}"
    )


def differ(first: str, second: str) -> str:
    """Null-safe, and as text, since not every type has equality and some ignore scale or case."""
    return f'({first})::text COLLATE "C" IS DISTINCT FROM ({second})::text COLLATE "C"'


def granting(grants: Iterable[Grant], relation: str) -> list[str]:
    def holder(grant: Grant) -> tuple[str, bool]:
        return quote(grant.role) if grant.role else "PUBLIC", grant.grantable

    def privilege(name: str, held: list[Grant]) -> str:
        columns = [quote(grant.column) for grant in held if grant.column]
        return name if len(columns) < len(held) else f"{name} ({', '.join(columns)})"

    statements = []
    for (role, grantable), group in groupby(sorted(grants, key=holder), key=holder):
        by_name = groupby(sorted(group, key=lambda g: g.privilege), key=lambda g: g.privilege)
        privileges = ", ".join(privilege(name, list(held)) for name, held in by_name)
        option = " WITH GRANT OPTION" if grantable else ""
        statements.append(f"GRANT {privileges} ON {relation} TO {role}{option};")
    return statements
