"""Say which name means something else after the change, by comparing the two resolved trees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.resolution import Pair, Resolution
from rehearsal_pipeline.impact.resolve.trees import Scope
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sql.tokens import line_at, scan
from rehearsal_pipeline.sql.tree import Node, walk

_LONGEST_NAME = 7  # tokens, as in database.schema.table.column


@dataclass(frozen=True)
class Binding:
    """What a name stands for. A column of a table has its name from before the change."""

    kind: Literal[
        "column", "new_column", "subquery_column", "row", "variable", "function", "result_column"
    ]
    name: str
    relation: str | None = None

    @property
    def described(self) -> Message:
        return message("binding", kind=self.kind, name=self.name, relation=self.relation)


def rebinding(pair: Pair, target: Target, delta: SchemaDelta) -> Assessment | None:
    """For two trees that are known to differ. None if no name or join accounts for that."""
    return _natural_join(pair, target) or _rebound_name(pair, target, delta)


def _natural_join(pair: Pair, target: Target) -> Assessment | None:
    before, after = (
        [tuple(node.names("usingClause")) for node in walk(side.tree) if node.flag("isNatural")]
        for side in (pair.before, pair.after)
    )
    for was, now in zip(before, after, strict=False):
        renamed = tuple(target.new if name == target.old else name for name in was)
        if now not in (was, renamed):
            sql = pair.before.sql
            lines = {line_at(sql, token.start) for token in scan(sql) if token.key == "natural"}
            reason = message("natural_join_differs", before=was, after=now)
            return Assessment("changes", reason, line=min(lines) if len(lines) == 1 else None)
    return None


def _rebound_name(pair: Pair, target: Target, delta: SchemaDelta) -> Assessment | None:
    sql = pair.before.sql
    before = dict(_bindings(pair.before, target, SchemaDelta()))
    after = dict(_bindings(pair.after, target, delta))
    changed_names = target.names | delta.column_names(target.schema)
    names = {offset: name_at(sql, offset) for offset in before.keys() | after.keys()}
    # Any other name differs only because of one of those, or through a list of aliases.
    for offset in sorted(names, key=lambda at: (changed_names.isdisjoint(names[at][-1:]), at)):
        parts = names[offset]
        is_on_both_sides = offset in before and offset in after
        if not parts or not (is_on_both_sides or parts[-1] in changed_names):
            continue
        # In ORDER BY and GROUP BY, a name that stands for a result column has no node.
        label = Binding("result_column", parts[-1])
        was, now = before.get(offset, label), after.get(offset, label)
        if was != now:
            reason = message(
                "name_rebinds",
                name=".".join(parts),
                before=was.described,
                after=_as_renamed(now, target).described,
            )
            return Assessment("changes", reason, line=line_at(sql, offset))
    return None


def _as_renamed(binding: Binding, target: Target) -> Binding:
    columns = {Binding("column", target.old, table.qualified) for table in target.family}
    if target.only_renames and binding in columns:
        return replace(binding, name=target.new)
    return binding


def name_at(sql: str, offset: int) -> list[str]:
    """The parts of the dotted name that starts there. There are none for a star or a literal."""
    tokens = list(islice(scan(sql, offset), _LONGEST_NAME))
    parts = []
    for index in range(0, len(tokens), 2):
        name = tokens[index].name
        if name is None:
            return []
        parts.append(name)
        if [token.key for token in tokens[index + 1 : index + 2]] != ["."]:
            break
    return parts


def _bindings(
    resolution: Resolution, target: Target, delta: SchemaDelta
) -> Iterator[tuple[int, Binding]]:
    """What each name stands for, by its offset. Inner nodes come last, so they win in a dict."""
    for node, scope in trees.scoped(resolution.tree):
        offset = resolution.offset(node) if node.tag in ("VAR", "PARAM", "FUNCEXPR") else -1
        parts = name_at(resolution.sql, offset) if offset >= 0 else []
        if not parts:
            continue
        if node.tag == "PARAM":
            yield offset, Binding("variable", ".".join(parts))
        elif node.tag == "VAR":
            yield offset, _column(node, scope, parts[-1], target, delta)
        elif target.schema.function_names.get(node.number("funcid")) == parts[-1]:
            yield offset, Binding("function", parts[-1])


def _column(var: Node, scope: Scope, written: str, target: Target, delta: SchemaDelta) -> Binding:
    entry, number, _ = trees.base_entry(var, scope)
    alias = entry.get("eref").text("aliasname")
    if number == 0:
        # PostgreSQL reads o.total as total(o), where the row has no such column.
        return Binding("row", alias) if written == alias else Binding("function", written)
    origins = trees.origins(var, scope)
    if len(origins) == 1:
        [(oid, number)] = origins
        if rebuilt := delta.rebuilt.get(oid):
            oid, number = rebuilt.table, rebuilt.numbers.get(number, 0)
        relation = target.schema.relations.get(oid)
        if relation and (columns := relation.numbered([number])):
            return Binding("column", columns[0].name, relation.qualified)
        if relation and number > 0:
            return Binding("new_column", written, relation.qualified)
    is_unnamed = entry.number("rtekind") == trees.JOIN and not entry.get("alias")
    return Binding("subquery_column", written, None if is_unnamed else alias)
