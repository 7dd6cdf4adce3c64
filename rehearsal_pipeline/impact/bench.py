"""A loaded sandbox with the column found in it: where every experiment starts."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property

from rehearsal_pipeline.impact.analysis import Analysis
from rehearsal_pipeline.impact.losses import Losses, assess
from rehearsal_pipeline.impact.observation import Observer
from rehearsal_pipeline.impact.populate import populate
from rehearsal_pipeline.impact.probes import Probes
from rehearsal_pipeline.impact.reach import Reach
from rehearsal_pipeline.impact.rows import RowMaker
from rehearsal_pipeline.impact.target import find_target
from rehearsal_pipeline.impact.values import literals_by_name
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidRequest
from rehearsal_pipeline.model.evidence import Consumer
from rehearsal_pipeline.model.request import Request
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.names import quote

log = logging.getLogger(__name__)


@dataclass
class Experiment:
    """An untouched copy of the database beside one that was changed."""

    analysis: Analysis
    probes: Probes
    before: Observer
    after: Observer


class Bench:
    def __init__(self, sandbox: Sandbox, request: Request) -> None:
        self.sandbox, self.schema = sandbox, sandbox.schema
        self.rows = sandbox.rows
        self.remarks: list[str] = []
        self._hints: dict[str, list[str]] | None = None
        with sandbox.original() as session:
            try:
                self.target = find_target(request, self.schema, session)
            except InvalidRequest as error:
                raise InvalidRequest(f"{error}{self._first_omission(request)}") from error
            table, old, new = self.target.table, self.target.old, self.target.new
            with session.scratch():
                rename = f"ALTER TABLE {table.quoted} RENAME {quote(old)} TO {quote(new)}"
                if failure := session.run(rename).failure:
                    raise InvalidRequest(f"PostgreSQL refuses this rename: {failure.message}.")
        self.reach = Reach(self.target)

    def _first_omission(self, request: Request) -> str:
        for omission in self.sandbox.omissions:
            if omission.kind == "skipped" and request.table.lower() in omission.sql.lower():
                return f" The statement at {omission.where} did not load ({omission.reason})."
        return ""

    @cached_property
    def losses(self) -> Losses:
        return assess(self.sandbox.omissions, self.reach)

    def relations_for(self, consumers: Iterable[Consumer]) -> list[Relation]:
        texts = [text for c in consumers for text in (c.definition, quote(c.name.split(".")[-1]))]
        return self.reach.tables_named_in(texts)

    def stock(self, consumers: tuple[Consumer, ...]) -> None:
        """Fill the empty tables that these consumers use. Every later copy has the rows."""
        if self._hints is not None:
            return
        texts = [consumer.definition for consumer in consumers]
        bodies = [self.schema.routines[oid].source for oid in sorted(self.reach.routines)]
        self._hints = literals_by_name(texts + bodies)
        with self.sandbox.original() as session:
            maker = RowMaker(session, self.schema, self._hints)
            if empty := populate(maker, self.relations_for(consumers), self.rows.samples):
                self.remarks.append(f"No row could be generated for {', '.join(empty)}.")
            self._lend_schema(session)

    def _lend_schema(self, session: Session) -> None:
        # A superuser may give a view to a role that could not create it. Our operator may not.
        table = self.target.table
        session.run(f"GRANT CREATE ON SCHEMA {quote(table.schema)} TO {quote(table.owner)}")

    def maker(self, session: Session) -> RowMaker:
        return RowMaker(session, self.schema, self._hints or {})

    @contextmanager
    def changed(self, *scripts: str) -> Iterator[Observer]:
        """A copy of the database on which scripts that have to work have run."""
        with self.sandbox.copy() as session:
            for text in scripts:
                if failure := run_script(session, text):
                    raise ScriptFailed(failure)
            yield Observer(session, self.schema)

    @contextmanager
    def experiment(self, after: Observer) -> Iterator[Experiment]:
        with self.changed() as before, ExitStack() as stack:
            before.twin = cache(lambda: stack.enter_context(self.changed()))
            analysis = Analysis(self.reach, before.session, after.session)
            yield Experiment(analysis, Probes(analysis, self.maker(before.session)), before, after)


class ScriptFailed(EnvironmentFailure):
    def __init__(self, failure: Failure) -> None:
        super().__init__(f"A script did not run in the sandbox ({failure.condition}).")
        self.failure = failure


def run_script(session: Session, text: str) -> Failure | None:
    """As `psql -v ON_ERROR_STOP=1` would, except that psql's own commands are errors."""
    for statement in script.split(text):
        if failure := session.run(statement.text, copy_data=statement.copy_data).failure:
            session.run("ROLLBACK")
            return failure
    session.run("ROLLBACK")  # a transaction left open is lost when psql exits
    return None


@contextmanager
def naming(consumer: Consumer) -> Iterator[None]:
    """Say which consumer was running when the environment failed."""
    try:
        yield
    except EnvironmentFailure as error:
        raise EnvironmentFailure(f"While running {consumer.id}: {error}") from error
