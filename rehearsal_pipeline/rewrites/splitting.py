"""Decide whether a statement that reads a whole table may leave its transaction.

The transaction's lock kept writers out. Without it they write between the steps, and a later
statement that counts on the rows being as they were read would lose those writes.
"""

from collections.abc import Sequence

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Statement
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.sql.files.alter import actions_of
from rehearsal_pipeline.sql.files.ddl import RowWrite, one_action
from rehearsal_pipeline.sql.files.migration_file import headline, with_inner_statements
from rehearsal_pipeline.sql.syntax import try_parse
from rehearsal_pipeline.sql.tokens import opening, words


def to_go_first(
    statement: Statement,
    write: RowWrite | None,
    earlier: Sequence[Statement],
    later: Sequence[Statement],
) -> list[Statement]:
    """The later statements that keep new rows right, and so have to precede the backfill."""
    is_of_one_row = bool(write and write.is_repeatable and not write.reads_other_tables)
    named = words(statement.sql)
    for other in (*earlier, *later):
        for sql in with_inner_statements(other.sql):
            is_after = any(other is each for each in later)
            if (
                opening(sql)[0] == "lock"
                or (_makes(sql, "trigger", "rule") and not is_of_one_row)
                or (is_after and _removes(sql, named, write))
            ):
                raise NoSafeForm(message("split_would_lose_writes", statement=headline(sql)))
    triggers = [each for each in later if _makes(each.sql, "trigger")]
    called = {name for each in triggers for name in words(each.sql)}
    return [
        each
        for each in later
        if each in triggers
        or (_makes(each.sql, "function") and _name_of_function(each.sql) in called)
        or (write and _sets_default(each.sql, write))
    ]


def _makes(sql: str, *kinds: str) -> bool:
    verb, *keys = opening(sql, 5)
    kind = next(key for key in keys if key not in ("or", "replace", "constraint"))
    return verb == "create" and kind in kinds


def _name_of_function(sql: str) -> str:
    keys = opening(sql, 12)
    return keys[keys.index("(") - 1].strip('"')


def _removes(sql: str, read: set[str], write: RowWrite | None) -> bool:
    """Whether it takes away rows or values that the statement may have copied."""
    keys, named = opening(sql), words(sql)
    actions = actions_of(sql, try_parse(sql))
    if any(each.action in ("AT_DropColumn", "RENAME") and each.table in read for each in actions):
        return True
    takes_rows = keys[0] in ("truncate", "delete") or keys[:2] == ["drop", "table"]
    takes_name = keys[:2] == ["alter", "table"] and "rename" in named and write is None
    tables = named - {"drop", "table", "if", "exists", "from", "where", "public", "to", "alter"}
    return (takes_rows or takes_name) and bool(tables & read)


def _sets_default(sql: str, write: RowWrite) -> bool:
    action = one_action(sql)
    if action is None or action.keys[0] != "alter":
        return False
    at = 2 if action.keys[1] == "column" else 1
    return action.tokens[at].name in write.assigned and action.keys[at + 1 : at + 3] == [
        "set",
        "default",
    ]
