"""Read a migration file: which statements a deployment runs, and which of them matter."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.files.alter import Alteration, actions_of
from rehearsal_pipeline.sql.files.sections import Sections, up_and_down
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.sql.syntax import Unreadable, parse
from rehearsal_pipeline.sql.tokens import opening, scan

Role = Literal[
    "begin",
    "commit",
    "harmless",  # a setting that changes neither a name's meaning nor a value
    "search_path",
    "ignored",  # neither run nor judged, and it need not be
    "down",
    "inert",  # not run, and the statements after it do not miss it
    "opaque",  # not run, and it could have done anything
    "statement",
]

_HARMLESS_SETTINGS = frozenset(
    """application_name check_function_bodies client_min_messages deadlock_timeout
    idle_in_transaction_session_timeout lock_timeout maintenance_work_mem
    max_parallel_maintenance_workers statement_timeout transaction_timeout
    work_mem""".split()  # noqa: SIM905
)
_AS_ASSUMED = re.compile(
    r"(?i)set\s+(client_encoding\s*(=|to)\s*'?utf-?8'?"
    r"|standard_conforming_strings\s*(=|to)\s*'?on'?)"
)
# A backquote runs a program, and a second backslash begins another command or more SQL.
_HARMLESS_PSQL = re.compile(
    r"\\(echo|qecho|warn|timing|pset|restrict|unrestrict|set\s+(ON_ERROR_STOP|ECHO|VERBOSITY))"
    r"(\s[^`\\]*)?"
)
_ALEMBIC_STAMP = re.compile(
    r"UPDATE (\w+\.)?alembic_version SET version_num='[\w.-]+' "
    r"WHERE (\w+\.)?alembic_version\.version_num = '[\w.-]+'"
    r"|INSERT INTO (\w+\.)?alembic_version \(version_num\) VALUES \('[\w.-]+'\)"
    r"( RETURNING (\w+\.)?alembic_version\.version_num)?"
)
_PLACEHOLDER = re.compile(r"\$\{[\w:.-]+\}")
_VALUES_FOLLOW = frozenset({"as", "default", "from", "options", "password", "select", "using"})
_VALUES_FOLLOW |= {"values", "where", "with"}
_VERBS = frozenset({"alter", "create", "drop", "insert", "update", "delete", "select", "grant"})
_HEADLINE_WORDS = 16


@dataclass(frozen=True)
class Part:
    """One statement of the file."""

    line: int
    sql: str
    role: Role = "statement"
    why: str = ""  # it cannot be judged
    actions: tuple[Alteration, ...] = ()
    copy_data: str | None = None
    syntax_error: str | None = None

    @property
    def headline(self) -> str:
        if self.sql.startswith("\\"):
            return re.split(r"(?<=.)[^\w!]", self.sql, maxsplit=1)[0][:20]
        if self.syntax_error:  # any word of it may be a value
            verb = opening(self.sql)[0]
            return f"{verb.upper()} …" if verb in _VERBS else "(unreadable text)"
        return headline(self.sql)

    def line_of(self, action: Alteration) -> int:
        return self.line + self.sql.count("\n", 0, action.offset)


def headline(sql: str) -> str:
    """The opening words, which name the object and hold no value."""
    tokens = list(islice(scan(sql), _HEADLINE_WORDS + 1))
    ends = _VALUES_FOLLOW
    if [token.key for token in tokens[:2]] != ["alter", "table"]:
        ends |= {"set", "to"}
    text, end = "", 0
    for token in tokens[:_HEADLINE_WORDS]:
        if text and (token.key in ends or not (token.name or token.key == ".")):
            break
        if 0 < end < token.start:
            text += " "
        text, end = text + token.text, token.end
    return f"{text} …" if end < tokens[-1].end else text


def read_migration(text: str, name: str = "") -> list[Part]:
    """`name` is the file's path, which may show that its tool runs all of it."""
    return parts_of(up_and_down(text, Path(name)))


def parts_of(sections: Sections) -> list[Part]:
    up, down, _ = sections
    parts, transaction = list[Part](), _Transaction()
    for statement in script.split(up):
        require_shallow(statement.text, f"The statement at line {statement.line}")
        part, tree = _read(statement)
        if isinstance(tree, pb.TransactionStmt):
            transaction.follow(parts, part, tree)
        else:
            parts.append(_in_context(part, tree, in_transaction=transaction.start is not None))
    if transaction.start is not None:
        why = "It is never committed. psql would lose its changes, and a tool may keep them."
        parts[transaction.start] = replace(parts[transaction.start], why=why)
    return parts + [replace(_read(s)[0], role="down", why="") for s in script.split(down)]


def _read(statement: script.Statement) -> tuple[Part, Any]:
    sql = statement.text
    part = Part(statement.line, sql, copy_data=statement.copy_data)
    if _HARMLESS_PSQL.fullmatch(sql) or _ALEMBIC_STAMP.fullmatch(sql):
        return replace(part, role="ignored"), None
    if statement.is_psql_command:
        return replace(part, role="opaque", why="psql's commands are not run."), None
    tree, has_placeholder = None, bool(_PLACEHOLDER.search(sql))
    try:
        tree = parse(sql)
    except Unreadable as error:
        part = replace(part, syntax_error=str(error))
        has_placeholder |= any(token.key == ":" for token in scan(sql))
    if has_placeholder:
        why = "It holds a placeholder or a psql variable. Check the file with those filled in."
        return replace(part, role="opaque", why=why), None
    return replace(part, actions=tuple(actions_of(sql, tree))), tree


def _in_context(part: Part, tree: Any, *, in_transaction: bool) -> Part:
    if isinstance(tree, pb.LockStmt):
        return replace(part, role="inert", why="What waits for this lock is not measured.")
    if not isinstance(tree, pb.VariableSetStmt):
        return part
    name = tree.name.lower()
    if name in _HARMLESS_SETTINGS or _AS_ASSUMED.fullmatch(part.sql):
        return replace(part, role="harmless")
    if tree.kind == pb.VAR_SET_MULTI:
        return replace(part, role="inert", why="It changes how the transaction behaves.")
    if name != "search_path":
        return replace(part, why="This setting may change what the later statements do.")
    if tree.is_local and not in_transaction:
        return replace(part, why="SET LOCAL counts only if a tool runs the file in a transaction.")
    return replace(part, role="search_path")


class _Transaction:
    """Follows the file's own transactions, to learn which statements last."""

    def __init__(self) -> None:
        self.start: int | None = None
        self._savepoints: list[tuple[str, int]] = []

    def follow(self, parts: list[Part], part: Part, tree: Any) -> None:
        role = self._role(parts, part, tree)
        why = "What it does to the transaction is not followed." if role == "inert" else ""
        if role == "begin" and "only" in opening(part.sql, 12):
            why = "A read-only transaction refuses every change."
        parts.append(replace(part, role=role, why=why))
        if tree.chain and role == "commit":
            self.start = len(parts)
            parts.append(replace(part, role="begin"))

    def _role(self, parts: list[Part], part: Part, tree: Any) -> Role:
        kind, start = tree.kind, self.start
        marks = [i for i, (name, _) in enumerate(self._savepoints) if name == tree.savepoint_name]
        if kind in (pb.TRANS_STMT_BEGIN, pb.TRANS_STMT_START):
            self.start = len(parts) if start is None else start
            return "begin" if start is None else "ignored"
        if kind == pb.TRANS_STMT_COMMIT or (kind == pb.TRANS_STMT_ROLLBACK and start is not None):
            if kind == pb.TRANS_STMT_ROLLBACK and start is not None:
                _undo(parts, start, part.line)
            self.start, self._savepoints = None, []
            return "commit" if start is not None else "ignored"
        if kind == pb.TRANS_STMT_SAVEPOINT and start is not None:
            self._savepoints.append((tree.savepoint_name, len(parts)))
        elif kind == pb.TRANS_STMT_RELEASE and marks:
            del self._savepoints[marks[-1] :]
        elif kind == pb.TRANS_STMT_ROLLBACK_TO and marks:
            _undo(parts, self._savepoints[marks[-1]][1], part.line)
            del self._savepoints[marks[-1] + 1 :]
        else:
            return "inert"
        return "ignored"


def _undo(parts: list[Part], start: int, line: int) -> None:
    for index, part in enumerate(parts[start:], start):
        if part.role == "statement":
            why = f"Line {line} rolls it back. To have it judged, commit it."
            parts[index] = replace(part, role="inert", why=why)
        elif part.role == "search_path":
            parts[index] = replace(part, role="ignored")


def substance(parts: list[Part]) -> list[Part]:
    """The statements that matter: all but the transaction control and timeouts around them."""
    wrapping = ("begin", "commit", "harmless", "ignored", "down")
    return [part for part in parts if part.why or part.role not in wrapping]
