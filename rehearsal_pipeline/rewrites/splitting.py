"""Decide whether a statement that reads a whole table may leave its transaction.

The transaction's lock kept writers out. Without it they write between the steps, and a later
statement that counts on the rows being as they were read would lose those writes.
"""

from collections.abc import Sequence

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Statement
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.sql.files.alter import actions_of
from rehearsal_pipeline.sql.files.ddl import RowWrite, one_action, row_write
from rehearsal_pipeline.sql.files.migration_file import headline, with_inner_statements
from rehearsal_pipeline.sql.syntax import try_parse
from rehearsal_pipeline.sql.tokens import identifiers, opening, words

_KEYWORDS = frozenset({"table", "if", "exists", "from", "only", "to", "delete", "public"})


def to_go_first(
    statement: Statement,
    write: RowWrite | None,
    earlier: Sequence[Statement],
    later: Sequence[Statement],
) -> list[Statement]:
    """The later statements that keep new rows right, and so have to precede the backfill."""
    is_of_one_row = bool(write and write.is_repeatable and not write.reads_other_tables)
    for other in (*earlier, *later):
        for sql in with_inner_statements(other.sql):
            is_after = any(other is each for each in later)
            if (
                opening(sql)[0] == "lock"
                or (_makes(sql, "trigger", "rule") and not is_of_one_row)
                or (is_after and _removes(sql, statement.sql))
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


class Copies:
    """The script's statements that read rows to write them elsewhere, in whichever transaction."""

    def __init__(self) -> None:
        self._fresh: list[Statement] = []
        self._outdated: list[Statement] = []

    def note(self, statement: Statement) -> None:
        """Raises if it removes what was copied before clients got more time to write."""
        if not statement.is_teams:
            return
        for sql in with_inner_statements(statement.sql):
            if any(_removes(sql, copy.sql) for copy in self._outdated):
                raise NoSafeForm(message("split_would_lose_writes", statement=headline(sql)))
        if any(map(_copies, with_inner_statements(statement.sql))):
            self._fresh.append(statement)

    def let_clients_write(self) -> None:
        self._outdated += self._fresh
        self._fresh = []


def _copies(sql: str) -> bool:
    keys, named = opening(sql), words(sql)
    fills = keys[0] in ("insert", "select") or (keys[0] == "create" and "table" in keys)
    return keys[0] in ("update", "merge", "with") or (fills and {"select", "from"} <= named)


def require_numbered_at_once(committing: Sequence[Statement], later: Sequence[Statement]) -> None:
    """A sequence that comes into use before it is set gives out numbers that rows have."""
    if any(words(each.sql) & {"nextval", "identity"} for each in committing if each.is_teams):
        for each in (each for each in later if words(each.sql) & {"setval", "restart"}):
            raise NoSafeForm(message("split_would_lose_writes", statement=headline(each.sql)))


def _makes(sql: str, *kinds: str) -> bool:
    verb, *keys = opening(sql, 5)
    kind = next(key for key in keys if key not in ("or", "replace", "constraint"))
    return verb == "create" and kind in kinds


def _name_of_function(sql: str) -> str:
    keys = opening(sql, 12)
    return keys[keys.index("(") - 1].strip('"')


def _removes(sql: str, copy: str) -> bool:
    """Whether it takes away rows or values that `copy` may have copied."""
    read, write = words(copy), row_write(copy)
    keys, named = opening(sql), words(sql)
    actions = actions_of(sql, try_parse(sql))
    sources = read - write.assigned if write else read
    for each in (each for each in actions if each.action in ("AT_DropColumn", "RENAME")):
        if each.table in read and (each.column in sources or "*" in copy):
            return True
    takes_rows = keys[0] in ("truncate", "delete") or keys[:2] == ["drop", "table"]
    takes_name = keys[:2] == ["alter", "table"] and "rename" in named and write is None
    tables = identifiers(headline(sql) if keys[0] == "delete" else sql)
    if write and not write.reads_other_tables:  # what it wrote goes with the row that it read
        return False
    return (takes_rows or takes_name) and bool(tables & read - _KEYWORDS)


def _sets_default(sql: str, write: RowWrite) -> bool:
    action = one_action(sql)
    if action is None or action.keys[0] != "alter":
        return False
    at = 2 if action.keys[1] == "column" else 1
    return action.tokens[at].name in write.assigned and action.keys[at + 1 : at + 3] == [
        "set",
        "default",
    ]
