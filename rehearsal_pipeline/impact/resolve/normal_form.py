"""A query tree without its names and spelling.

Two statements with the same meaning read the same columns in the same way, whatever the rows.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from functools import cache
from typing import Any

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.trees import Scope, StandIn, type_of
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sql.tree import Node

_SPELLING = frozenset(
    """alias eref resname resorigtbl resorigcol varnosyn varattnosyn colnames aliascolnames
    ctecolnames stmt_len list_start list_end rteperminfos perminfoindex constraintDeps isNatural
    usingClause joinmergedcols joinaliasvars joinleftcols joinrightcols join_using_alias
    constraint exclRelTlist requiredPerms selectedCols insertedCols updatedCols extraUpdatedCols
    """.split()  # noqa: SIM905
)
_WIDTH = frozenset(
    """colTypes colTypmods colCollations ctecoltypes ctecoltypmods ctecolcollations coltypes
    coltypmods colcollations funccolcount""".split()  # noqa: SIM905
)
_CLAUSES = (
    "groupClause",
    "distinctClause",
    "limitCount",
    "limitOffset",
    "havingQual",
    "sortClause",
)
_LISTS = ("targetList", "returningList", "distinctClause", "groupClauses")
_EXISTS = 0


def meaning(
    tree: Node,
    schema: Schema,
    views: Mapping[int, StandIn] = {},
    unused: set[int] | None = None,
    renumbered: Mapping[int, int] = {},
    *,
    in_any_order: bool = False,
) -> Hashable:
    """A value that is equal for two trees that do the same.

    The `unused` outputs are left out, and then so is the position of the others. `views` and
    `renumbered` map objects of the changed database back to those that they stand for.
    `in_any_order` leaves the order of outputs and of written columns to the caller.
    """
    reader = _OrderlessReader if in_any_order else _Reader
    return reader(schema, views, unused, renumbered).value(tree, (), None)


class _Reader:
    def __init__(
        self,
        schema: Schema,
        views: Mapping[int, StandIn],
        unused: set[int] | None,
        renumbered: Mapping[int, int],
    ) -> None:
        self.schema, self.views, self.renumbered = schema, views, renumbered
        self.prunes, self.unused = unused is not None, unused or set()
        self.ignored = _SPELLING | _WIDTH if self.prunes else _SPELLING

    def value(self, value: Any, scope: Scope, written: StandIn | None) -> Hashable:
        if isinstance(value, list):
            if len(value) == 1 and type(value[0]) is str:
                return (value[0],)
            return tuple([self.value(v, scope, written) for v in value if id(v) not in self.unused])
        if not isinstance(value, Node):
            return str(value)
        if value.tag == "VAR":
            return self.variable(value, scope)
        if value.tag == "BOOLEXPR" and self.prunes and value.get("boolop") != "not":
            parts = self.value(list(_operands(value)), scope, written)
            assert isinstance(parts, tuple)
            return parts[0] if len(parts) == 1 else (value.get("boolop"), parts)
        if trees.is_entry(value) and (table := self.table_of(value, scope)):
            sample = self.value(value.get("tablesample"), scope, None)
            return "TABLE", table.table, self.includes_child_tables(value), sample
        kept, ids = _sorted_fields(tuple(value.fields), self.ignored)
        fields = {name: value.fields[name] for name in kept}
        if value.tag == "QUERY":
            return self.query(value, fields, scope)
        if value.tag == "TARGETENTRY" and value.flag("resjunk"):
            fields["resno"], written = [], None  # in an UPDATE, it counts on from the last column
        elif value.tag == "TARGETENTRY" and written:
            fields["resno"] = [written.numbers.get(value.number("resno"))]
            written = None
        elif value.tag == "TARGETENTRY" and self.prunes and _is_output(value, scope):
            fields["resno"] = []
        if value.tag == "FIELDSELECT" and (row := self.schema.types.get(type_of(value.get("arg")))):
            numbers = self.views[row.relation].numbers if row.relation in self.views else {}
            fields["fieldnum"] = [numbers.get(number := value.number("fieldnum"), number)]
        if value.tag == "SUBLINK" and value.number("subLinkType") == _EXISTS:
            fields["subselect"] = [_without_outputs(value.get("subselect"))]
        for name in ids:
            if str(value.get(name)).isdecimal() and not self.is_lasting(value.number(name)):
                was = self.renumbered.get(value.number(name))
                fields[name] = [str(was)] if was else []
        return value.tag, *((name, self.value(v, scope, written)) for name, v in fields.items())

    def query(self, query: Node, fields: dict[str, Any], scope: Scope) -> Hashable:
        scope, written = (*scope, query), None
        if number := query.number("resultRelation"):
            written = self.views.get(query.items("rtable")[number - 1].number("relid"))
        assigning = ("targetList", "onConflict", "mergeActionList")
        return tuple(
            (name, self.value(values, scope, written if name in assigning else None))
            for name, values in fields.items()
        )

    def variable(self, var: Node, scope: Scope) -> Hashable:
        entry, home = trees.entry_of(var, scope)
        number = var.number("varattno")
        if behind := trees.alias_target(entry, number):
            return self.value(behind, home, None)
        place = len(home), var.number("varno"), var.get("varreturningtype")
        if number == 0:
            # A view's whole row has the extra column; a join's depends on what it merges.
            merged = self.value(entry.get("joinaliasvars"), home, None)
            return "ROW", place, entry.number("relid") in self.views and not self.prunes, merged
        if self.prunes and number > 0 and (inner := trees.inner_query(entry, home)):
            earlier = trees.outputs(inner[0])[:number]
            return "VAR", place, sum(id(output) not in self.unused for output in earlier)
        table = self.table_of(entry, home)
        if self.prunes and number > 0 and table and not table.table:  # made from the table's shape
            return "VAR", place, trees.column_names(entry)[number - 1]
        return "VAR", place, table.numbers.get(number, number) if table else number

    def table_of(self, entry: Node, scope: Scope) -> StandIn | None:
        """The table that an entry stands for: itself, our view, or a list of all its columns."""
        if entry.number("rtekind") == trees.RELATION:
            oid = entry.number("relid")
            return self.views.get(oid) or StandIn(oid if self.is_lasting(oid) else 0, {})
        query = entry.get("subquery") if entry.number("rtekind") == trees.SUBQUERY else None
        if (
            not query
            or self.prunes
            or len(query.items("rtable")) != 1
            or query.get("jointree").get("quals")
        ):
            return None
        table = self.table_of(query.items("rtable")[0], (*scope, query))
        relation = self.schema.relations.get(table.table) if table else None
        listed = [target.get("expr") for target in query.items("targetList")]
        if not (table and relation) or any(map(query.get, (*_CLAUSES, "rowMarks", "cteList"))):
            return None
        if any(node.tag != "VAR" or node.number("varlevelsup") for node in listed):
            return None
        numbers = [table.numbers.get(n := var.number("varattno"), n) for var in listed]
        if numbers != [attribute.number for attribute in relation.attributes]:
            return None
        return StandIn(table.table, dict(enumerate(numbers, 1)))

    def is_lasting(self, oid: int) -> bool:
        """What a prelude made has other ids on each side."""
        return oid <= self.schema.last_oid

    def includes_child_tables(self, entry: Node) -> bool:
        if entry.number("rtekind") == trees.SUBQUERY:
            return self.includes_child_tables(entry.get("subquery").items("rtable")[0])
        return entry.flag("inh")


class _OrderlessReader(_Reader):
    """An output is told by what it shows, in place of its number."""

    def value(self, value: Any, scope: Scope, written: StandIn | None) -> Hashable:
        if isinstance(value, Node) and value.tag == "SORTGROUPCLAUSE":
            entries = scope[-1].items("targetList")
            number = value.number("tleSortGroupRef")
            keys = [e.get("expr") for e in entries if number == e.number("ressortgroupref") > 0]
            how = (value.get(name) for name in ("eqop", "sortop", "nulls_first"))
            return *how, self.value(keys, scope, None)
        found = super().value(value, scope, written)
        if isinstance(value, Node) and value.tag == "TARGETENTRY":
            assert isinstance(found, tuple)
            return tuple(field for field in found if field[0] != "ressortgroupref")
        if isinstance(value, Node) and value.tag in ("QUERY", "SETOPERATIONSTMT", "MERGEACTION"):
            assert isinstance(found, tuple)
            return tuple(_as_set(field) if field[0] in _LISTS else field for field in found)
        return found

    def variable(self, var: Node, scope: Scope) -> Hashable:
        entry, number, home = trees.base_entry(var, scope)
        inner = trees.inner_query(entry, home) if number > 0 else None
        if inner is None:
            return super().variable(var, scope)
        shown = self.value(*trees.producers(*inner, number)[0], None)
        return "VAR", len(home), entry.get("eref").text("aliasname"), shown


def _as_set(field: tuple[str, Any]) -> Hashable:
    name, (items,) = field
    return name, frozenset(Counter(items).items())


@cache
def _sorted_fields(names: tuple[str, ...], ignored: frozenset[str]) -> tuple[list[str], list[str]]:
    """Those that bear meaning, and those of them that may hold an object's id."""
    kept = [name for name in names if name not in ignored and not name.endswith("location")]
    return kept, [name for name in kept if name.endswith(("id", "type"))]


def _operands(node: Node) -> Iterator[Node]:
    """Of an AND or an OR, however it is nested."""
    for part in node.items("args"):
        is_nested = part.tag == "BOOLEXPR" and part.get("boolop") == node.get("boolop")
        yield from _operands(part) if is_nested else [part]


def _is_output(entry: Node, scope: Scope) -> bool:
    query = scope[-1]
    return query.number("commandType") == trees.SELECT or entry in query.items("returningList")


def _without_outputs(query: Node) -> Node:
    """EXISTS ignores what its query shows."""
    if any(map(query.get, (*_CLAUSES, "setOperations"))) or query.flag("hasTargetSRFs"):
        return query
    bare = Node(query.tag)
    bare.fields = query.fields | {"targetList": []}
    return bare
