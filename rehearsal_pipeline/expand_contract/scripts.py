"""The pieces from which the scripts are made. No statement here ends in a semicolon."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from rehearsal_pipeline.model.records.evidence import Grant
from rehearsal_pipeline.model.safe_form import Step
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.running import observed
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.plan_script import block, comments
from rehearsal_pipeline.sql.names import literal, quote

# Above deadlock_timeout, so that an autovacuum in the way is cancelled before we give up.
LOCK_TIMEOUT = "2s"
BRIEF_TIMEOUT = "60s"  # for a statement that takes no longer on a larger table


def transaction(statements: Iterable[str], *, read_only: bool = False, brief: bool = True) -> str:
    """For a script that has no other. `brief`: nothing in it takes longer on a larger table."""
    lines = [
        "BEGIN READ ONLY;" if read_only else "BEGIN;",
        f"SET LOCAL lock_timeout = {literal(LOCK_TIMEOUT)};",
        f"SET LOCAL statement_timeout = {literal(BRIEF_TIMEOUT if brief else '0')};\n",
        *(f"{sql};" for sql in statements),
        "\nCOMMIT;\n",
    ]
    return "\n".join(lines)


def with_locks(session: Session, steps: Sequence[Step]) -> list[Step]:
    """Runs them, so that each takes first the locks that it is seen to need."""
    try:
        return observed(session, steps)
    except NoSafeForm:  # the rehearsal reports that it fails
        return list(steps)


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
    """`validate.sql`, which raises the first fault whose condition is true."""
    statements = [block(raising(faults), declare)]
    if not brief:  # it reads every row, and a policy must not hide those that are wrong
        statements.insert(0, "SET LOCAL row_security = off")
    head = "Raises an error unless migration.sql is in place as it was proven. It only reads."
    return comments(head) + transaction(statements, read_only=True, brief=brief)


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
    """Compares as text, since not every type has equality and some ignore scale or case."""
    return f'({first})::text COLLATE "C" IS DISTINCT FROM ({second})::text COLLATE "C"'


def granting(grants: Iterable[Grant], relation: str) -> list[str]:
    """One GRANT for each role, and another for what that role may grant to others."""

    def grantee(grant: Grant) -> tuple[str, bool]:
        return quote(grant.role) if grant.role else "PUBLIC", grant.grantable

    def privilege(name: str, given: list[Grant]) -> str:
        columns = [quote(grant.column) for grant in given if grant.column]
        return name if len(columns) < len(given) else f"{name} ({', '.join(columns)})"

    statements = []
    for (role, grantable), group in groupby(sorted(grants, key=grantee), key=grantee):
        by_name = groupby(sorted(group, key=lambda g: g.privilege), key=lambda g: g.privilege)
        privileges = ", ".join(privilege(name, list(given)) for name, given in by_name)
        option = " WITH GRANT OPTION" if grantable else ""
        statements.append(f"GRANT {privileges} ON {relation} TO {role}{option}")
    return statements
