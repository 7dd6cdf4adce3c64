"""What a statement puts into each column, as far as its text and the defaults tell."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.impact.reach.triggers import beyond_triggers
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.impact.resolve.trees import Scope
from rehearsal_pipeline.sandbox.schema import Attribute, Relation, Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.expressions import with_columns
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.tokens import identifiers, scan
from rehearsal_pipeline.sql.tree import Node, walk

_MAX_ROWS = 50  # of a VALUES list. The rest count as one row of unknown values
_UNIQUE_SOURCES = frozenset({"nextval", "gen_random_uuid", "uuid_generate_v4", "uuidv4", "uuidv7"})
_NEVER_NULL = _UNIQUE_SOURCES | {"now", "clock_timestamp", "statement_timestamp", "concat"}


@dataclass(frozen=True)
class Value:
    sql: str | None = None  # if it is known
    is_never_null: bool = False
    is_fresh: bool = False  # no other row has it
    is_default: bool = False
    by_trigger: bool = False  # a trigger may replace it

    @property
    def is_null(self) -> bool:
        return self.sql == "NULL"


@dataclass(frozen=True)
class WrittenRow:
    table: Relation
    is_insert: bool
    values: dict[str, Value]  # of an UPDATE, only those that it may change
    skips_conflicts: bool = False

    @classmethod
    def of_old_writer(cls, table: Relation, delta: Delta) -> "WrittenRow":
        """Any row that is written without knowing of the new columns."""
        new = (column for column in table.attributes if not delta.column_before(table, column))
        values = {column.name: Value() for column in table.attributes}
        return cls(table, True, values | {a.name: default_of(a, delta.after) for a in new})

    def verdict_of(self, condition: str, session: Session) -> bool | None:
        """Whether the condition is false for this row. None if that depends on unknown values."""
        unknown = []

        def spelled(name: str) -> str:
            column, value = self.table.attribute(name), self.values.get(name, Value())
            if column and column.generated and column.default:
                return f"({with_columns(column.default, spelled)})"
            if column and value.sql:
                return f"CAST({value.sql} AS {column.type})"
            unknown.append(name)
            return f"(SELECT NULL::{column.type if column else self.table.quoted} WHERE false)"

        query = f"SELECT ({with_columns(condition, spelled)}) IS FALSE"
        with session.scratch():
            # The planner folds what the known values decide alone.
            reply = session.run(f"EXPLAIN (VERBOSE, COSTS OFF) {query}" if unknown else query)
        answers = {(cell or "").strip() for (cell,) in reply.rows[:2]}
        if answers & {"t", "Output: true"}:
            return True
        return False if answers & {"f", "Output: false"} else None


def rows_written(resolution: Resolution, schema: Schema) -> Iterator[WrittenRow]:
    """With views, rules and defaults put in."""
    for query, scope in trees.scoped(resolution.rewritten):
        if query.tag != "QUERY" or not query.number("resultRelation"):
            continue
        oid = query.items("rtable")[query.number("resultRelation") - 1].number("relid")
        if not (table := schema.relations.get(oid)):
            continue
        reader, conflict = _RowReader(resolution, schema, table, scope), query.get("onConflict")
        for action in (query, *query.items("mergeActionList")):
            if action.number("commandType") in (trees.INSERT, trees.UPDATE):
                is_insert = action.number("commandType") == trees.INSERT
                skips = bool(conflict) and not (
                    conflict.get("arbiterElems") or conflict.number("constraint")
                )
                for values in reader.rows(action.items("targetList"), is_insert=is_insert):
                    yield WrittenRow(table, is_insert, values, skips)
        if conflict and conflict.items("onConflictSet"):
            for values in reader.rows(conflict.items("onConflictSet"), is_insert=False):
                yield WrittenRow(table, False, values)


def default_of(column: Attribute, schema: Schema) -> Value:
    sources = identifiers(column.default or "") & _UNIQUE_SOURCES
    if column.identity or sources:
        return Value(is_never_null=True, is_fresh=True, is_default=True)
    if column.default is None and schema.types[column.type_oid].has_default:
        return Value(is_never_null=True, is_default=True)
    if column.default is None or column.generated:
        return Value(None if column.generated else "NULL", is_default=True)
    is_known = not schema.is_volatile(column.default)
    return Value(column.default if is_known else None, is_never_null=True, is_default=True)


@dataclass(frozen=True)
class _RowReader:
    resolution: Resolution
    schema: Schema
    table: Relation
    scope: Scope

    def rows(self, entries: list[Node], *, is_insert: bool) -> Iterator[dict[str, Value]]:
        given = {e.number("resno"): e.get("expr") for e in entries if not e.flag("resjunk")}
        lists = {number: self._listed(node) for number, node in given.items()}
        decided = beyond_triggers(self.table, self.schema)
        for place in range(min(max(map(len, lists.values()), default=1), _MAX_ROWS + 1)):
            values = {}
            for column in self.table.attributes:
                nodes = lists.get(column.number)
                if column.generated:
                    values[column.name] = Value()
                elif column not in decided:
                    values[column.name] = Value(by_trigger=True)
                elif nodes and place == _MAX_ROWS and nodes[1:]:
                    values[column.name] = Value()
                elif nodes:
                    values[column.name] = self._value(*nodes[min(place, len(nodes) - 1)], column)
                elif is_insert:
                    values[column.name] = default_of(column, self.schema)
            yield values

    def _listed(self, node: Node) -> list[tuple[Node, Scope]]:
        """The expression for each row of a VALUES list, or else the one for all rows."""
        bare = trees.uncast(node)
        if bare.tag == "VAR" and (number := bare.number("varattno")) > 0:
            entry, home = trees.entry_of(bare, self.scope)
            if entry.number("rtekind") == trees.VALUES:
                return [(row[number - 1], home) for row in entry.items("values_lists")]
            inner = trees.inner_query(entry, home)
            if inner and len(sources := trees.producers(*inner, number)) == 1:
                return sources
        return [(node, self.scope)]

    def _value(self, node: Node, scope: Scope, column: Attribute) -> Value:
        parts = list(walk(node))
        if all(part.tag not in ("VAR", "PARAM") and self._is_not_ours(part) for part in parts):
            return default_of(column, self.schema)
        bare = trees.uncast(node)
        if bare.tag == "CONST" and bare.flag("constisnull"):
            return Value("NULL")
        if bare.tag == "CONST" and (text := self._constant(bare)) is not None:
            return Value(literal(text), is_never_null=True)
        function = self.schema.function_names.get(trees.function_of(bare), "")
        is_never_null = self._is_never_null(bare, scope)
        known = "now()" if function == "now" else None
        return Value(known, is_never_null, is_fresh=function in _UNIQUE_SOURCES)

    def _is_not_ours(self, node: Node) -> bool:
        """What the rewriter put in has no place in the statement's text."""
        return "location" not in node.fields or node.number("location") < 0

    def _constant(self, node: Node) -> str | None:
        tokens = list(islice(scan(self.resolution.sql, max(self.resolution.offset(node), 0)), 2))
        if [token.key for token in tokens[:1]] == ["-"]:
            return "".join(token.text for token in tokens)
        return self.resolution.literal(node)

    def _is_never_null(self, node: Node, scope: Scope) -> bool:
        node = trees.uncast(node)
        if node.tag == "COALESCEEXPR":
            return any(self._is_never_null(part, scope) for part in node.items("args"))
        if node.tag == "CONST":
            return not node.flag("constisnull")
        if node.tag == "VAR":
            is_outer = any(n.tag == "JOINEXPR" and n.number("jointype") for n in walk(scope[0]))
            origins = [(self.schema.relations.get(o), n) for o, n in trees.origins(node, scope)]
            columns = [a for table, n in origins if table for a in table.numbered([n])]
            return not is_outer and len(columns) == 1 and columns[0].has_no_nulls
        function = self.schema.function_names.get(trees.function_of(node), "")
        return node.tag == "SQLVALUEFUNCTION" or function in _NEVER_NULL
