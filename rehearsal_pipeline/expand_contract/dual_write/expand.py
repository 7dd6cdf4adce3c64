"""Dual-write: a second column in the table itself, for those who must keep the table's name."""

from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.expand_contract import access
from rehearsal_pipeline.expand_contract.dbt_model import DbtPackage
from rehearsal_pipeline.expand_contract.dual_write.both_names import (
    find_writes,
    under_a_writer,
    updates_agree,
)
from rehearsal_pipeline.expand_contract.dual_write.indexes import (
    ColumnCopies,
    find_twins,
)
from rehearsal_pipeline.expand_contract.dual_write.migration import DualWriteScripts
from rehearsal_pipeline.expand_contract.dual_write.order import new_order
from rehearsal_pipeline.expand_contract.dual_write.triggers import ColumnPair
from rehearsal_pipeline.expand_contract.interface import ExpandStep, ExpectedValue
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment, ScriptFailed
from rehearsal_pipeline.impact.reach.consumers import lists_objects
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.message import Message, first_few, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Advice
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.model.records.results import Check
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.patching.replay import disturbed, widened
from rehearsal_pipeline.rows.row_maker import NewRow
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.names import quote, spell
from rehearsal_pipeline.sql.tokens import identifiers


class DualWriteImpossible(InvalidRequest):
    def __init__(self, why: str) -> None:
        super().__init__(f"Dual-write is not possible here: {why}. Use the view.")


def require_simple(target: Target) -> None:
    """Refuse a table on which the two columns could not be kept equal, or the old be dropped."""
    table = target.table
    if len(target.family) > 1 or table.parents or table.kind == "p":
        raise DualWriteImpossible(f"{table.qualified} takes part in partitioning or inheritance")
    for column in table.attributes:
        is_involved = column is target.column or target.old in identifiers(column.default or "")
        if column.generated and is_involved:
            raise DualWriteImpossible(
                f"{column.name} is a generated column, which a trigger cannot keep"
            )


class DualWrite(ExpandStep):
    def __init__(
        self,
        experiment: Experiment,
        evidence: Evidence,
        pair: ColumnPair,
        objections: tuple[Objection, ...] = (),
    ) -> None:
        self.experiment = experiment
        self.evidence = evidence
        self.pair = pair
        self.objections = objections
        self.target = experiment.target
        self.table = self.target.table.quoted
        self.old, self.new = self.target.old, pair.new

    @cached_property
    def twins(self) -> ColumnCopies:
        return find_twins(self.experiment, self.new, self.pair.back)

    def plan(self, sandbox: Sandbox) -> Plan:
        table = self.evidence.table
        is_rename = self.pair.conversion is None
        written = DualWriteScripts(self.evidence, self.pair, self.twins)
        migration, rollback = written.migration_and_rollback(sandbox)
        types = {column.name: column.type for column in table.columns} | {self.new: self.pair.type}
        equal_columns = {self.new: self.old} if is_rename else {}
        return Plan(
            kind="column",
            migration=migration,
            validation=written.validation(),
            rollback=rollback,
            dbt_files=DbtPackage(self.evidence, table.name).files(
                types, written.summary, equal_columns
            ),
            limits=tuple(self._limits()),
            steps=(
                message("deploy_second_column", new=self.new),
                message("move_to_second_column", new=self.new, with_patch=is_rename),
                message("contract_drops_first_column", old=self.old, new=self.new),
            ),
            objections=(*self.objections, *self._objections()),
            advice=tuple(self._advice()),
        )

    def patching(self, script: str) -> PatchMethod | None:
        if self.pair.conversion:
            return None
        return PatchMethod("name", "table", (script,), (self.experiment.script_with_drops,))

    def insert(self, row: NewRow) -> tuple[str, str]:
        as_before = row.insert()
        if self.old not in row.cells:
            return as_before, as_before
        value = row.cells[self.old]
        if conversion := self.pair.conversion:
            with self.experiment.sandbox.original() as session:
                [converted] = conversion.images(session, [value])
            if isinstance(converted, Failure) or conversion.other_columns:
                return as_before, as_before
            value = converted
        return as_before, row.without([self.old]).with_value(self.new, value).insert()

    def readings(self) -> list[ExpectedValue]:
        return [ExpectedValue(self.new, self.table, quote(self.new), self.pair.forward())]

    def widened(self, session: Session, roles: list[str]) -> Iterator[Message]:
        return access.unequal(session, self.table, self.old, self.new, roles)

    def tried(self, plan: Plan) -> Plan:
        try:
            with self.experiment.changed(plan.migration) as after:
                databases = self.experiment.databases(after)
                differences = {
                    consumer.id: how
                    for consumer, how in disturbed(self.experiment, databases, self.evidence)
                    if not lists_objects(consumer.definition)
                }
                wider = list(widened(self.experiment, databases, self.evidence))
        except ScriptFailed:  # which the rehearsal reports
            return plan
        wider = [consumer for consumer in wider if consumer.id not in differences]
        by_position = tuple(consumer.id for consumer in wider if consumer.reads_by_position)
        widens = tuple(consumer.id for consumer in wider if not consumer.reads_by_position)
        reason = message("advice_widens", consumers=first_few(widens), total=len(widens))
        advice = Advice(rule="gains_columns", reason=reason)
        return plan.model_copy(
            update={
                "objections": (*plan.objections, *self._seen_by(differences, by_position)),
                "widens": widens,
                "advice": (*plan.advice, advice) if widens else plan.advice,
            }
        )

    def _seen_by(
        self, differences: dict[str, Message], by_position: tuple[str, ...]
    ) -> Iterator[Objection]:
        if faults := tuple(
            message("differs_by_second_column", consumer=consumer, how=how)
            for consumer, how in differences.items()
        ):
            text = message("second_column_is_seen", new=self.new, faults=faults)
            yield Objection(rule="sees_second_column", verdict="blocked", text=text)
        if by_position:
            text = message("second_column_by_position", new=self.new, consumers=by_position)
            yield Objection(rule="reads_by_position", verdict="review_required", text=text)

    def checks(self, databases: BeforeAndAfter, script: str) -> list[Check]:
        writes = find_writes(databases, self.pair)
        return [updates_agree(databases, writes), under_a_writer(self.experiment, writes, script)]

    def _objections(self) -> Iterator[Objection]:
        for consumer in self.evidence.consumers:
            if consumer.kind == "publication":
                text = message("publication_sends_column", publication=consumer.name, new=self.new)
                yield Objection(
                    rule="subscribers_need_column", verdict="review_required", text=text
                )
        if unvalidated := self._in_the_backfills_way():
            text = message("backfill_meets_unvalidated", constraints=unvalidated)
            yield Objection(rule="backfill_may_fail", verdict="review_required", text=text)

    def _advice(self) -> Iterator[Advice]:
        conversion, number = self.pair.conversion, self.target.column.number
        keys = (key for key in self.target.table.constraints if key.kind in ("u", "f"))
        if conversion and conversion.is_cast and any(number in key.columns for key in keys):
            reason = message("swap_suits_a_key", old=self.old, new=self.new)
            yield Advice(rule="use_swap", reason=reason)

    def _in_the_backfills_way(self) -> tuple[str | Message, ...]:
        """An UPDATE has to pass every check of the table, also on columns that it leaves alone."""
        table, conversion = self.target.table, self.pair.conversion
        checks = [c for c in table.constraints if c.kind == "c"]
        columns = [a for a in table.attributes if a.has_old_nulls]
        if conversion is None or conversion.is_cast:  # then a NULL needs no filling
            never_null = f"CHECK (({spell(self.old)} IS NOT NULL))"
            checks = [c for c in checks if not c.definition.startswith(never_null)]
            columns = [a for a in columns if a.name != self.old]
        names = [c.name for c in checks if c.definition.endswith("NOT VALID")]
        return (*names, *(message("not_null_on", column=a.name) for a in columns))

    def _limits(self) -> Iterator[Message]:
        old, new = self.old, self.new
        column = self.target.column
        yield message("star_gains_second_column")
        yield message("prepared_star_fails_once")
        yield from new_order(self.pair)
        yield message("second_column_wins", old=old, new=new)
        yield message("backfill_grows_table")
        if (column.default or column.identity) and not self.pair.default:
            yield message("second_column_lacks_default", old=old, new=new)
        if self.pair.conversion:
            yield message("second_column_refuses_values", new=new, old_type=column.type)
        if self.evidence.table.row_security:
            yield message("backfill_needs_bypassrls")
        if self.twins.indexes:
            yield message("twin_indexes_in_default_tablespace")
        if self.twins.triggers:
            yield message("twin_triggers_both_fire", old=old, new=new)
        if any(sql.startswith("CREATE UNIQUE") for sql in self.twins.indexes.values()):
            yield message("twin_unique_indexes_race")
        if self.twins.left:
            yield message("left_on_first_column", old=old, names=tuple(self.twins.left))
