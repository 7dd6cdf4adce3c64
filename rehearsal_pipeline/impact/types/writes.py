"""Judge what a statement stores in the column under a change of type.

Writing and then converting has to equal converting and then writing.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.impact.types.expressions.evaluation import (
    UNTRIED,
    Evaluator,
    Results,
    breaking,
)
from rehearsal_pipeline.impact.types.expressions.formulas import Formula
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sql.tree import Node, walk

_VALUE_ERRORS = frozenset(
    """data_exception string_data_right_truncation numeric_value_out_of_range
    datetime_field_overflow invalid_text_representation invalid_datetime_format
    '22000' '22001' '22003' '22007' '22008' '22P02'
    """.split()  # noqa: SIM905
)
_DOMAIN_ERRORS = frozenset(
    {
        "check_violation",
        "not_null_violation",
        "integrity_constraint_violation",
        "'23514'",
        "'23502'",
    }
)
_DEFAULT = """SELECT coalesce(pg_get_expr(adbin, adrelid), typdefault, 'NULL')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
      WHERE (attrelid, attnum) = ($1, $2)"""


class WriteJudge:
    def __init__(self, target: Target, evaluator: Evaluator) -> None:
        self.target, self.evaluator = target, evaluator
        self.edge_values, self.conversion = evaluator.edge_values, evaluator.conversion
        is_domain = "d" in (self.edge_values.old.kind, self.edge_values.new.kind)
        self.value_errors = _VALUE_ERRORS | _DOMAIN_ERRORS if is_domain else _VALUE_ERRORS

    def differs_in(self, use: str) -> Message:
        """`use` is the kind of sink whose value is another under the new type."""
        return message(
            "differs_under_new_type", use=use, column=self.target.old, type=self.conversion.type
        )

    @property
    def misreads_parameter(self) -> Assessment:
        old, new = self.conversion.column.type, self.conversion.type
        return Assessment("unknown", message("parameter_is_read_differently", old=old, new=new))

    @cached_property
    def misfits(self) -> list[str]:
        return self.edge_values.misfits()

    def stored(
        self, before: Formula, after: Formula, flow: OutputTarget, *, is_variable: bool
    ) -> Iterator[Assessment]:
        column, new_type = self.conversion.column, self.conversion.type
        is_given = not all(leaf.is_column for leaf in before.leaves.values())
        if before.is_passed_on and after.is_passed_on and not is_given:
            return
        if is_variable:
            before = replace(before, sql=f"({before.sql})::{column.type}")
            after = replace(after, sql=f"({after.sql})::{new_type}")
        yield self._written(self.evaluator.run(before, after))
        if not is_given:
            return
        if self.misfits and self._is_faulty(self.evaluator.run(before, after, given=self.misfits)):
            yield Assessment(
                "unknown", message("value_may_not_fit", column=column.name, type=new_type)
            )
        if self._is_faulty(self.evaluator.run(before, after, raw=True)):
            yield self.misreads_parameter
        if column.type != new_type and flow.handlers & self.value_errors:
            reason = message("handles_misfit_error", column=column.name, type=new_type)
            yield Assessment("changes", reason)
        elif column.type != new_type and "others" in flow.handlers:
            reason = message("handles_any_value_error", column=column.name, type=new_type)
            yield Assessment("unknown", reason)

    def unnamed(self, resolution: Resolution) -> Iterator[Assessment]:
        """What a write does to the column without giving it a value."""
        family = {table.oid: table for table in self.target.family}
        for write in (w for w in resolution.writes if w.table in family and w.event != "DELETE"):
            assigned = family[write.table].numbered(write.columns or ())
            inputs = self.conversion.other_columns
            if inputs and (
                write.event == "INSERT" or {a.name for a in assigned} & {*inputs, self.target.old}
            ):
                reason = message(
                    "writes_conversion_input", column=self.target.old, inputs=tuple(sorted(inputs))
                )
                yield Assessment("unknown", reason)
            elif self._takes_default(resolution.tree, write.event == "INSERT"):
                yield self._default

    def _takes_default(self, tree: Node | None, inserts: bool) -> bool:
        values = []
        for query in (node for node in walk(tree) if node.number("resultRelation")):
            table = query.items("rtable")[query.number("resultRelation") - 1].number("relid")
            for part in (query, query.get("onConflict"), *query.items("mergeActionList")):
                entries = (*part.items("targetList"), *part.items("onConflictSet")) if part else ()
                values += [
                    e.get("expr")
                    for e in entries
                    if (table, e.number("resno")) in self.target.columns
                ]
        in_list = inserts and any(node.tag == "SETTODEFAULT" for node in walk(tree))
        return in_list or (inserts and not values) or any(v.tag == "SETTODEFAULT" for v in values)

    @cached_property
    def _default(self) -> Assessment:
        """PostgreSQL casts a default, and does not put it through `using`."""
        column = self.conversion.column
        before, after = self.evaluator.sessions
        place = [str(self.target.table.oid), str(column.number)]
        was, now = (
            next(iter(side.execute(_DEFAULT, place)), (None,))[0] for side in (before, after)
        )
        differs = Assessment("changes", message("default_is_not_converted", column=column.name))
        if column.generated or now is None:
            return UNAFFECTED
        if column.identity or self.target.schema.is_volatile(was or ""):
            return UNAFFECTED if self.conversion.is_cast else differs
        with after.scratch():  # in one transaction, so that both read the same clock
            old = after.attempt(f"SELECT CAST({was} AS {column.type})")
            new = after.attempt(f"SELECT CAST({now} AS {self.conversion.type})")
        if old.failure or (old.rows[0][0] is None and column.not_null):  # it fails either way
            return UNAFFECTED
        if new.failure:
            return breaking(new.failure)
        return (
            differs if self._is_faulty(Results([(old.rows[0][0], new.rows[0][0])])) else UNAFFECTED
        )

    def _is_faulty(self, results: Results) -> bool:
        return self._written(results).effect in ("breaks", "changes")

    def _written(self, results: Results) -> Assessment:
        if results.failure:
            return breaking(results.failure)
        if self.conversion.other_columns:  # `unnamed` has that
            return UNAFFECTED
        written = [old for old, _ in results.rows]
        if any(old and not self.edge_values.is_exact(old) for old in written):
            reason = message(
                "writes_inexact_value", column=self.target.old, type=self.conversion.type
            )
            return Assessment("changes", reason)
        converted = self.conversion.images(self.edge_values.session, written)
        if converted != [new for _, new in results.rows]:
            return Assessment("changes", self.differs_in("written"))
        return UNAFFECTED if results.rows else UNTRIED
