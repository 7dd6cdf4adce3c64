"""Take an ALTER TABLE apart into its actions."""

from dataclasses import dataclass
from typing import Any

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.tokens import Token, source_of, split_at, tokenize, top_level

_DROPS = (
    pb.AT_DropColumn,
    pb.AT_DropConstraint,
    pb.AT_DropNotNull,
    pb.AT_DropExpression,
    pb.AT_DropIdentity,
)


@dataclass(frozen=True)
class Alteration:
    """One action of ALTER TABLE."""

    sql: str  # as a statement of its own
    action: str  # `RENAME`, or PostgreSQL's name for it, such as `AT_DropColumn`
    schema: str | None
    table: str
    column: str
    to: str = ""
    using: str | None = None
    if_exists: bool = False
    offset: int = 0  # in the statement that holds it


def actions_of(sql: str, tree: Any) -> list[Alteration]:
    """The actions of an ALTER TABLE, in the order in which PostgreSQL carries them out."""
    if isinstance(tree, pb.RenameStmt):
        if (tree.rename_type, tree.relation_type) != (pb.OBJECT_COLUMN, pb.OBJECT_TABLE):
            return []
        place = (tree.relation.schemaname or None, tree.relation.relname)
        names = (tree.subname, tree.newname)
        return [Alteration(sql, "RENAME", *place, *names, if_exists=tree.missing_ok)]
    if not (isinstance(tree, pb.AlterTableStmt) and tree.objtype == pb.OBJECT_TABLE):
        return []
    tokens = tokenize(sql)
    first = first_action(tokens)
    clauses = split_at(tokens[first:], ",")
    if len(clauses) != len(tree.cmds):
        return []
    found = []
    commands = (node.alter_table_cmd for node in tree.cmds)
    for command, clause in sorted(zip(commands, clauses, strict=True), key=lambda c: _pass(c[0])):
        alone = sql[: tokens[first].start] + source_of(sql, clause)
        retypes = command.subtype == pb.AT_AlterColumnType
        to, using = _type_and_using(alone) if retypes else ("", None)
        found.append(
            Alteration(
                sql=alone,
                action=pb.AlterTableType.Name(command.subtype),
                schema=tree.relation.schemaname or None,
                table=tree.relation.relname,
                column=command.name,
                to=to,
                using=using,
                if_exists=tree.missing_ok or command.missing_ok,
                offset=clause[0].start if len(clauses) > 1 else 0,
            )
        )
    return found


def _pass(command: Any) -> int:
    """PostgreSQL drops first, then changes types, then adds, whatever the written order."""
    drops_default = command.subtype == pb.AT_ColumnDefault and not command.HasField("def")
    if command.subtype in _DROPS or drops_default:
        return 0
    return {pb.AT_AlterColumnType: 1, pb.AT_AddColumn: 2}.get(command.subtype, 3)


def first_action(tokens: list[Token]) -> int:
    keys = [token.key for token in tokens]
    index = 4 if keys[2:4] == ["if", "exists"] else 2
    while keys[index] in ("only", "("):
        index += 1
    index += 1
    while keys[index] in (".", ")", "*"):
        index += 2 if keys[index] == "." else 1
    return index


def _type_and_using(sql: str) -> tuple[str, str | None]:
    head, *using = split_at(tokenize(sql), "using")
    # The last TYPE that does not end the clause or follow a dot: a column may be called `type`.
    marks = [i for i, t in top_level(head[:-1]) if t.key == "type" and head[i - 1].key != "."]
    return source_of(sql, head[marks[-1] + 1 :]), source_of(sql, using[0]) if using else None
