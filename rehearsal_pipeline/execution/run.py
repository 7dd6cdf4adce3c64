"""Run a migration's statements, and tell PostgreSQL's refusals from the sandbox's own."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rehearsal_pipeline.execution.steps import Step, steps_of
from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.sandbox.loader import MISSING_ROLE
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import sqlstates
from rehearsal_pipeline.sql.files.blocks import REACHED
from rehearsal_pipeline.sql.files.migration_file import roles_in
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.tokens import identifiers, opening, words

Runner = Callable[[Step], Failure | None]

_UNDEFINED = (
    sqlstates.UNDEFINED_TABLE,
    sqlstates.UNDEFINED_COLUMN,
    sqlstates.UNDEFINED_OBJECT,
    sqlstates.UNDEFINED_FUNCTION,
    sqlstates.INVALID_SCHEMA_NAME,
)
# Their messages have nothing but names in them.
_NAMES_ONLY = (
    *_UNDEFINED,
    sqlstates.DUPLICATE_COLUMN,
    sqlstates.DUPLICATE_TABLE,
    sqlstates.DUPLICATE_OBJECT,
    sqlstates.DUPLICATE_FUNCTION,
    sqlstates.DATATYPE_MISMATCH,
    sqlstates.DEPENDENT_OBJECTS_STILL_EXIST,
    sqlstates.FEATURE_NOT_SUPPORTED,
    sqlstates.ACTIVE_SQL_TRANSACTION,
    sqlstates.UNSAFE_NEW_ENUM_VALUE_USAGE,
    sqlstates.INVALID_TABLE_DEFINITION,
)
_NOT_IN_A_DUMP = re.compile(r"(role|tablespace|collation|language|server|access method) ")
_TIMEOUTS = {"statement_timeout", "transaction_timeout", "idle_in_transaction_session_timeout"}
_CLOSED_TO = """SELECT nspname, rolname FROM pg_catalog.pg_namespace n, pg_catalog.pg_roles
    WHERE rolname = $1 AND pg_catalog.pg_has_role(nspowner, 'USAGE') AND nspname !~ '^pg_'
      AND NOT pg_catalog.has_schema_privilege(rolname, n.oid, 'CREATE')"""


@dataclass(frozen=True)
class FailedStep:
    step: Step
    failure: Failure

    @property
    def error(self) -> str:
        """PostgreSQL's message where it has only names in it. Other messages may quote a value."""
        failure = self.failure
        is_quotable = failure.sqlstate in _NAMES_ONLY and not (failure.nested or failure.raised)
        defines = self.step.verb in ("alter", "create", "drop", "comment", "reindex", "vacuum")
        return failure.message if is_quotable and defines else failure.condition

    @property
    def is_of_rows(self) -> bool:
        return self.failure.sqlstate.startswith(sqlstates.OF_ROWS)


def run_step(session: Session, step: Step) -> Failure | None:
    assert step.sql is not None
    lent = _lend_schemas(session, step)
    failure = session.run(step.sql, copy_data=step.part.copy_data).failure
    for schema, role in lent if not (failure and session.in_transaction) else ():
        session.run(f"REVOKE CREATE ON SCHEMA {quote(schema)} FROM {quote(role)}")
    if step.part.role == "setting" and not failure:  # no clock may decide a finding
        for timeout in _TIMEOUTS & identifiers(step.sql):
            session.execute(f"RESET {timeout}")
    return failure


def _lend_schemas(session: Session, step: Step) -> list[tuple[str, str]]:
    """A superuser may give an object to a role that could not create it. Our operator may not."""
    if step.verb not in ("alter", "do") or "owner" not in words(step.part.sql):
        return []
    if opening(step.part.sql)[1] == "schema":  # taking the loan back would take the owner's own
        return []
    rows = (row for role in roles_in(step.part.sql) for row in session.execute(_CLOSED_TO, [role]))
    lent = [(schema or "", role or "") for schema, role in rows]
    for schema, role in lent:
        session.execute(f"GRANT CREATE ON SCHEMA {quote(schema)} TO {quote(role)}")
    return lent


def run_steps(
    session: Session,
    steps: Iterable[Step],
    run: Runner | None = None,
    at_commit: Callable[[Step], None] = lambda _: None,
) -> FailedStep | None:
    """It stops at the first failure. A transaction that is left open is committed."""
    last = None
    for step in (step for step in steps if step.sql is not None):
        last = step
        with session.listening() as messages:
            failure = run(step) if run else run_step(session, step)
        marks = (text.removeprefix(REACHED) for text, _ in messages if text.startswith(REACHED))
        step.reached.update(int(mark) for mark in marks if mark.isdecimal())
        if failure:
            session.run("ROLLBACK")
            return FailedStep(step, failure)
        if not session.in_transaction:
            at_commit(step)
    if last and session.in_transaction and (failure := session.run("COMMIT").failure):
        return FailedStep(last, failure)
    return None


def run_migration(sandbox: Sandbox, session: Session, script: Script) -> FailedStep | None:
    """Run a team's script on the session's database, leaving the session's settings alone."""
    steps = steps_of(script)
    add_named_roles(sandbox, steps)
    with sandbox.beside(session) as own:
        return run_steps(own, steps)


def add_named_roles(sandbox: Sandbox, steps: Iterable[Step]) -> list[str]:
    """A dump has only the roles that it mentions, so those that a script names may be missing."""
    added, admin = [], sandbox.server.admin()
    for name in (name for step in steps for name in _roles_named(step)):
        failure = admin.run("SELECT pg_catalog.pg_has_role($1, 'USAGE')", [name]).failure
        if failure and MISSING_ROLE.fullmatch(failure.message):
            sandbox.add_role(Role(name=name, superuser=name == "postgres"))
            added.append(name)
    return added


def _roles_named(step: Step) -> list[str]:
    return roles_in(step.sql) if step.sql and opening(step.sql)[0] != "insert" else []


def may_be_the_sandbox(failed: FailedStep, sandbox: Sandbox) -> bool:
    """Whether it fails for want of something that production may have, other than rows."""
    failure = failed.failure
    if failure.sqlstate == sqlstates.INSUFFICIENT_PRIVILEGE or _NOT_IN_A_DUMP.match(
        failure.message
    ):
        return not failure.raised
    if failure.sqlstate not in _UNDEFINED:
        return False
    named = re.findall(r'"([^"]+)"|([\w$]+)\(', failure.message)
    names = {(quoted or called).split(".")[-1] for quoted, called in named}
    return any(
        (lost.where == "extension" and failure.sqlstate != sqlstates.UNDEFINED_COLUMN)
        or lost.kind == "include"
        or (lost.kind != "rows" and names & words(lost.sql))
        for lost in sandbox.omissions
    )
