"""A new index computes its expressions for each row that is written, and they may fail."""

import re
from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.migration.written_values import WrittenRow
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.code.expressions import columns_in, with_columns
from rehearsal_pipeline.sql.sqlstates import DATA_EXCEPTION_CLASS

_EXPRESSIONS = """SELECT pg_get_indexdef(indexrelid, n, false), pg_get_expr(indpred, indrelid)
    FROM pg_index, generate_series(1, indnkeyatts) n WHERE indexrelid = $1 AND indkey[n - 1] = 0"""
# A cast of what is in parentheses is of a value, and not of a constant.
_MAY_FAIL = re.compile(r"\)::(?!text|character|bpchar|citext|name)\w| / \(*[a-z_\"]")
_UNCHECKED_TYPES = re.compile(r"text|character|json|citext|hstore")


class IndexRule(Rule):
    def claims(self, entry: Entry) -> bool:
        is_on_table = entry.is_on_lasting_object and entry.oid in self.delta.before.relations
        return is_on_table and entry.kind == "index" and entry.change == "added"

    @cached_property
    def _expressions(self) -> list[tuple[Entry, str, str | None]]:
        """Those that may fail and that no index had before, each with its index's condition."""
        found = []
        for entry in self.entries:
            assert entry.after
            was = [e.before.text for e in self.delta.on_lasting("index") if e.before]
            for key, condition in self.change.after.execute(
                _EXPRESSIONS, [str(entry.after.row_id)]
            ):
                if key and self._may_fail(key, entry) and not any(key in text for text in was):
                    found.append((entry, key, condition))
        return found

    def _may_fail(self, key: str, entry: Entry) -> bool:
        table = self.delta.relation_after(entry.oid)
        columns = filter(None, map(table.attribute, columns_in(key))) if table else ()
        is_parsed = any(_UNCHECKED_TYPES.match(column.type) for column in columns)
        return bool(_MAY_FAIL.search(key)) and (is_parsed or " / " in key)

    def harmful(self) -> list[Entry]:
        return [entry for entry, _, _ in self._expressions]

    def seed(self, seeds: Seeds) -> None:
        for entry in self.harmful():
            seeds.written.update(self.delta.before.sharing_rows(entry.oid))

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        for entry, key, condition in self._expressions:
            family = self.delta.after.sharing_rows(self.delta.new_ids[entry.oid])
            for row in (row for row in statement.rows if row.table.oid in family):
                is_left_out = condition and row.verdict_of(
                    f"({condition}) IS TRUE", self.change.after
                )
                if columns_in(key) & row.values.keys() and not is_left_out:
                    yield from self._of_row(row, key, entry, is_partial=bool(condition))

    def _of_row(
        self, row: WrittenRow, key: str, entry: Entry, *, is_partial: bool
    ) -> Iterator[Assessment]:
        known = {
            column.name: f"CAST({value.sql} AS {column.type})"
            for column in row.table.attributes
            if (value := row.values.get(column.name)) and value.sql
        }
        failure = None
        if is_known := columns_in(key) <= known.keys():
            with self.change.after.scratch():
                failure = self.change.after.run(
                    f"SELECT {with_columns(key, known.__getitem__)}"
                ).failure
        is_certain = bool(failure and failure.sqlstate.startswith(DATA_EXCEPTION_CLASS))
        is_certain &= not is_partial
        reason = message("index_cannot_compute", name=entry.part_name, is_certain=is_certain)
        if is_certain:
            yield Assessment("breaks", reason, failure, cause=self.change.lines.of(entry))
        elif failure or not is_known:
            yield self.found("unknown", reason, entry)
