"""Change a column's type: offer the converted values, in a view or a second column, and later
convert the column itself."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rehearsal_pipeline.expand_contract.contracts.retype import RetypeContract
from rehearsal_pipeline.expand_contract.counting import counting_script
from rehearsal_pipeline.expand_contract.dbt_model import Cast
from rehearsal_pipeline.expand_contract.dual_write.contract import DualWriteContract
from rehearsal_pipeline.expand_contract.dual_write.expand import DualWrite, require_simple
from rehearsal_pipeline.expand_contract.dual_write.triggers import ColumnPair
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.expand_contract.reverse import require_round_trip
from rehearsal_pipeline.expand_contract.view import CompatView, ViewColumn, columns_of
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.conversion import Conversion, find_conversion, find_reverse
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.impact.types.expressions.edge_values import EdgeValues
from rehearsal_pipeline.impact.types.narrow_keys import left_narrow
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Gap
from rehearsal_pipeline.model.records.impact import Advice
from rehearsal_pipeline.model.records.plan import Objection
from rehearsal_pipeline.model.records.request import ChangeTypeRequest, ContractRequest, Request
from rehearsal_pipeline.model.snapshot import ValueCounts
from rehearsal_pipeline.operations.base import Counter, Operation, ValueFacts
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.expressions import bare
from rehearsal_pipeline.sql.names import fitted, quote, truncate


class ChangeType(Operation):
    name = "change_type"
    sql_action = "AT_AlterColumnType"
    request: ChangeTypeRequest

    @classmethod
    def undo_action(cls, request: Request) -> str:
        assert isinstance(request, ChangeTypeRequest)
        column, was = quote(request.column), request.was
        return f"ALTER COLUMN {column} TYPE {was} USING {column}::text::{was}"

    @cached_property
    def conversion(self) -> Conversion:
        column, request = self.column, self.request
        with self.sandbox.original() as session:
            return find_conversion(
                session,
                column.schema,
                column.table,
                column.old,
                request.to,
                request.using,
            )

    @cached_property
    def is_harmless(self) -> bool:
        """Whether the new type can store every value of the old."""
        with self.sandbox.original() as session:
            return self._edge_values(session).is_harmless

    @cached_property
    def depends_on_zone(self) -> bool:
        with self.sandbox.original() as session:
            some = [old for old, _ in self._edge_values(session).pairs() if old][-4:]
            return self.conversion.depends_on_time_zone(session, some)

    def _edge_values(self, session: Session) -> EdgeValues:
        return EdgeValues(session, self.column.schema, self.conversion, own_rows=False)

    def target(self) -> Target:
        conversion = self.conversion
        if self.request.detected and conversion.type == conversion.column.type:
            raise InvalidRequest(
                f"The type that {self.column.old} had could not be put back in the sandbox, so "
                "the change cannot be judged."
            )
        if self.request.strategy == "dual_write":
            require_simple(self.column)
            self.column.require_free(self._column_pair(self.request).new)
        elif self.request.new_column:
            raise InvalidRequest("`new_column` goes with `strategy: dual_write`.")
        # As it was asked for: where PostgreSQL wants USING and got none, it refuses this.
        asked = conversion if self.request.using else replace(conversion, is_implied=True)
        return replace(
            self.column, statement=self.column.altering(asked.clause), conversion=conversion
        )

    @property
    def new_name(self) -> str:
        if self.request.strategy == "view":
            return self.column.old
        if self.request.new_column:
            return truncate(self.request.new_column)
        type_name = self.column.schema.types[self.conversion.type_oid].name
        suffix = re.sub(r"\W+", "_", type_name).strip("_")
        return fitted(f"{self.column.old}_{suffix}")

    @property
    def own_consumers(self) -> list[Consumer]:
        name = f"{self.column.table.qualified}.{self.column.old}"
        return [Consumer(id=f"column:{name}", kind="column", origin="database", name=name)]

    def examine(self, experiment: Experiment, count: Counter | None) -> ValueFacts:
        if self.is_harmless or self.request.detected:
            return ValueFacts("harmless" if self.is_harmless else "unchecked")
        with self.sandbox.original() as session:
            script = counting_script(session, self.column.schema, self.conversion)
        counted = count(script) if count else None
        # Rows in a file need not be all the rows, so they can show a fault but never rule one out.
        with self.sandbox.original() as session, session.scratch():
            session.execute(script)
            seen = [ValueCounts.of(session.value(ValueCounts.READ) or "")]
        if counted:
            seen.append(counted)
        if experiment.has_unconvertible_rows or any(counts.failing for counts in seen):
            return ValueFacts("failing", counted)
        if any(counts.lossy for counts in seen):
            return ValueFacts("lossy", counted)
        if counted and counted.values:
            return ValueFacts("clean", counted)
        if counted:
            why = "empty"
        elif count:
            why = "unreadable"
        else:
            why = "not_asked"
        text = message(
            "values_may_not_fit", column=self.column.old, new_type=self.conversion.type, why=why
        )
        gap = Gap(severity="missing", code="values_unchecked", text=text)
        return ValueFacts("unchecked", counted, (gap,))

    def expand_step(self, evidence: Evidence) -> ExpandStep:
        conversion, old = self.conversion, evidence.column
        if self.request.strategy == "dual_write":
            return DualWrite(
                self.experiment,
                evidence,
                self._column_pair(self.request),
                tuple(self._objections()),
            )
        converted = ViewColumn(
            old,
            conversion.type,
            conversion.of() + conversion.collate,
            frozenset(conversion.other_columns),
        )
        table = evidence.table.qualified
        return CompatView(
            evidence,
            columns_of(evidence) | {old: converted},
            comment=f"Offers {table} with {old} as {conversion.type}.",
            purpose=message("offers_converted", table=table, column=old, new_type=conversion.type),
            steps=(message("fit_both_types"), message("contract_converts_column", column=old)),
            limits=(
                message("converted_column_is_read_only", column=old),
                message("prepared_column_fails_once", column=old),
            ),
            objections=tuple(self._objections()),
            patches=self._patching(late=(self.experiment.script_with_drops,)),
            cast=Cast(old, bare(self.request.to), self.request.using and bare(self.request.using)),
        )

    def advice(self, session: Session, column: str) -> tuple[Advice, ...]:
        return tuple(left_narrow(session, self.column.schema, self.conversion, column))

    def contract_step(self, contract: ContractRequest) -> ContractStep:
        if self.request.strategy == "dual_write":
            return DualWriteContract(self._column_pair(contract))
        assert contract.completes
        target = replace(self.target(), added_by_expand=frozenset({contract.completes.view_name}))
        zone = self.sandbox.snapshot.locale.time_zone if self.depends_on_zone else None
        return RetypeContract(
            target, self._reverse(contract), self._patching(), zone, lossless=self.is_harmless
        )

    def _patching(self, late: tuple[str, ...] = ()) -> PatchMethod | None:
        if not self.conversion.is_cast:
            return None
        return PatchMethod("cast", "table" if late else None, late=late)

    def _objections(self) -> Iterator[Objection]:
        column = self.column.old
        is_dual_write = self.request.strategy == "dual_write"
        if self.depends_on_zone:
            yield Objection(
                rule="time_zone",
                verdict="blocked" if is_dual_write else "review_required",
                text=message("conversion_depends_on_zone", column=column),
            )
        if is_dual_write and not self.is_harmless:
            text = message("writes_must_fit_type", column=column, new_type=self.conversion.type)
            yield Objection(rule="writes_may_fail", verdict="review_required", text=text)

    def _column_pair(self, request: ChangeTypeRequest | ContractRequest) -> ColumnPair:
        return ColumnPair(self.column, self.new_name, self.conversion, self._reverse(request))

    def _reverse(self, request: ChangeTypeRequest | ContractRequest) -> Conversion:
        """The conversion back to the old type. A contract may give another than its expand step."""
        conversion = self.conversion
        expression = request.reverse or self.request.reverse
        can_be_tried = not (conversion.other_columns or self.depends_on_zone)
        with self.sandbox.original() as session:
            reverse = find_reverse(session, self.column.schema, conversion, expression)
            if can_be_tried:
                values = [new for _, new in self._edge_values(session).pairs()]
                require_round_trip(session, conversion, reverse, values)
        return reverse
