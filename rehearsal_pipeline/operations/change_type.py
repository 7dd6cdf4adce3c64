"""Change a column's type: offer the converted values, in a view or a second column, and later
convert the column itself."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.counting import counting
from rehearsal_pipeline.expand_contract.definitions import created
from rehearsal_pipeline.expand_contract.dual_write.contract import Handover
from rehearsal_pipeline.expand_contract.dual_write.indexes import fitted
from rehearsal_pipeline.expand_contract.dual_write.plan import DualWrite, require_simple
from rehearsal_pipeline.expand_contract.dual_write.triggers import Sync
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.expand_contract.view import CompatView, ViewColumn, columns_of
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.conversion import Conversion, find_conversion, find_reverse
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.impact.types.expressions.edge_values import EdgeValues
from rehearsal_pipeline.impact.types.narrow_keys import left_narrow
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Gap
from rehearsal_pipeline.model.records.impact import Advice
from rehearsal_pipeline.model.records.plan import Objection
from rehearsal_pipeline.model.records.request import ChangeTypeRequest, ContractRequest, Request
from rehearsal_pipeline.model.snapshot import ValueCounts
from rehearsal_pipeline.operations.base import Counter, Operation, ValueFacts
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.sandbox.schema import Attribute, Relation
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import literal, quote, truncate
from rehearsal_pipeline.sql.tokens import scan

_DEFAULT = """SELECT pg_get_expr(adbin, adrelid)
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = $1::regclass AND attname = $2"""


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
        with self.sandbox.original() as session:
            return self._specimens(session).is_harmless

    @cached_property
    def depends_on_zone(self) -> bool:
        with self.sandbox.original() as session:
            some = [old for old, _ in self._specimens(session).pairs() if old][-4:]
            return self.conversion.depends_on_time_zone(session, some)

    def _specimens(self, session: Session) -> EdgeValues:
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
            self.column.require_free(self._sync(self.request).new)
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
        kind = re.sub(r"\W+", "_", self.column.schema.types[self.conversion.type_oid].name).strip(
            "_"
        )
        return truncate(self.request.new_column or fitted(f"{self.column.old}_{kind}"))

    @property
    def own_consumers(self) -> list[Consumer]:
        name = f"{self.column.table.qualified}.{self.column.old}"
        return [Consumer(id=f"column:{name}", kind="column", origin="database", name=name)]

    def examine(self, experiment: Experiment, count: Counter | None) -> ValueFacts:
        if self.is_harmless or self.request.detected:
            return ValueFacts("harmless" if self.is_harmless else "unchecked")
        script = self._counting()
        counted = count(script) if count else None
        # Rows in a file need not be all the rows, so they can convict but never acquit.
        with self.sandbox.original() as session, session.scratch():
            session.execute(script)
            seen = [ValueCounts.of(session.value(ValueCounts.READ) or ""), *filter(None, [counted])]
        if experiment.has_unconvertible_rows or any(found.failing for found in seen):
            return ValueFacts("failing", counted)
        if any(found.lossy for found in seen):
            return ValueFacts("lossy", counted)
        if counted and counted.values:
            return ValueFacts("clean", counted)
        why = "the source's column is empty or all NULL, which shows nothing"
        if not counted:
            why = (
                "the source's values could not be read"
                if count
                else "the source's values were not counted. Name the table in `count_values_in`"
            )
        text = f"{self.conversion.type} may not hold every value of {self.column.old}, and {why}."
        return ValueFacts(
            "unchecked", counted, (Gap(severity="missing", code="values_unchecked", text=text),)
        )

    def _counting(self) -> str:
        conversion, types = self.conversion, self.column.schema.types
        source = conversion.column.type if conversion.is_cast else conversion.result_type
        with self.sandbox.original() as session:
            reply = session.describe(f"SELECT NULL::{conversion.type}::{source}")
        numeric = not reply.failure and types[reply.types[0]].category == "N"
        return counting(conversion, numeric=numeric, reversible=not reply.failure)

    def expand_step(self, evidence: Evidence) -> ExpandStep:
        conversion, old = self.conversion, evidence.column
        if self.request.strategy == "dual_write":
            return DualWrite(
                self.experiment, evidence, self._sync(self.request), tuple(self._objections())
            )
        converted = ViewColumn(
            old,
            conversion.type,
            conversion.of() + conversion.collate,
            frozenset(conversion.other_columns),
        )
        return CompatView(
            evidence,
            columns_of(evidence) | {old: converted},
            note=f"Offers {evidence.table.qualified} with {old} as {conversion.type}.",
            steps=(
                "Make each affected consumer fit both types: merge consumers.patch, which casts "
                "the column back, or move the consumer to the view and the new type.",
                f"Then file a contract, which converts {old} and rebuilds the views on it.",
            ),
            limits=(
                f"{old} is computed in the view, so it cannot be written there until the contract.",
                "Once the type changes, a session that has prepared a statement "
                f"which returns {old} "
                'fails once with "cached plan must not change result type".',
            ),
            objections=tuple(self._objections()),
            patches=self._patching(late=(self.experiment.script_with_drops,)),
        )

    def advice(self, session: Session, column: str) -> tuple[Advice, ...]:
        return tuple(left_narrow(session, self.column.schema, self.conversion, column))

    def contract_step(self, contract: ContractRequest) -> ContractStep:
        if self.request.strategy == "dual_write":
            return Handover(self._sync(contract))
        assert contract.completes
        target = replace(self.target(), added_by_expand=frozenset({contract.completes.view_name}))
        zone = self.sandbox.snapshot.locale.time_zone if self.depends_on_zone else None
        return _Converting(
            target, self._reverse(contract), self._patching(), zone, lossless=self.is_harmless
        )

    def _patching(self, late: tuple[str, ...] = ()) -> PatchMethod | None:
        return (
            PatchMethod("cast", "table" if late else None, late=late)
            if self.conversion.is_cast
            else None
        )

    def _objections(self) -> Iterator[Objection]:
        if self.depends_on_zone:
            text = (
                "The converted values depend on each session's time zone. Say which is meant in "
                f"`using`, as in {self.column.old} AT TIME ZONE 'UTC'."
            )
            yield Objection(
                rule="time_zone",
                verdict="blocked" if self.request.strategy == "dual_write" else "review_required",
                text=text,
            )
        if self.request.strategy == "dual_write" and not self.is_harmless:
            text = (
                f"From the first step on, a write fails if {self.conversion.type} cannot take its "
                f"value of {self.column.old}."
            )
            yield Objection(rule="writes_may_fail", verdict="review_required", text=text)

    def _sync(self, request: ChangeTypeRequest | ContractRequest) -> Sync:
        return Sync(self.column, self.new_name, self.conversion, self._reverse(request))

    def _reverse(self, request: ChangeTypeRequest | ContractRequest) -> Conversion:
        """Converting what it gives has to lead to the same value again."""
        conversion, schema = self.conversion, self.column.schema
        with self.sandbox.original() as session:
            reverse = find_reverse(
                session,
                schema,
                conversion,
                request.reverse or self.request.reverse,
            )
            values = [new for _, new in self._specimens(session).pairs()]
            with session.scratch():
                session.execute("SET LOCAL TimeZone = 'Pacific/Kiritimati'")
                for value in [] if conversion.other_columns or self.depends_on_zone else values:
                    stored = f"CAST({literal(value)} AS {conversion.type})"
                    again = conversion.of(reverse.of(stored))
                    if session.attempt(f"SELECT WHERE {scripts.differ(again, stored)}").rows:
                        raise InvalidRequest(
                            f"{reverse.of()} does not undo the conversion. Say in `reverse` how a "
                            f"converted value of {conversion.column.name} becomes the old one."
                        )
        return reverse


class _Converting(ContractStep):
    def __init__(
        self,
        target: Target,
        reverse: Conversion,
        patches: PatchMethod | None,
        zone: str | None,
        *,
        lossless: bool,
    ) -> None:
        assert target.conversion
        self.target, self.conversion, self.reverse = target, target.conversion, reverse
        self.patches, self.zone = patches, zone
        self.survives = (self.conversion.of(), quote(target.old))
        lost = (
            ""
            if lossless
            else "Once migration.sql commits, whatever the conversion loses is gone. "
        )
        self.no_return = (
            f"{lost}rollback.sql converts {target.old} back, and cannot restore a value written "
            f"later that {target.column.type} does not hold."
        )

    def patching(self) -> PatchMethod | None:
        return self.patches

    def forward(self, rebuild: Rebuild) -> None:
        conversion, target = self.conversion, self.target
        self._fix_zone(rebuild)
        rebuild.drop_dependents(target.old, carried=False)
        # PostgreSQL would cast a default, and not put it through `using`.
        has_defaults = self._defaults and not conversion.is_implied
        if has_defaults or rebuild.attempt(target.altering(conversion.clause)):
            self._drop_defaults(rebuild)
            if rebuild.attempt(target.altering(conversion.clause)):
                rebuild.drop_dependents(target.old)
                rebuild.alter(conversion.clause)
            for table, column in self._defaults:
                if default := replace(conversion, column=column).default:
                    rebuild.run(
                        f"ALTER TABLE ONLY {table.quoted} ALTER COLUMN {quote(target.old)} SET "
                        f"DEFAULT {default}"
                    )
        rebuild.count_as(
            None if target.column.identity else rebuild.sequence_of(target.old), conversion.type
        )
        rebuild.restore(
            self._unconverted(sql)
            for sql in rebuild.original
            if not rebuild.sets_default(sql, target.old)
        )
        self._give_views_default(rebuild)

    def _give_views_default(self, rebuild: Rebuild) -> None:
        """Our view's column is writable now, and an earlier one's has the default from before."""
        target, column = self.target, self.target.column
        if column.default is None or column.generated:
            return
        with rebuild.session.scratch():
            rebuild.session.execute("SET LOCAL search_path = pg_catalog")
            default = rebuild.session.value(_DEFAULT, [target.table.quoted, target.old])
        action = f"SET DEFAULT {default}" if default else "DROP DEFAULT"
        for view in target.schema.relations.values():
            shown = view.attribute(target.old)
            if view.kind != "v" or not shown or target.table.oid not in view.uses_relations:
                continue
            setting = f"ALTER VIEW {view.quoted} ALTER COLUMN {quote(target.old)} {action}"
            if view.name in target.added_by_expand and view.schema == target.table.schema:
                rebuild.run(setting)
            elif shown.default == column.default and not self.conversion.is_implied:
                rebuild.attempt(setting)  # the impact reports a view that could not be made again

    def _unconverted(self, sql: str) -> str:
        """Our own view no longer has anything to convert."""
        table = self.target.table
        if created(sql, "view") not in {
            (table.schema, name) for name in self.target.added_by_expand
        }:
            return sql
        head = sql[: next(token.end for token in scan(sql) if token.key == "as")]
        return (
            f"{head} SELECT {', '.join(quote(a.name) for a in table.attributes)} FROM "
            f"{table.quoted}"
        )

    def backward(self, rebuild: Rebuild) -> None:
        target = self.target
        self._fix_zone(rebuild)
        rebuild.drop_dependents(target.old)
        self._drop_defaults(rebuild)
        rebuild.alter(self.reverse.clause)
        rebuild.count_as(
            None if target.column.identity else rebuild.sequence_of(target.old), target.column.type
        )
        rebuild.restore(rebuild.original)

    @property
    def _defaults(self) -> list[tuple[Relation, Attribute]]:
        """A partition or an heir may have its own."""
        found = ((table, table.attribute(self.target.old)) for table in self.target.family)
        return [(table, a) for table, a in found if a and a.default and not a.generated]

    def _drop_defaults(self, rebuild: Rebuild) -> None:
        if self._defaults:
            rebuild.alter(f"ALTER COLUMN {quote(self.target.old)} DROP DEFAULT")

    def _fix_zone(self, rebuild: Rebuild) -> None:
        rebuild.run(*[f"SET LOCAL TimeZone = {literal(self.zone)}"] * bool(self.zone))

    def faults(self) -> dict[str, str]:
        typed = scripts.has_type(
            self.target.table.quoted, self.target.old, self.conversion.type, self.conversion.typmod
        )
        return {"the column does not have its new type": f"NOT {typed}"}
