"""A loaded sandbox with the column found in it: where every experiment starts."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

from rehearsal_pipeline.impact.delta.cascade import apply_with_drops, remove_unconvertible
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.conversion import Conversion
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta, schema_delta
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.reach.not_loaded import NotLoaded, assess
from rehearsal_pipeline.impact.static.bodies import statements_in
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.impact.trials.arguments import Probes
from rehearsal_pipeline.impact.trials.compare import Observer
from rehearsal_pipeline.impact.types.expressions.edge_values import EdgeValues
from rehearsal_pipeline.impact.types.judge import TypeChangeJudge
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.rows.populate import populate
from rehearsal_pipeline.rows.row_maker import RowMaker
from rehearsal_pipeline.rows.values import literals_by_name
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.loader import SKIP_TRIGGERS
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.names import quote

log = logging.getLogger(__name__)

MakeAnalysis = Callable[
    [Reach, Session, Session, SchemaDelta, TypeChangeJudge | None], CallAnalysis
]


@dataclass
class BeforeAndAfter:
    """An untouched copy of the database beside one that was changed."""

    analysis: CallAnalysis
    probes: Probes
    before: Observer
    after: Observer
    is_whole_migration: bool = False


class Experiment:
    """Tries the change once, and then makes the copies of the database that others compare."""

    def __init__(
        self,
        sandbox: Sandbox,
        target: Target,
        adjust_rows: Callable[[Session], None] | None = None,
        reach: Reach | None = None,
    ) -> None:
        """`adjust_rows` runs once the rows are generated, with triggers off.

        `reach` is given for a whole migration, which has been tried already.
        """
        self._adjust_rows = adjust_rows
        self.sandbox, self.schema, self.target = sandbox, sandbox.schema, target
        self.rows = sandbox.rows
        self.remarks: list[str] = []
        self.filled: set[int] = set()  # the tables whose rows are generated
        self._shared_copies: dict[tuple[str, ...], Observer] = {}
        self._hints: dict[str, list[str]] | None = None
        self.refusal: Failure | None = None
        self.has_unconvertible_rows = False
        self.script_with_drops = ""
        self.gone = reach.delta if reach else self._try_the_change()
        self.reach = reach or Reach(target, self.gone)

    def _try_the_change(self) -> SchemaDelta:
        with self.sandbox.original() as session:
            with session.scratch():
                self.refusal = session.run(self.target.statement).failure
            if self.refusal:
                self.has_unconvertible_rows = remove_unconvertible(session, self.target)
            with session.scratch():
                self.script_with_drops = apply_with_drops(session, self.target)
                return self.schema_delta(session)

    def schema_delta(self, session: Session) -> SchemaDelta:
        if self.target.only_renames:
            return SchemaDelta()
        return schema_delta(self.schema, read_schema(session), self.target.added_by_expand)

    @cached_property
    def not_loaded(self) -> NotLoaded:
        return assess(self.sandbox.omissions, self.reach)

    def relations_for(self, consumers: Iterable[Consumer]) -> list[Relation]:
        texts = [
            text
            for c in consumers
            for text in (c.definition, quote(c.name.split(".")[-1]), *map(quote, c.reads))
        ]
        return self.reach.tables_named_in([*texts, *self.target.also_reads])

    def generate_rows(self, consumers: tuple[Consumer, ...]) -> None:
        """Fill the empty tables that these consumers use. Every later copy has the rows."""
        if self._hints is not None:
            return
        texts = [consumer.definition for consumer in consumers]
        bodies = [self.schema.routines[oid].source for oid in sorted(self.reach.routines)]
        self._hints = literals_by_name(texts + bodies)
        with self.sandbox.original() as session:
            relations = self.relations_for(consumers)
            sampled = {(sample.schema_name, sample.table) for sample in self.rows.samples}
            self.filled = {
                table.oid
                for table in relations
                if table.is_table
                and (table.schema, table.name) not in sampled
                and not session.attempt(f"SELECT FROM {table.quoted} LIMIT 1").rows
            }
            if empty := populate(self.maker(session), relations, self.rows.samples):
                self.remarks.append(f"No row could be generated for {', '.join(empty)}.")
            if self._adjust_rows:
                session.begin()
                session.execute(SKIP_TRIGGERS.format("true"))
                self._adjust_rows(session)
                session.commit()
            self._lend_schemas(session)
            if self.target.conversion:  # the new rows may stand in its way too
                remove_unconvertible(session, self.target)
                with session.scratch():
                    self.script_with_drops = apply_with_drops(session, self.target)

    def _lend_schemas(self, session: Session) -> None:
        # A superuser may give a view to a role that could not create it. Our operator may not.
        views = (self.schema.relations[oid] for oid in self.reach.read)
        routines = (self.schema.routines[oid] for oid in self.gone.routines)
        for name in sorted({*(view.schema for view in views), *(r.schema for r in routines)}):
            session.run(f"GRANT CREATE ON SCHEMA {quote(name)} TO PUBLIC")

    def edge_values(self, session: Session, conversion: Conversion) -> EdgeValues:
        own_rows = bool(self.rows) and self.target.table.oid not in self.filled
        return EdgeValues(session, self.schema, conversion, own_rows=own_rows)

    def maker(self, session: Session) -> RowMaker:
        maker, target = RowMaker(session, self.schema, self._hints or {}), self.target
        if target.conversion and not target.conversion.other_columns:
            choose = self.edge_values(session, target.conversion).nth
            maker.chosen = {(table.oid, target.old): choose for table in target.family}
        if target.new != target.old and not target.only_renames:
            maker.filled = {(target.table.oid, target.new)}
        return maker

    @contextmanager
    def changed(self, *scripts: str, converted: bool = False) -> Iterator[Observer]:
        """A copy of the database on which scripts that have to work have run."""
        with self.sandbox.copy() as session:
            for text in scripts:
                if failure := run_script(session, text):
                    raise ScriptFailed(failure)
            observer = Observer(session, self.schema, has_few_rows=self.rows.are_few)
            if converted or self.script_with_drops in scripts:
                observer.conversion = self.target.conversion
            yield observer

    def shared_copy(self, *scripts: str) -> Observer:
        """Like `changed`, for those who commit nothing. They share it, and what was seen in it."""
        if scripts not in self._shared_copies:
            observer = self.sandbox.companions.enter_context(self.changed(*scripts))
            observer.session.settle()
            self._shared_copies[scripts] = observer
        return self._shared_copies[scripts]

    @cached_property
    def _twin(self) -> Observer:
        return self.sandbox.companions.enter_context(self.changed())

    def databases(
        self,
        after: Observer,
        delta: SchemaDelta | None = None,
        make_analysis: MakeAnalysis = CallAnalysis,
    ) -> BeforeAndAfter:
        """`delta`: what the second database lacks, if it has been through the change."""
        before = self.shared_copy()
        before.twin = lambda: self._twin
        delta = delta or SchemaDelta()
        type_judge = None
        if conversion := after.conversion:
            type_judge = TypeChangeJudge(
                self.target, self.edge_values(before.session, conversion), after.session, delta
            )
        analysis = make_analysis(self.reach, before.session, after.session, delta, type_judge)
        if type_judge:
            type_judge.overflow.statements_in = partial(statements_in, analysis)
        return BeforeAndAfter(analysis, Probes(analysis, self.maker(before.session)), before, after)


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
