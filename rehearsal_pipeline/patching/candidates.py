"""Propose edits that move a statement to the new name. None is trusted until it is proven."""

from dataclasses import dataclass

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.impact.resolve.trees import Scope
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sql.code.references import ColumnReference, TableReference, references_in
from rehearsal_pipeline.sql.edits import Edit
from rehearsal_pipeline.sql.names import quote, spell
from rehearsal_pipeline.sql.tokens import Token
from rehearsal_pipeline.sql.tree import Node


@dataclass(frozen=True)
class Style:
    qualify: bool = False  # name the table wherever either name stands alone
    inner_labels: bool = False  # keep the old label in every subquery too
    wrap: bool = False  # read the table through a subquery that restores the old name


# Fewest edits first.
STYLES = (Style(), Style(qualify=True), Style(qualify=True, inner_labels=True), Style(wrap=True))


class Rewriter:
    def __init__(
        self, before: Resolution, target: Target, view: str | None, *, labels: bool
    ) -> None:
        """`view` is the relation to read in place of the table, if any."""
        self.before, self.target, self.view, self.labels = before, target, view, labels
        self.references = references_in(before.sql)
        self.bindings: dict[int, list[tuple[Node, Scope]]] = {}
        for node, scope in trees.scoped(before.tree):
            if node.tag == "VAR":
                self.bindings.setdefault(before.offset(node), []).append((node, scope))
        self.tables = [
            (reference, relation)
            for reference in self.references.tables
            for relation in target.family
            if self._is(reference, relation)
        ]

    def _is(self, reference: TableReference, relation: Relation) -> bool:
        if reference.name != relation.name or reference.schema:
            return (reference.schema, reference.name) == (relation.schema, relation.name)
        return self.before.tree is None or relation.oid in trees.relations_in(self.before.tree)

    def edits(self, style: Style, also: set[Token]) -> list[Edit]:
        """`also`: further tokens to rename, which PostgreSQL has pointed at."""
        renamed = set(also)
        edits = [edit for named, table in self.tables for edit in self._table(named, table, style)]
        if self.target.new == self.target.old:  # the view has the table's columns
            return edits
        for reference, _ in self.tables:
            if reference.written:
                renamed.update(self.references.assigned(reference, self.target.old))
        for column in self.references.columns:
            edits += self._column(column, style, renamed)
        edits += [Edit(token.start, token.end, self._new_name(token)) for token in renamed]
        for output in self.references.outputs:
            wanted = self.labels if output.outermost else output.needed and output.label not in also
            if output.label in renamed and (
                wanted or (style.inner_labels and not output.outermost)
            ):
                edits.append(Edit(output.end, output.end, f" AS {output.label.text}"))
        return edits

    def suspect_at(self, offset: int, renamed: set[Token]) -> Token | None:
        """The old name that an error at `offset` is about."""
        later = (t for t in self.references.tokens if t.start >= offset and t not in renamed)
        return next((token for token in later if token.name == self.target.old), None)

    def _new_name(self, token: Token) -> str:
        return quote(self.target.new) if token.kind == "quoted" else spell(self.target.new)

    def _table(self, reference: TableReference, relation: Relation, style: Style) -> list[Edit]:
        source = self.before.sql[reference.start : reference.end]
        through_view = self.view and relation is self.target.table and not reference.only
        replacement = self.view if through_view and self.view else source
        if style.wrap and not reference.written:
            columns = ", ".join(self._restored(a.name) for a in relation.attributes)
            replacement = f"(SELECT {columns} FROM {replacement})"
        if replacement == source:
            return []
        alias = "" if reference.aliased else f" AS {spell(relation.name)}"
        return [Edit(reference.start, reference.end, replacement + alias)]

    def _restored(self, name: str, prefix: str = "") -> str:
        if name != self.target.old:
            return prefix + spell(name)
        return f"{prefix}{spell(self.target.new)} AS {spell(name)}"

    def _column(self, column: ColumnReference, style: Style, renamed: set[Token]) -> list[Edit]:
        edits = []
        parts = [part.name for part in column.parts]
        table = self.target.table
        if (self.view or style.wrap) and parts[-3:-1] == [table.schema, table.name]:
            edits.append(Edit(column.start, column.parts[-2].start, ""))  # it has an alias now
        bound = self.bindings.get(column.start, [])
        if column.last.key == "*":
            return self._star(column, bound, style) or edits
        if column.last.name not in self.target.names or not bound:
            return edits
        entry, number, home = trees.base_entry(*bound[0])
        if self._is_target(entry, number, home, style) and column.last.name == self.target.old:
            renamed.add(column.last)
        if style.qualify and len(parts) == 1:
            edits.append(Edit(column.start, column.start, _qualifier(entry)))
        return edits

    def _is_target(self, entry: Node, number: int, home: Scope, style: Style) -> bool:
        if (entry.number("relid"), number) not in self.target.columns:
            return False
        renamed_by_alias = (
            entry.get("alias") and len(entry.get("alias").items("colnames")) >= number
        )
        return not renamed_by_alias and (not style.wrap or not entry.flag("inFromCl"))

    def _star(
        self, column: ColumnReference, bound: list[tuple[Node, Scope]], style: Style
    ) -> list[Edit]:
        """Spell a star out where it would show the new name, or the view's extra column."""
        if not bound:
            return []
        query, scope = bound[0][1][-1], bound[0][1]
        listed = [
            trees.base_entry(entry.get("expr"), scope)
            for entry in (*query.items("targetList"), *query.items("returningList"))
            if any(entry.get("expr") is var for var, _ in bound)
        ]
        shows_label = self.labels if len(scope) == 1 else style.inner_labels or style.wrap
        if not (shows_label or self.view) or not any(self._is_target(*c, style) for c in listed):
            return []
        several = len(column.parts) > 1 or len(query.items("rtable")) > 1
        names = []
        for entry, number, home in listed:
            prefix = _qualifier(entry) if several else ""
            name = trees.column_names(entry)[number - 1]
            is_target = self._is_target(entry, number, home, style)
            names.append(self._restored(name, prefix) if is_target else prefix + spell(name))
        return [Edit(column.start, column.last.end, ", ".join(names))]


class Recaster(Rewriter):
    """Casts the column back to its old type wherever it is read."""

    def edits(self, style: Style, also: set[Token]) -> list[Edit]:
        edits = []
        for column in self.references.columns:
            bound = self.bindings.get(column.start, [])
            if column.last.key == "*":
                edits += self._star(column, bound, style)
            elif bound and self._is_target(*trees.base_entry(*bound[0]), style):
                edits.append(Edit(column.last.end, column.last.end, f"::{self.target.column.type}"))
        return edits

    def _restored(self, name: str, prefix: str = "") -> str:
        return f"{prefix}{spell(name)}::{self.target.column.type}"


def _qualifier(entry: Node) -> str:
    if entry.number("rtekind") == trees.JOIN and not entry.get("alias"):
        return ""
    return spell(entry.get("eref").text("aliasname")) + "."
