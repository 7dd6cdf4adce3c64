"""Read a change that is given as SQL."""

from dataclasses import dataclass

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.syntax import Unreadable, parse
from rehearsal_pipeline.sql.tokens import opening, source_of, split_at, tokenize, top_level

_WRAPPERS = frozenset({"begin", "start", "commit", "end"})
_TIMEOUTS = frozenset({"lock_timeout", "statement_timeout"})


@dataclass(frozen=True)
class Alteration:
    """One action of ALTER TABLE on one column."""

    sql: str
    action: str  # `RENAME`, or PostgreSQL's name for it, such as `AT_DropColumn`
    schema: str | None
    table: str
    column: str
    to: str = ""
    using: str | None = None


def read_alter(text: str) -> Alteration:
    statements = [s.text for s in script.split(text) if not _is_wrapper(opening(s.text))]
    if len(statements) != 1:
        raise InvalidInput(f"Expected one ALTER TABLE statement, found {len(statements)}.")
    sql = statements[0]
    try:
        tree = parse(sql)
    except Unreadable as error:
        raise InvalidInput(f"The change is not valid SQL: {error}.") from error
    is_rename = isinstance(tree, pb.RenameStmt) and tree.rename_type == pb.OBJECT_COLUMN
    if not (is_rename or (isinstance(tree, pb.AlterTableStmt) and len(tree.cmds) == 1)):
        raise InvalidInput("Expected an ALTER TABLE with one action on one column.")
    place = (tree.relation.schemaname or None, tree.relation.relname)
    if is_rename:
        return Alteration(sql, "RENAME", *place, tree.subname, tree.newname)
    command = tree.cmds[0].alter_table_cmd
    action = pb.AlterTableType.Name(command.subtype)
    if command.subtype != pb.AT_AlterColumnType:
        return Alteration(sql, action, *place, command.name)
    return Alteration(sql, action, *place, command.name, *_type_and_using(sql))


def _type_and_using(sql: str) -> tuple[str, str | None]:
    head, *using = split_at(tokenize(sql), "using")
    # The last TYPE that does not end the clause or follow a dot: a column may be called `type`.
    marks = [i for i, t in top_level(head[:-1]) if t.key == "type" and head[i - 1].key != "."]
    return source_of(sql, head[marks[-1] + 1 :]), source_of(sql, using[0]) if using else None


def _is_wrapper(keys: list[str]) -> bool:
    return keys[0] in _WRAPPERS or (keys[0] == "set" and not _TIMEOUTS.isdisjoint(keys))
