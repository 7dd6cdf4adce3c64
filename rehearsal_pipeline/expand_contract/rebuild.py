"""Write a contract by carrying it out: drop what is in the way, and restore it from pg_dump.

pg_dump words each object with its options, owner, grants and comments, in an order that works.
So whatever a dump held before and lacks now is exactly what has to be made again.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.default_privileges import Defaults
from rehearsal_pipeline.expand_contract.definitions import created, definitions
from rehearsal_pipeline.impact.delta.dependents import Dependent, dependents
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.files.repairs import without_output
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.sqlstates import UNDEFINED_COLUMN
from rehearsal_pipeline.sql.tokens import opening, source_of, tokenize


class Rebuild:
    """Runs statements on a copy of the database, and keeps those that worked."""

    def __init__(self, experiment: Experiment, session: Session) -> None:
        self.experiment, self.session, self.target = experiment, session, experiment.target
        self.original = definitions(experiment, session)
        self.statements: list[str] = []
        self.last: list[str] = []  # once the functions have their new bodies
        self.afterwards: list[str] = []  # slow checks, which need not hold the table's lock
        self.dropped: list[Dependent] = []
        self._defaults = Defaults(session, experiment.schema.last_oid)
        self.withheld: list[str] = []  # definitions that a rollback cannot restore

    def run(self, *statements: str) -> None:
        for sql in statements:
            if failure := self.attempt(sql):
                why = failure.condition if failure.sqlstate[:2] in ("22", "23") else failure.message
                raise InvalidRequest(
                    "No contract can be written. PostgreSQL refuses "
                    f"`{' '.join(sql.split()[:8])}`: {why}."
                )

    def attempt(self, sql: str) -> Failure | None:
        failure = self.session.run(sql.removesuffix(";")).failure
        if failure is None:
            self.statements.append(sql.removesuffix(";") + ";")
        return failure

    def alter(self, *actions: str) -> None:
        self.run(*(self.target.altering(action) for action in actions))

    def drop_dependents(self, column: str, *, carried: bool = True) -> None:
        family = (table.oid for table in self.target.family)
        for found in dependents(self.session, family, column, carried=carried):
            self.run(*_dropping(found))
            self.dropped.append(found)

    def drop_again(self) -> None:
        """Whatever was dropped and has been made again."""
        for sql in (sql for found in self.dropped for sql in _dropping(found)):
            self.attempt(sql)

    def sequence_of(self, column: str) -> str | None:
        with self.session.scratch():
            self.session.execute("SET LOCAL search_path = pg_catalog")
            return self.session.value(
                "SELECT pg_get_serial_sequence($1, $2)", [self.target.table.quoted, column]
            )

    def sets_default(self, sql: str, column: str) -> bool:
        tokens = tokenize(sql)
        keys = [token.name or token.key for token in tokens[:12]]
        action = ["alter", "column", column, "set", "default"]
        is_ours = any(table.name in keys for table in self.target.family)
        return is_ours and any(keys[i : i + 5] == action for i in range(12))

    def count_as(self, sequence: str | None, type_name: str) -> None:
        """A serial's sequence keeps its own range when its column is widened."""
        if sequence and type_name in ("smallint", "integer", "bigint"):
            self.run(f"ALTER SEQUENCE {sequence} AS {type_name}")

    @contextmanager
    def elsewhere(self) -> Iterator["Rebuild"]:
        with self.experiment.sandbox.copy() as session:
            yield Rebuild(self.experiment, session)

    def missing(self, wanted: Iterable[str]) -> list[str]:
        present = set(definitions(self.experiment, self.session))
        return [
            sql
            for sql in wanted
            if sql not in present and " ADD COLUMN " not in sql.partition("\n")[0]
        ]

    def restore(self, wanted: Iterable[str]) -> None:
        """What cannot be made again stays away, and the impact shows who needed it."""
        waiting = self.missing(wanted)
        while waiting != (failed := [sql for sql in waiting if not self._make(sql)]):
            waiting = failed  # some need what came after them

    def _make(self, sql: str) -> bool:
        view = created(sql, "view")
        made = self._create_view(sql) if view else self._add_key(sql) or not self.attempt(sql)
        if made:
            self.run(*self._defaults.clearing())
        if made and view and opening(sql)[1] == "materialized":
            name = self.session.value("SELECT format('%I.%I', $1::text, $2::text)", view) or ""
            refresh = f"REFRESH MATERIALIZED VIEW {quote(*view)};"
            self.last.append(
                scripts.block(
                    f"    IF current_setting({_filled(name)}, true) IS DISTINCT FROM 'false' THEN\n"
                    f"        {refresh}\n    END IF;"
                )
            )
        return made

    def _create_view(self, sql: str | None) -> bool:
        while sql and (failure := self.attempt(sql)):
            sql = (
                without_output(sql, failure.position)
                if failure.sqlstate == UNDEFINED_COLUMN
                else None
            )
        return sql is not None

    def _add_key(self, sql: str) -> bool:
        """A foreign key is checked after the commit, when writes can go on meanwhile."""
        tokens = tokenize(sql)
        keys = [token.key for token in tokens]
        if "constraint" not in keys or keys[-2:] in (["not", "valid"], ["not", "enforced"]):
            return False
        at = keys.index("constraint")
        if keys[at - 1 : at + 3 : 3] != ["add", "foreign"] or self.attempt(f"{sql} NOT VALID"):
            return False
        self.afterwards.append(
            f"{source_of(sql, tokens[: at - 1])} VALIDATE CONSTRAINT {tokens[at + 1].text};"
        )
        return True

    def finish(self, functions: Iterable[str]) -> None:
        self.run(*(found.text for text in functions for found in script.split(text)), *self.last)
        for sql in self.afterwards:
            self.session.run(sql)

    def script(self) -> str:
        """What has been run since the last call, as one transaction."""
        settings = ["SET LOCAL check_function_bodies = off;"]
        text = scripts.transaction([*settings, *self.statements], brief=False)
        if self.afterwards:
            text += "\n-- These scan their tables, while reads and writes go on.\n"
            text += "".join(f"{sql}\n" for sql in self.afterwards)
        self.statements, self.last, self.afterwards = [], [], []
        return text


def _filled(view: str) -> str:
    """A setting that carries, past its DROP, whether a materialized view had been filled."""
    return literal(f"rehearsal.filled_{short(digest_of(view.encode()))}")


def _dropping(found: Dependent) -> list[str]:
    if found.kind != "materialized view":
        return [found.drop]
    noting = (
        f"    PERFORM set_config({_filled(found.identity)}, relispopulated::text, false)\n"
        f"    FROM pg_class WHERE oid = {literal(found.identity)}::regclass;"
    )
    return [scripts.block(noting), found.drop]
