"""Where a statement names columns and tables, and where its outputs get their labels."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.edits import character_offset
from rehearsal_pipeline.sql.syntax import find, index_of, parse, strings, unwrap
from rehearsal_pipeline.sql.tokens import Token, tokenize

_OUTPUT_ENDS = frozenset(
    """, from into where group having window order limit offset fetch for union intersect except
    on returning""".split()  # noqa: SIM905
)
_WRITES = (pb.InsertStmt, pb.UpdateStmt, pb.DeleteStmt, pb.MergeStmt, pb.CopyStmt)


@dataclass(frozen=True)
class ColumnReference:
    parts: tuple[Token, ...]  # without the dots

    @property
    def start(self) -> int:
        return self.parts[0].start

    @property
    def last(self) -> Token:
        return self.parts[-1]


@dataclass(frozen=True)
class Output:
    """An item of a select list that takes its label from a column's name."""

    label: Token
    end: int
    outermost: bool
    needed: bool  # false where PostgreSQL ignores labels


@dataclass(frozen=True)
class TableReference:
    schema: str
    name: str
    start: int
    end: int
    aliased: bool
    written: bool
    only: bool


@lru_cache(128)
def references_in(sql: str) -> "References":
    return References(sql)


class References:
    def __init__(self, sql: str) -> None:
        self.sql, self.tokens = sql, tokenize(sql)
        self._index = {token.start: index for index, token in enumerate(self.tokens)}
        self._tree = parse(sql)
        self._all = index_of(self._tree)
        self.columns = [
            ColumnReference(self._dotted(node.location, len(node.fields)))
            for node in self._all[pb.ColumnRef]
            if node.location >= 0
        ]
        self.outputs = self._outputs()
        self.tables = self._tables()

    def _at(self, location: int) -> int:
        return self._index[character_offset(self.sql, location)]

    def _dotted(self, location: int, length: int) -> tuple[Token, ...]:
        first = self._at(location)
        return tuple(self.tokens[first : first + 2 * length : 2])

    def assigned(self, table: TableReference, column: str) -> list[Token]:
        """Where a write to `table` names the column as one that it fills or matches."""
        found = []
        for statement in (node for kind in _WRITES for node in self._all[kind]):
            if statement.relation.location < 0 or not statement.relation.relname:
                continue
            if self.tokens[self._at(statement.relation.location)].start != table.start:
                continue
            holders: list[Any] = [statement, *find(statement, pb.MergeWhenClause)]
            if isinstance(statement, pb.InsertStmt):
                holders.append(statement.on_conflict_clause)
                infer = statement.on_conflict_clause.infer
                if any(node.index_elem.name == column for node in infer.index_elems):
                    found.append(self._next_named(self._at(infer.location), column))
            if isinstance(statement, pb.CopyStmt) and column in strings(statement.attlist):
                found += [t for t in self.tokens if t.name == column and t.start >= table.end]
            for holder in holders:
                targets = [*getattr(holder, "cols", []), *getattr(holder, "target_list", [])]
                named = (n.res_target for n in targets if n.res_target.name == column)
                found += [self.tokens[self._at(target.location)] for target in named]
        return found

    def _next_named(self, index: int, name: str) -> Token:
        return next(token for token in self.tokens[index:] if token.name == name)

    def _outputs(self) -> list[Output]:
        ignored = [
            link.subselect
            for link in self._all[pb.SubLink]
            if link.sub_link_type != pb.EXPR_SUBLINK
        ]
        ignored += [insert.select_stmt for insert in self._all[pb.InsertStmt]]
        selects = [node.select_stmt for node in ignored]
        selects += [select.rarg for select in self._all[pb.SelectStmt] if select.HasField("rarg")]
        unneeded = {item.res_target.location for s in selects for item in s.target_list}
        top = self._tree
        while isinstance(top, pb.SelectStmt) and top.HasField("larg"):
            top = top.larg
        outermost = {item.res_target.location for item in _output_list(top)}
        holders = (node for kind in (pb.SelectStmt, *_WRITES[:-1]) for node in self._all[kind])
        found = []
        for target in (item.res_target for holder in holders for item in _output_list(holder)):
            if not target.name and target.location >= 0:
                end = self._end_of_output(self._at(target.location))
                if label := self._label(unwrap(target.val), end):
                    at = target.location
                    found.append(
                        Output(label, self.tokens[end].end, at in outermost, at not in unneeded)
                    )
        return found

    def _end_of_output(self, index: int) -> int:
        depth = 0
        for position in range(index, len(self.tokens)):
            key, previous = self.tokens[position].key, self.tokens[position - 1].key
            ends = key in _OUTPUT_ENDS and previous != "." and position > index
            depth += (key in ("(", "[")) - (key in (")", "]"))
            if depth < 0 or (depth == 0 and ends and (previous, key) != ("distinct", "from")):
                return position - 1
        return len(self.tokens) - 1

    def _label(self, node: Any, end: int) -> Token | None:
        if isinstance(node, pb.ColumnRef):
            return self._dotted(node.location, len(node.fields))[-1]
        if isinstance(node, pb.A_Indirection) and node.indirection[-1].HasField("string"):
            return self.tokens[end]
        if isinstance(node, pb.A_Indirection | pb.TypeCast | pb.CollateClause):
            return self._label(unwrap(node.arg), end)
        return self._label(unwrap(node.defresult), end) if isinstance(node, pb.CaseExpr) else None

    def _tables(self) -> list[TableReference]:
        written = {node.relation.location for kind in _WRITES for node in self._all[kind]}
        locks = {n.range_var.location for c in self._all[pb.LockingClause] for n in c.locked_rels}
        ctes = list(self._all[pb.CommonTableExpr])
        found = []
        for node in self._all[pb.RangeVar]:
            # Inside its own definition, a plain CTE's name still means the table.
            shadows = (cte for cte in ctes if cte.ctename == node.relname and not node.schemaname)
            inside = ([n.location for n in find(cte, pb.RangeVar)] for cte in shadows)
            if node.location in locks or any(node.location not in own for own in inside):
                continue
            length = 1 + bool(node.schemaname) + bool(node.catalogname)
            parts = self._dotted(node.location, length)
            found.append(
                TableReference(
                    schema=node.schemaname,
                    name=node.relname,
                    start=parts[0].start,
                    end=parts[-1].end,
                    aliased=node.HasField("alias"),
                    written=node.location in written,
                    only=not node.inh,
                )
            )
        return found


def _output_list(statement: Any) -> list[Any]:
    if isinstance(statement, pb.SelectStmt):
        return list(statement.target_list)
    return list(statement.returning_clause.exprs) if hasattr(statement, "returning_clause") else []
