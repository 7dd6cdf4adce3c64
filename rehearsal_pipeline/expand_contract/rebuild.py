"""Write a contract by carrying it out: drop what is in the way, and restore it from pg_dump.

pg_dump prints each object with its options, owner, grants and comments, in an order that works.
So whatever a dump had before and lacks now is exactly what has to be made again.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.default_privileges import Defaults
from rehearsal_pipeline.expand_contract.definitions import created, definitions
from rehearsal_pipeline.impact.delta.dependents import Dependent, dependents
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.safe_form import Step, transaction
from rehearsal_pipeline.rewrites.forms.constraint import validation
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.files.repairs import without_output
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.sqlstates import (
    CONSTRAINT_VIOLATION_CLASS,
    DATA_EXCEPTION_CLASS,
    UNDEFINED_COLUMN,
)
from rehearsal_pipeline.sql.tokens import opening, source_of, tokenize


class ContractImpossible(InvalidRequest):
    """PostgreSQL refuses a statement that the contract cannot do without."""


class Rebuild:
    """Runs statements on a copy of the database, and keeps those that worked."""

    def __init__(self, experiment: Experiment, session: Session) -> None:
        self.experiment = experiment
        self.session = session
        self.target = experiment.target
        self.original = definitions(experiment, session)
        self.first: list[Step] = []  # slow checks, which run before anything is locked
        self.statements: list[str] = []
        self.last: list[str] = []  # to run once the functions have their new bodies
        self.afterwards: list[Step] = []  # slow checks, which run after the commit
        self.dropped: list[Dependent] = []
        self._defaults = Defaults(session, experiment.schema.last_oid)
        self.withheld: list[str] = []  # definitions that a rollback cannot restore

    def run(self, *statements: str) -> None:
        for sql in statements:
            if failure := self.attempt(sql):
                may_quote_a_value = failure.sqlstate.startswith(
                    (DATA_EXCEPTION_CLASS, CONSTRAINT_VIOLATION_CLASS)
                )
                why = failure.condition if may_quote_a_value else failure.message
                raise ContractImpossible(
                    "No contract can be written. PostgreSQL refuses "
                    f"`{' '.join(sql.split()[:8])}`: {why}."
                )

    def attempt(self, sql: str) -> Failure | None:
        """Like `run`, for a statement that the script can do without."""
        sql = sql.removesuffix(";")
        failure = self.session.run(sql).failure
        if failure is None:
            self.statements.append(sql)
        return failure

    def require(self, faults: Mapping[str, str]) -> None:
        """Stop the script with each error under its condition, which may read every row."""
        self.run(scripts.guard(faults))
        purpose = "Stop if any row would lose its value. Reads and writes go on meanwhile."
        guard = transaction([self.statements.pop()], purpose)
        self.first.append(replace(guard, scans_first=True))

    def alter(self, *actions: str) -> None:
        self.run(*(self.target.altering(action) for action in actions))

    def drop_dependents(self, column: str, *, carried: bool = True) -> None:
        family = (table.oid for table in self.target.family)
        for dependent in dependents(self.session, family, column, carried=carried):
            self.run(*_statements_to_drop(dependent))
            self.dropped.append(dependent)

    def drop_again(self) -> None:
        """Drop whatever was dropped before and has been made again since."""
        for dependent in self.dropped:
            for sql in _statements_to_drop(dependent):
                self.attempt(sql)

    def sequence_of(self, column: str) -> str | None:
        with self.session.scratch():
            self.session.execute("SET LOCAL search_path = pg_catalog")
            return self.session.value(
                "SELECT pg_get_serial_sequence($1, $2)", [self.target.table.quoted, column]
            )

    def sets_default(self, sql: str, column: str) -> bool:
        """Whether a dumped statement gives this column of the table its default."""
        tokens = tokenize(sql)
        keys = [token.name or token.key for token in tokens[:12]]
        action = ["alter", "column", column, "set", "default"]
        is_ours = any(table.name in keys for table in self.target.family)
        return is_ours and any(keys[i : i + 5] == action for i in range(12))

    def count_as(self, sequence: str | None, type_name: str) -> None:
        """Give a serial's sequence the column's type. By itself it would keep its old range."""
        if sequence and type_name in ("smallint", "integer", "bigint"):
            self.run(f"ALTER SEQUENCE {sequence} AS {type_name}")

    @contextmanager
    def elsewhere(self) -> Iterator["Rebuild"]:
        """On another copy of the original database, whose statements reach no script."""
        with self.experiment.sandbox.copy() as session:
            yield Rebuild(self.experiment, session)

    def missing(self, wanted: Iterable[str]) -> list[str]:
        """Those of the dumped statements that a dump would lack now, apart from columns."""
        present = set(definitions(self.experiment, self.session))
        return [
            sql
            for sql in wanted
            if sql not in present and " ADD COLUMN " not in sql.partition("\n")[0]
        ]

    def restore(self, wanted: Iterable[str]) -> None:
        """Make what is missing. What cannot be made stays away, and shows in the impact."""
        waiting = self.missing(wanted)
        while waiting:
            failed = [sql for sql in waiting if not self._make(sql)]
            if failed == waiting:
                break
            waiting = failed  # some need what came after them

    def _make(self, sql: str) -> bool:
        view = created(sql, "view")
        if view:
            made = self._create_view(sql)
        elif self._add_key(sql):
            made = True
        else:
            made = self.attempt(sql) is None
        if made:
            self.run(*self._defaults.clearing())
        if made and view and opening(sql)[1] == "materialized":
            name = self.session.value("SELECT format('%I.%I', $1::text, $2::text)", view) or ""
            refresh = f"REFRESH MATERIALIZED VIEW {quote(*view)};"
            self.last.append(
                block(
                    f"    IF current_setting({_filled(name)}, true) IS DISTINCT FROM 'false' THEN\n"
                    f"        {refresh}\n    END IF;"
                )
            )
        return made

    def _create_view(self, sql: str) -> bool:
        """An output that only shows a column which is gone is left out of the view."""
        while failure := self.attempt(sql):
            if failure.sqlstate != UNDEFINED_COLUMN:
                return False
            shorter = without_output(sql, failure.position)
            if not shorter:
                return False
            sql = shorter
        return True

    def _add_key(self, sql: str) -> bool:
        """A foreign key is checked after the commit, when writes can go on meanwhile."""
        tokens = tokenize(sql)
        keys = [token.key for token in tokens]
        if "constraint" not in keys or keys[-2:] in (["not", "valid"], ["not", "enforced"]):
            return False
        at = keys.index("constraint")
        adds_foreign_key = keys[at - 1] == "add" and keys[at + 2 : at + 3] == ["foreign"]
        if not adds_foreign_key or self.attempt(f"{sql} NOT VALID"):
            return False
        table = source_of(sql, tokens[2 : at - 1])
        self.afterwards.append(validation(table, tokens[at + 1].name or ""))
        return True

    def finish(self, functions: Iterable[str]) -> None:
        """Run these definitions of functions, and then what was put off."""
        for definition in functions:
            self.run(*(statement.text for statement in script.split(definition)))
        self.run(*self.last)
        for step in self.afterwards:
            self.session.run(step.statements[0].sql)

    def take_steps(self) -> list[Step]:
        """What has been run since the last call: one transaction, between the slow checks."""
        statements = ["SET LOCAL check_function_bodies = off", *self.statements]
        change = transaction(statements, "Take the locks, and make the change all at once.")
        steps = [*self.first, change, *self.afterwards]
        self.first, self.statements, self.last, self.afterwards = [], [], [], []
        return steps


def _filled(view: str) -> str:
    """A setting that carries, past its DROP, whether a materialized view had been filled."""
    return literal(f"rehearsal.filled_{short(digest_of(view.encode()))}")


def _statements_to_drop(dependent: Dependent) -> list[str]:
    if dependent.kind != "materialized view":
        return [dependent.drop]
    noting = (
        f"    PERFORM set_config({_filled(dependent.identity)}, relispopulated::text, false)\n"
        f"    FROM pg_class WHERE oid = {literal(dependent.identity)}::regclass;"
    )
    return [block(noting), dependent.drop]
