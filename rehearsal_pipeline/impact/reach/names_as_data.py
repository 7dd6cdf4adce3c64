"""Find where a column's name turns into data: JSON keys, hstore, and lookups by name.

Such a statement resolves to the same columns before and after a rename, and still differs.
"""

from collections.abc import Collection
from enum import IntEnum
from typing import Literal

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.trees import Scope, type_of
from rehearsal_pipeline.sql.tree import Node, nodes_in, walk

Exposure = Literal["certain", "possible", "runs_sql", "by_name"]


class Taint(IntEnum):
    CLEAN = 0
    ROW = 1  # a row that has the column; its text form shows no names
    HOLDS_ROW = 2
    DOCUMENT = 3  # that row as JSON or hstore
    MAY_DIFFER = 4
    DIFFERS = 5


_ROWS = frozenset({Taint.ROW, Taint.HOLDS_ROW})
_RECORDS = (2249, 2287)
ANY_ROW_TYPES = frozenset({*_RECORDS, 1790})  # with refcursor
_NAME_CATALOGS = {1249, 2619}  # pg_attribute, pg_statistic
_DOCUMENT_TYPES = ("json", "jsonb", "hstore")
_SERIALIZERS = frozenset({"to_json", "to_jsonb", "row_to_json", "hstore"})
_LOOKUPS = frozenset(
    """json_object_field json_object_field_text jsonb_object_field jsonb_object_field_text
    jsonb_exists fetchval exist""".split()  # noqa: SIM905
)
_SEARCHES = frozenset(
    """json_extract_path json_extract_path_text jsonb_extract_path jsonb_extract_path_text
    jsonb_contains jsonb_exists_any jsonb_exists_all jsonb_delete""".split()  # noqa: SIM905
)
_KEEP_KEYS = frozenset(
    """json_agg jsonb_agg json_object_agg jsonb_object_agg json_build_object jsonb_build_object
    json_build_array jsonb_build_array to_json to_jsonb row_to_json array_to_json array_agg
    string_agg jsonb_pretty jsonb_concat textcat concat md5 pg_notify hstore_to_json
    hstore_to_jsonb""".split()  # noqa: SIM905
)
_PASS_THROUGH = frozenset(
    {"TARGETENTRY", "RANGETBLFUNCTION", "COALESCEEXPR", "ARRAYEXPR", "SUBLINK"}
)
_COUNTING = ("count", "cardinality", "array_length", "array_upper", "array_lower")
_RUN_SQL = ("ts_stat", "crosstab", "connectby", "query_to_xml", "cursor_to_xml")
_BY_NAME = ("has_column_privilege", "table_to_xml", "schema_to_xml", "database_to_xml", "pg_get_")


def relabelled(before: list[Node], after: list[Node]) -> set[int]:
    """The subqueries and joins of `before` that have another column name in `after`."""
    entries = ([node for node in walk(tree) if trees.is_entry(node)] for tree in (before, after))
    pairs = zip(*entries, strict=False)
    named = ((was, now) for was, now in pairs if was.get("eref").fields != now.get("eref").fields)
    return {id(was) for was, now in named if trees.column_names(was) != trees.column_names(now)}


def exposure(
    queries: list[Node],
    target: Target,
    renamed: set[int],
    *,
    in_records: bool = False,
    lost: Collection[tuple[int, int]] = (),
    shows_rows: bool = False,
) -> Exposure | None:
    """`in_records`: record variables may hold a row with the column.

    With `lost` columns a row differs in any form, also as an output if it `shows_rows`.
    """
    flow = _Flow(target, renamed, in_records, lost)
    shown = [Taint.CLEAN]  # what it returns or writes
    steering = [Taint.CLEAN]  # what decides which rows it has, and their order
    by_name = runs_sql = False
    for node, scope in trees.scoped(queries):
        if function := flow.name_of(node):
            by_name |= function.startswith(_BY_NAME)
            runs_sql |= function.startswith(_RUN_SQL)
        by_name |= trees.is_entry(node) and node.number("relid") in _NAME_CATALOGS
        if node.tag in ("FROMEXPR", "JOINEXPR"):
            steering.append(flow.taint(node.get("quals"), scope))
        elif node.tag == "RANGETBLFUNCTION" and flow.taint(node, scope) >= Taint.DOCUMENT:
            steering.append(Taint.MAY_DIFFER)  # it may decide how many rows there are
        elif node.tag == "QUERY":
            steering.append(flow.taint(node.get("havingQual"), scope))
            entries = node.items("targetList")
            steering += [flow.taint(e, scope) for e in entries if e.number("ressortgroupref")]
            if len(scope) == 1 or node.number("resultRelation"):
                shown += flow.results(node, scope)
            if lost and shows_rows and len(scope) == 1:
                outputs = flow.results(node, scope)[: len(trees.outputs(node))]
                shown += [Taint.DIFFERS for taint in outputs if taint in _ROWS]
    if lost and not _ROWS.isdisjoint(steering):
        steering.append(Taint.MAY_DIFFER)
    if Taint.DIFFERS in shown + steering or Taint.DOCUMENT in shown:
        return "certain"
    if max(shown + steering) >= Taint.DOCUMENT:
        return "possible"
    if runs_sql:
        return "runs_sql"
    return "by_name" if by_name else None


class _Flow:
    """Follows rows of the table through expressions, to see where their column names show."""

    def __init__(
        self, target: Target, renamed: set[int], in_records: bool, lost: Collection[tuple[int, int]]
    ) -> None:
        self.target, self.schema = target, target.schema
        self.renamed, self.in_records = renamed, in_records
        self.shrinks = bool(lost)
        dropped = {a.name for t in target.family for a in t.attributes if (t.oid, a.number) in lost}
        self.names = [name.encode() for name in dropped or target.names]
        self.row_types = {
            table.type_oid
            for table in target.family
            if not lost or any(oid == table.oid for oid, _ in lost)
        }
        self.known: dict[int, Taint] = {}

    def name_of(self, node: Node) -> str:
        return self.schema.function_names.get(trees.function_of(node), "")

    def results(self, query: Node, scope: Scope) -> list[Taint]:
        """Of everything that a query shows or writes."""
        numbers = range(1, len(trees.outputs(query)) + 1)
        taints = [self.output(query, scope, number) for number in numbers]
        if query.number("resultRelation"):
            written = [query.get(f) for f in ("targetList", "onConflict", "mergeActionList")]
            taints += [self.taint(node, scope) for node in _outermost_entries(written)]
        return taints

    def output(self, query: Node, scope: Scope, number: int) -> Taint:
        sources = trees.producers(query, scope, number)
        return max((self.taint(*source) for source in sources), default=Taint.CLEAN)

    def taint(self, node: Node | None, scope: Scope) -> Taint:
        if not isinstance(node, Node):
            return Taint.CLEAN
        if id(node) not in self.known:
            self.known[id(node)] = Taint.CLEAN  # a recursive CTE meets itself
            self.known[id(node)] = max(self.of_type(node), self.of_value(node, scope))
        return self.known[id(node)]

    def of_type(self, node: Node) -> Taint:
        oid = type_of(node)
        if oid in self.target.row_types:
            return Taint.ROW if oid in self.row_types else Taint.CLEAN
        if node.tag == "PARAM" and oid in _RECORDS and self.in_records:
            return Taint.ROW
        return Taint.HOLDS_ROW if oid in self.target.containing_types else Taint.CLEAN

    def of_value(self, node: Node, scope: Scope) -> Taint:
        if node.tag == "VAR":
            return self.of_variable(node, scope)
        if node.tag == "QUERY":
            return max(self.results(node, (*scope, node)), default=Taint.CLEAN)
        if node.tag == "SUBLINK" and node.number("subLinkType") == 0:  # EXISTS
            return Taint.CLEAN
        parts = [self.taint(child, scope) for child in node.children]
        worst = max(parts, default=Taint.CLEAN)
        if worst == Taint.CLEAN or node.tag in _PASS_THROUGH:
            return worst
        if trees.uncast(node) is not node and worst >= Taint.DOCUMENT:
            return worst
        name, arguments = self.name_of(node), node.items("args")
        if "populate_record" in name and parts[0] in (Taint.ROW, Taint.HOLDS_ROW):
            return self.populated(arguments[1], parts[1])
        if name in _LOOKUPS and parts[0] == Taint.DOCUMENT:
            key = trees.constant_bytes(trees.uncast(arguments[1]))
            if key is None:
                return Taint.MAY_DIFFER
            return Taint.DIFFERS if key in self.names else Taint.CLEAN
        key = trees.constant_bytes(trees.uncast(arguments[-1])) if arguments else None
        if name in _SEARCHES and parts[0] == Taint.DOCUMENT and key is not None:
            if self.shrinks and name == "jsonb_delete" and [key] == self.names:
                return Taint.CLEAN
            if any(column in key for column in self.names):
                return Taint.MAY_DIFFER  # the name may be a value, or part of another key
            return Taint.DOCUMENT if name == "jsonb_delete" else Taint.CLEAN
        if worst >= Taint.DOCUMENT:
            kept = name in _KEEP_KEYS and worst != Taint.MAY_DIFFER
            return Taint.DIFFERS if kept else Taint.MAY_DIFFER
        return self.of_row_argument(node, name, worst)

    def of_row_argument(self, node: Node, name: str, row: Taint) -> Taint:
        if routine := self.schema.routines.get(trees.function_of(node)):
            # It is judged by itself, unless it takes rows of any type.
            return Taint.MAY_DIFFER if routine.takes_any_row else Taint.CLEAN
        if name in _SERIALIZERS and row == Taint.ROW:
            return Taint.DOCUMENT
        result = self.schema.types.get(type_of(node))
        if node.tag.startswith("JSON") or (result and result.name in _DOCUMENT_TYPES):
            return Taint.CLEAN if node.tag == "FIELDSELECT" else Taint.DIFFERS
        if self.shrinks and result and type_of(node) not in _RECORDS:
            return self.of_shorter_row(node, name)
        return Taint.HOLDS_ROW if type_of(node) in _RECORDS or not result else Taint.CLEAN

    def of_shorter_row(self, node: Node, name: str) -> Taint:
        if node.tag == "COERCEVIAIO" or name in ("concat", "format", "anytextcat", "textanycat"):
            return Taint.DIFFERS
        # A trigger's two rows differ in a column only where the statement names it.
        in_trigger = node.items("args") and all(a.tag == "PARAM" for a in node.items("args"))
        is_anti_join = (
            node.tag == "NULLTEST"
            and not node.number("nulltesttype")
            and any(
                a.not_null and a.name.encode() not in self.names
                for a in self.target.table.attributes
            )
        )
        keeps_rows = type_of(node) in self.target.containing_types or name in _COUNTING
        clean = node.tag == "FIELDSELECT" or keeps_rows or is_anti_join
        return Taint.CLEAN if clean or (in_trigger and type_of(node) == 16) else Taint.MAY_DIFFER

    def populated(self, document: Node, taint: Taint) -> Taint:
        """A row filled from a document finds its columns by name."""
        if taint == Taint.DOCUMENT or self.shrinks:  # a key without a column is passed over
            return Taint.ROW
        content = trees.constant_bytes(trees.uncast(document))
        if content is not None and not any(name in content for name in self.names):
            return Taint.ROW
        return Taint.MAY_DIFFER

    def of_variable(self, var: Node, scope: Scope) -> Taint:
        entry, home = trees.entry_of(var, scope)
        number = var.number("varattno")
        if number != 0:
            return self.of_column(entry, number, home)
        count = len(trees.column_names(entry))
        worst = max((self.of_column(entry, n + 1, home) for n in range(count)), default=Taint.CLEAN)
        if worst >= Taint.DOCUMENT:
            return Taint.MAY_DIFFER
        if worst:
            return Taint.HOLDS_ROW
        return Taint.ROW if id(entry) in self.renamed else Taint.CLEAN

    def of_column(self, entry: Node, number: int, scope: Scope) -> Taint:
        kind = entry.number("rtekind")
        if behind := trees.alias_target(entry, number):
            return self.taint(behind, scope)
        if inner := trees.inner_query(entry, scope):
            return self.output(*inner, number)
        if kind == trees.VALUES:
            return max(self.taint(row[number - 1], scope) for row in entry.items("values_lists"))
        if kind != trees.RELATION:
            parts = (self.taint(child, scope) for child in entry.children)
            return Taint.MAY_DIFFER if max(parts) >= Taint.DOCUMENT else Taint.CLEAN
        return Taint.CLEAN


def _outermost_entries(value: object) -> list[Node]:
    entries: list[Node] = []
    for node in nodes_in(value):
        entries += [node] if node.tag == "TARGETENTRY" else _outermost_entries(node.children)
    return entries
