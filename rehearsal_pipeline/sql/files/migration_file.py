"""Cut a migration into its statements, and tell which of them the server is to get."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.code.plpgsql import Block, Fragment, read_plpgsql
from rehearsal_pipeline.sql.files.alter import Alteration, actions_of
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.sql.syntax import Unreadable, find, parse, try_parse
from rehearsal_pipeline.sql.tokens import body_of, opening, scan

Role = Literal[
    "begin",
    "commit",
    "rollback",
    "setting",  # that changes neither a name's meaning nor a value
    "ignored",  # neither run nor judged, and it need not be
    "psql_command",  # not run, and it could have done anything
    "placeholder",  # likewise: a tool or psql fills in a part of it
    "statement",
]

_TRANSACTION_ROLES: dict[int, Role] = {
    pb.TRANS_STMT_BEGIN: "begin",
    pb.TRANS_STMT_START: "begin",
    pb.TRANS_STMT_COMMIT: "commit",
    pb.TRANS_STMT_ROLLBACK: "rollback",
}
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
    r"(?i)(UPDATE|INSERT\s+INTO|DELETE\s+FROM)\s+(\w+\.)?alembic_version\b(?!\.)"
    r"(\s|[(),=]|'[\w.-]+'|(\w+\.){0,2}version_num\b|(SET|WHERE|VALUES|RETURNING)\b)+"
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
    actions: tuple[Alteration, ...] = ()  # of an ALTER TABLE
    copy_data: str | None = None
    syntax_error: str | None = None  # by our parser. A later PostgreSQL may yet accept it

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


def read_migration(text: str) -> list[Part]:
    return list(_parts(text))


def _parts(text: str) -> Iterator[Part]:
    for statement in script.split(text):
        require_shallow(statement.text, f"The statement at line {statement.line}")
        yield _read(statement)


def _read(statement: script.Statement) -> Part:
    sql = statement.text
    part = Part(statement.line, sql, copy_data=statement.copy_data)
    if _HARMLESS_PSQL.fullmatch(sql) or _ALEMBIC_STAMP.fullmatch(sql):
        return replace(part, role="ignored")
    if statement.is_psql_command:
        return replace(part, role="psql_command")
    tree, has_placeholder = None, bool(_PLACEHOLDER.search(sql))
    try:
        tree = parse(sql)
    except Unreadable as error:
        part = replace(part, syntax_error=str(error))
        has_placeholder |= any(token.key == ":" for token in scan(sql))
    if has_placeholder:
        return replace(part, role="placeholder")
    return replace(part, role=_role(sql, tree), actions=tuple(actions_of(sql, tree)))


def _role(sql: str, tree: Any) -> Role:
    if isinstance(tree, pb.TransactionStmt):
        return _TRANSACTION_ROLES.get(tree.kind, "statement")
    if isinstance(tree, pb.VariableSetStmt) and (
        tree.name.lower() in _HARMLESS_SETTINGS or _AS_ASSUMED.fullmatch(sql)
    ):
        return "setting"
    return "statement"


def only_statement(parts: list[Part]) -> Part | None:
    """The one statement of a script that has nothing else but timeouts and a transaction."""
    kept = [part for part in parts if part.role not in ("setting", "ignored")]
    roles = [part.role for part in kept]
    if roles == ["begin", "statement", "commit"]:
        is_plain = "only" not in opening(kept[0].sql, 12) and "chain" not in opening(kept[2].sql)
        return kept[1] if is_plain else None
    return kept[0] if roles == ["statement"] else None


def fragments_of(sql: str) -> list[Fragment]:
    """The statements and expressions in the PL/pgSQL of a DO block or a CREATE FUNCTION."""
    body = body_of(sql) if opening(sql)[0] in ("do", "create") else None
    try:
        return read_plpgsql(body.value, (Block(),)).fragments if body else []
    except Unreadable:
        return []


def with_inner_statements(sql: str) -> list[str]:
    """The statement itself, and those that are spelled out in it if it is a DO block."""
    inner = fragments_of(sql) if opening(sql)[0] == "do" else []
    return [sql, *(fragment.text for fragment in inner if fragment.kind == "statement")]


def roles_in(sql: str) -> list[str]:
    """The roles that a statement gives something to, or takes something from."""
    trees = filter(None, map(try_parse, with_inner_statements(sql)))
    specs = (spec for tree in trees for spec in find(tree, pb.RoleSpec))
    names = [spec.rolename for spec in specs if spec.rolename]
    if isinstance(tree := try_parse(sql), pb.VariableSetStmt) and tree.name == "role":
        names += [value.a_const.sval.sval for value in tree.args]
    return [name for name in dict.fromkeys(names) if name != "none"]
