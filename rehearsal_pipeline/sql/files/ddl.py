"""Take apart the statements that have a safe form, and keep the text of each piece."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.edits import character_offset
from rehearsal_pipeline.sql.files.alter import first_action
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.syntax import find, strings, try_parse
from rehearsal_pipeline.sql.tokens import Token, source_of, split_at, tokenize, top_level

_CONSTRAINTS = ("check", "foreign", "unique", "primary", "exclude")
_CLAUSES = {
    pb.CONSTR_NULL: "null",
    pb.CONSTR_NOTNULL: "not_null",
    pb.CONSTR_DEFAULT: "default",
    pb.CONSTR_IDENTITY: "identity",
    pb.CONSTR_GENERATED: "generated",
    pb.CONSTR_CHECK: "check",
    pb.CONSTR_PRIMARY: "key",
    pb.CONSTR_UNIQUE: "key",
    pb.CONSTR_FOREIGN: "foreign",
}


@dataclass(frozen=True)
class NewIndex:
    is_unique: bool
    rest: str  # all that follows the table's name

    def on(self, table: str, name: str) -> str:
        """Built concurrently. `table` is SQL."""
        unique = "UNIQUE " if self.is_unique else ""
        return (
            f"CREATE {unique}INDEX CONCURRENTLY IF NOT EXISTS {spell(name)} ON {table} {self.rest}"
        )


def new_index(sql: str) -> NewIndex | None:
    tokens = tokenize(sql)
    keys = [token.key for token in tokens]
    if keys[:2] != ["create", "index"] and keys[:3] != ["create", "unique", "index"]:
        return None
    start = next(i for i in range(keys.index("on"), len(keys)) if keys[i] in ("using", "("))
    return NewIndex(keys[1] == "unique", source_of(sql, tokens[start:]))


@dataclass(frozen=True)
class Action:
    """An ALTER TABLE with one action."""

    sql: str
    head: str  # up to the action
    table: str  # as it is spelled there
    tokens: Sequence[Token]  # of the action

    @property
    def keys(self) -> list[str]:
        return [token.key for token in self.tokens]

    @property
    def constraint(self) -> str | None:
        """The definition of the one that it adds, without its name."""
        keys = self.keys
        start = 3 if keys[:2] == ["add", "constraint"] else 1
        is_added = keys[0] == "add" and keys[start] in _CONSTRAINTS
        return source_of(self.sql, self.tokens[start:]) if is_added else None


def one_action(sql: str) -> Action | None:
    tokens = tokenize(sql)
    if [token.key for token in tokens[:2]] != ["alter", "table"] or len(tokens) < 4:
        return None
    first = first_action(tokens)
    if len(split_at(tokens[first:], ",")) > 1:
        return None
    start = 4 if tokens[2].key == "if" else 2
    name = [token for token in tokens[start:first] if token.key not in ("only", "(", ")", "*")]
    return Action(sql, source_of(sql, tokens[:first]), source_of(sql, name), tokens[first:])


@dataclass(frozen=True)
class Clause:
    """Of a new column, such as its default or a constraint."""

    kind: str
    text: str


@dataclass(frozen=True)
class NewColumn:
    name: str
    start: str  # the statement up to the column's type
    type: str
    clauses: tuple[Clause, ...]

    def with_only(self, *kinds: str, type_name: str | None = None) -> str:
        kept = (clause.text for clause in self.clauses if clause.kind in ("collate", *kinds))
        return " ".join([self.start + (type_name or self.type), *kept])

    def having(self, kind: str) -> str | None:
        return next((clause.text for clause in self.clauses if clause.kind == kind), None)

    def table_constraints(self) -> list[str]:
        """Its checks and keys, each as ADD would take it."""
        found = []
        for clause in (c for c in self.clauses if c.kind in ("check", "key", "foreign")):
            tokens, text, columns = tokenize(clause.text), clause.text, f"({spell(self.name)})"
            at = 2 if tokens[0].key == "constraint" else 0
            if clause.kind == "foreign":
                text = f"{text[: tokens[at].start]}FOREIGN KEY {columns} {text[tokens[at].start :]}"
            elif clause.kind == "key":
                end = [t for t in tokens[at:] if t.key in ("unique", "key", "distinct")][-1].end
                text = f"{text[:end]} {columns}{text[end:]}"
            found.append(text)
        return found


def new_column(sql: str) -> NewColumn | None:
    tree = try_parse(sql)
    if not (isinstance(tree, pb.AlterTableStmt) and len(tree.cmds) == 1):
        return None
    command = tree.cmds[0].alter_table_cmd
    if command.subtype != pb.AT_AddColumn:
        return None
    column = getattr(command, "def").column_def
    # DEFERRABLE and the like are nodes of their own, and stay with the clause before them.
    places = [
        (node.constraint.location, _CLAUSES[node.constraint.contype])
        for node in column.constraints
        if node.constraint.contype in _CLAUSES
    ]
    if column.HasField("coll_clause"):
        places.append((column.coll_clause.location, "collate"))
    edges = [(column.type_name.location, "type"), *sorted(places), (len(sql.encode()), "")]
    starts = [(character_offset(sql, location), kind) for location, kind in edges]
    pieces = [(kind, sql[start:end]) for (start, kind), (end, _) in pairwise(starts)]
    typed, *clauses = (Clause(kind, source_of(text, tokenize(text))) for kind, text in pieces)
    return NewColumn(column.colname, sql[: starts[0][0]], typed.text, tuple(clauses))


@dataclass(frozen=True)
class RowWrite:
    """An UPDATE or a DELETE."""

    sql: str
    table: str  # as it is spelled there
    alias: str  # by which its rows are named, as SQL
    assigned: frozenset[str]
    # Running it twice on a row is as good as once, and no row's outcome rests on another's.
    is_repeatable: bool
    reads_other_tables: bool

    def only_where(self, condition: str) -> str:
        where = [t for _, t in top_level(tokenize(self.sql)) if t.key == "where"]
        if not where:
            return f"{self.sql}\nWHERE {condition}"
        return f"{self.sql[: where[0].end]} ({self.sql[where[0].end :].lstrip()})\nAND {condition}"


def row_write(sql: str) -> RowWrite | None:
    tree = try_parse(sql)
    if not isinstance(tree, pb.UpdateStmt | pb.DeleteStmt) or tree.HasField("with_clause"):
        return None
    target, tokens = tree.relation, tokenize(sql)
    alias = target.alias.aliasname or target.relname
    is_update = isinstance(tree, pb.UpdateStmt)
    entries = [node.res_target for node in tree.target_list] if is_update else []
    assigned = frozenset(entry.name for entry in entries)
    tables = [node.relname for node in find(tree, pb.RangeVar)]
    values = [_without_own_value(entry) for entry in entries]
    named = [strings(ref.fields) for value in values for ref in find(value, pb.ColumnRef)]
    read = {parts[-1] for parts in named if len(parts) == 1 or parts[-2] == alias}
    is_repeatable = tables.count(target.relname) == 1 and read.isdisjoint({*assigned, alias, "*"})
    return RowWrite(
        sql,
        spell(*filter(None, (target.schemaname, target.relname))),
        spell(alias),
        assigned,
        is_repeatable and not any(t.key == "returning" for _, t in top_level(tokens)),
        len(tables) > 1,
    )


def _without_own_value(entry: pb.ResTarget) -> pb.Node:
    """`coalesce(column, …)` keeps what an earlier run has written."""
    value = pb.Node()
    value.CopyFrom(entry.val)
    arguments = value.coalesce_expr.args
    if arguments and strings(arguments[0].column_ref.fields)[-1:] == [entry.name]:
        del arguments[0]
    return value
