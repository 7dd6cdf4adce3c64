"""Run a migration file as written in a sandbox, to learn what each column change meets."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from rehearsal_pipeline.impact.static.queries import statements_of
from rehearsal_pipeline.model.file_check import UnjudgedStatement
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.model.snapshot import Snapshot
from rehearsal_pipeline.sandbox.sandbox import Sandbox, open_sandbox
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.files.alter import Alteration
from rehearsal_pipeline.sql.files.dump import Dump
from rehearsal_pipeline.sql.files.migration_file import Part, headline
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.sqlstates import (
    ACTIVE_SQL_TRANSACTION,
    DATATYPE_MISMATCH,
    DEPENDENT_OBJECTS_STILL_EXIST,
    DUPLICATE_COLUMN,
    DUPLICATE_TABLE,
    FEATURE_NOT_SUPPORTED,
    INSUFFICIENT_PRIVILEGE,
    INVALID_SCHEMA_NAME,
    SYNTAX_OR_NAME_CLASS,
    UNDEFINED_COLUMN,
    UNDEFINED_FUNCTION,
    UNDEFINED_OBJECT,
    UNDEFINED_TABLE,
    UNSAFE_NEW_ENUM_VALUE_USAGE,
)
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import identifiers, tokenize, words
from rehearsal_pipeline.stages.evidence.query_files import query_files
from rehearsal_pipeline.stages.evidence.sources import SourceContents, gather, open_catalog
from rehearsal_pipeline.stages.request.parse import request_for
from rehearsal_pipeline.workspace.settings import Settings

MAX_CHANGES = 20
NOT_A_CHANGE = "It is not a rename, a drop or a change of type of a table's column."

_INSEPARABLE = "It cannot be tried apart from the other actions of its statement."
_FILE = "migration"
_SESSION_STATE = ("search_path", "role", "TimeZone")
_UNDEFINED = (
    UNDEFINED_TABLE,
    UNDEFINED_COLUMN,
    UNDEFINED_OBJECT,
    UNDEFINED_FUNCTION,
    INVALID_SCHEMA_NAME,
)
# What PostgreSQL says of a schema or a statement, whatever rows and privileges there are.
_CERTAIN = (
    SYNTAX_OR_NAME_CLASS,
    DEPENDENT_OBJECTS_STILL_EXIST,
    FEATURE_NOT_SUPPORTED,
    INVALID_SCHEMA_NAME,
    ACTIVE_SQL_TRANSACTION,
    UNSAFE_NEW_ENUM_VALUE_USAGE,
)
_NAMES_ONLY = (
    *_UNDEFINED,
    DUPLICATE_COLUMN,
    DUPLICATE_TABLE,
    DATATYPE_MISMATCH,
    DEPENDENT_OBJECTS_STILL_EXIST,
    FEATURE_NOT_SUPPORTED,
    ACTIVE_SQL_TRANSACTION,
)
_NOT_IN_A_DUMP = re.compile(r"(role|tablespace|collation|language|server|access method) ")
_COLUMNS = f"""
    SELECT c.oid::int8 AS table_oid, attnum AS number, nspname AS schema, relname AS table,
      attname AS name, atttypid::int8 AS type, atttypmod AS modifier
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    JOIN pg_catalog.pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    WHERE c.oid >= {FIRST_USER_OID} AND relkind IN ('r', 'p', 'v', 'm', 'f')"""
_VISIBLE = f"""
    SELECT oid, proname FROM pg_catalog.pg_proc
    WHERE oid >= {FIRST_USER_OID} AND pg_catalog.pg_function_is_visible(oid)
    UNION SELECT oid, typname FROM pg_catalog.pg_type
    WHERE oid >= {FIRST_USER_OID} AND pg_catalog.pg_type_is_visible(oid)
    UNION SELECT oid, collname FROM pg_catalog.pg_collation
    WHERE oid >= {FIRST_USER_OID} AND pg_catalog.pg_collation_is_visible(oid)
    UNION SELECT oid, '' FROM pg_catalog.pg_operator
    WHERE oid >= {FIRST_USER_OID} AND pg_catalog.pg_operator_is_visible(oid)"""


class Column(NamedTuple):
    table_oid: int
    number: int
    schema: str
    table: str
    name: str
    type: int
    modifier: int

    @property
    def identity(self) -> tuple[int, int]:
        """The table's oid and the column's number, which a rename or a new type leaves alone."""
        return self.table_oid, self.number

    @property
    def place(self) -> tuple[str, str, str]:
        return self.schema, self.table, self.name


@dataclass(frozen=True)
class Change:
    """A column change, and the state in which the file reaches it."""

    line: int
    sql: str
    request: Request
    column: Column
    preceding: str  # a script that leads from the source to that state
    refusal: str | None
    follows_unjudged: bool
    table_altered: bool  # its columns are no longer the source's
    renamed: bool  # the source knows it by another name
    values_intact: bool  # what it reads is still what the source has
    name_reused: bool = False


@dataclass
class DryRun:
    changes: list[Change] = field(default_factory=list)
    unjudged: list[UnjudgedStatement] = field(default_factory=list)
    broken_before: set[str] = field(default_factory=set)  # query files that the source refuses


def dry_run(parts: list[Part], settings: Settings) -> DryRun:
    requests = (request_for(a) for part in parts if not part.why for a in part.actions)
    first = next(filter(None, requests), None)
    if not (first or settings.source):
        run = [p for p in parts if p.why or p.role == "statement"]
        return DryRun(
            unjudged=[UnjudgedStatement(p.line, p.headline, p.why or NOT_A_CHANGE) for p in run]
        )
    inputs = gather(first, settings, None if settings.source else open_catalog(settings), None)
    snapshot = _with_roles_and_extensions(inputs.snapshot, parts)
    with (
        open_sandbox(snapshot, inputs.rows, settings.statement_timeout) as sandbox,
        sandbox.original() as session,
    ):
        broken = {query.id for query in query_files(settings).queries if _fails(session, query)}
        runner = _Runner(sandbox, session, inputs)
        return replace(runner.run(parts), broken_before=broken)


def _with_roles_and_extensions(snapshot: Snapshot, parts: list[Part]) -> Snapshot:
    """As for a dump, roles and extensions are made from parsed statements, before any SQL runs."""
    lifted = Dump(roles={role.name: role for role in snapshot.roles})
    for part in parts:
        if part.role == "statement":
            lifted.read(_FILE, part.sql)
    installed = {extension.name for extension in snapshot.extensions}
    added = (found for name, found in lifted.extensions.items() if name not in installed)
    return snapshot.model_copy(
        update={"roles": tuple(lifted.roles.values()), "extensions": (*snapshot.extensions, *added)}
    )


def _fails(session: Session, query: Consumer) -> bool:
    texts = [statement.text for statement in statements_of(query.definition)]
    return all(map(is_query, texts)) and any(session.describe(for_server(t)).failure for t in texts)


class _Runner:
    def __init__(self, sandbox: Sandbox, session: Session, source: SourceContents) -> None:
        self._sandbox = sandbox
        self._session = session
        self._result = DryRun()
        self._is_faithful = source.origin == "database"  # as the real one would be by now
        self._source = {column.identity: column for column in self._columns()}
        self._state = self._first_state = self._session_state()
        self._script: list[str] = []
        self._script_line = 1
        self._ran_unjudged = self._wrote_rows = False
        self._stopped_at: int | None = None

    def run(self, parts: list[Part]) -> DryRun:
        for part in parts:
            if self._stopped_at is None:
                self._take(part)
            elif part.why or part.role == "statement":
                self._list(part, f"It is not reached, because line {self._stopped_at} is refused.")
        holders = {column.place: column.identity for column in self._columns()}
        for index, change in enumerate(self._result.changes):
            holder = holders.get(change.column.place, change.column.identity)
            self._result.changes[index] = replace(
                change, name_reused=holder != change.column.identity
            )
        return self._result

    def _take(self, part: Part) -> None:
        if part.role == "statement":
            self._statement(part)
            return
        failure = None
        if part.role == "begin":
            self._session.begin()
        elif part.role == "commit":
            failure = self._session.commit()
            self._is_faithful &= failure is None
        elif part.role == "search_path":
            failure = self._session.attempt(part.sql).failure
        elif part.role == "harmless":
            with self._session.scratch():  # the file's timeouts are not for our statements
                failure = self._session.run(part.sql).failure
        self._is_faithful &= part.role != "opaque"
        if failure:
            self._list_failure(part, failure)
        elif part.why:
            self._list(part, part.why)

    def _statement(self, part: Part) -> None:
        self._note_session_state(part.line)
        changes, unjudged = self._actions(part)
        sorted_out = Dump()
        sorted_out.read(_FILE, _as_script(part))
        steps = [step for step in (*sorted_out.schema, *sorted_out.rows) if step.where != _FILE]
        replies = (self._session.attempt(step.sql, copy_data=step.copy_data) for step in steps)
        failure = next((reply.failure for reply in replies if reply.failure), None)
        if failure is None:
            unjudged += [
                UnjudgedStatement(c.line, headline(c.sql), _INSEPARABLE)
                for c in changes
                if c.refusal
            ]
            changes = [change for change in changes if not change.refusal]
            self._result.unjudged += unjudged
        elif changes and changes[-1].refusal and self._is_refusal(failure, of_change=True):
            self._result.unjudged += unjudged
            self._stopped_at = part.line
        else:
            self._list_failure(part, failure, of_change=bool(changes))
            changes = []
        if failure is None and not (unjudged or changes):
            self._list(part, part.why or NOT_A_CHANGE)
        # Rows that fail for want of other rows leave the schema as it would be.
        lacks_rows = failure and sorted_out.rows and not part.sql.lower().startswith("do")
        self._is_faithful &= not (sorted_out.omissions or (failure and not lacks_rows))
        self._wrote_rows |= bool(sorted_out.rows)
        self._ran_unjudged |= bool(unjudged) or not changes
        self._append(part.line, _as_script(part))
        self._result.changes += changes

    def _actions(self, part: Part) -> tuple[list[Change], list[UnjudgedStatement]]:
        """Try the actions one at a time, and undo them."""
        changes: list[Change] = []
        unjudged: list[UnjudgedStatement] = []
        if not any(map(request_for, part.actions)):
            return changes, unjudged
        done: list[Alteration] = []
        failure = None
        with self._session.scratch():
            for action in part.actions:
                found: Change | str = _INSEPARABLE
                if failure is None:
                    found = self._change(part, action, done, follows_unjudged=bool(unjudged))
                    failure = self._session.attempt(action.sql).failure
                    done.append(action)
                if isinstance(found, Change) and (
                    len(self._result.changes) + len(changes) >= MAX_CHANGES
                ):
                    found = f"At most {MAX_CHANGES} column changes of a file are judged."
                if isinstance(found, str):
                    unjudged.append(
                        UnjudgedStatement(part.line_of(action), headline(action.sql), found)
                    )
                else:
                    changes.append(replace(found, refusal=_words_for(failure) if failure else None))
        return changes, unjudged

    def _change(
        self, part: Part, action: Alteration, done: list[Alteration], *, follows_unjudged: bool
    ) -> Change | str:
        """The change, or why it cannot be judged."""
        request = request_for(action)
        if request is None:
            return NOT_A_CHANGE
        name = quote(*filter(None, (action.schema, action.table)))
        found = self._session.attempt("SELECT pg_catalog.to_regclass($1)::oid", [name]).rows
        table = self._columns(int(found[0][0] or 0) if found else 0)
        column = next((column for column in table if column.name == action.column), None)
        if column is None:
            return "The source has no such column here, so there is nothing to judge."
        if column.identity not in self._source:
            return "The file itself adds this column, so no consumer depends on it yet."
        read = identifiers(action.using or "")
        if any(other.column in read for other in done if request_for(other)):
            return "Its USING reads a column that the same statement changes."
        if self._state[0] != self._first_state[0]:
            if self._depends_on_path(action):
                return "The search path decides what its type or USING means. Qualify the names."
            request = request.model_copy(update={"schema_name": column.schema})
        original = {c for c in self._source.values() if c.table_oid == column.table_oid}
        inputs = {c for c in table if c.name in read or c is column}
        return Change(
            line=part.line_of(action),
            sql=action.sql,
            request=request,
            column=column,
            preceding="".join([*self._script, *(f"{other.sql};" for other in done)]),
            refusal=None,
            follows_unjudged=self._ran_unjudged or follows_unjudged,
            table_altered=set(table) != original,
            renamed=self._source[column.identity].place != column.place,
            values_intact=inputs <= original
            and not self._wrote_rows
            and not self._converted(inputs),
        )

    def _converted(self, columns: Iterable[Column]) -> bool:
        """USING can rewrite a column's values and leave its type as it was."""
        changed = {change.column.identity for change in self._result.changes}
        return any(column.identity in changed for column in columns)

    def _depends_on_path(self, action: Alteration) -> bool:
        """A proof runs under the source's search path, and not the file's."""
        if action.action != "AT_AlterColumnType":
            return False
        tokens = tokenize(f"( {action.to} {action.using or ''}")
        names = {token.name for before, token in pairwise(tokens) if before.key != "."}
        if action.using:
            names.add("")  # which stands for every operator
        here = set(self._session.execute(_VISIBLE))
        with self._session.scratch():
            self._session.execute("SET LOCAL search_path TO DEFAULT")
            there = set(self._session.execute(_VISIBLE))
        return any(name in names for _, name in here ^ there)

    def _is_refusal(self, failure: Failure, *, of_change: bool) -> bool:
        """Whether the real database would fail too, and it is not for something we lack."""
        state = failure.sqlstate
        if (
            not self._is_faithful
            or state == INSUFFICIENT_PRIVILEGE
            or _NOT_IN_A_DUMP.match(failure.message)
        ):
            return False
        if state in _UNDEFINED:
            named = re.findall(r'"([^"]+)"|([\w$]+)\(', failure.message)
            names = {(quoted or called).split(".")[-1] for quoted, called in named}
            return not any(
                (lost.where == "extension" and state != UNDEFINED_COLUMN)
                or lost.kind == "include"
                or (lost.kind != "rows" and names & words(lost.sql))
                for lost in self._sandbox.omissions
            )
        return of_change or failure.sqlstate.startswith(_CERTAIN)

    def _list_failure(self, part: Part, failure: Failure, *, of_change: bool = False) -> None:
        defines = part.sql.lower().startswith(("alter", "create", "drop"))
        said = _words_for(failure) if defines else failure.condition
        if self._is_refusal(failure, of_change=of_change or part.role == "harmless"):
            self._stopped_at = part.line
            self._list(part, f"PostgreSQL refuses it ({said}).", refused=True)
        else:
            self._list(part, f"It fails in the sandbox ({said}), which may lack what it needs.")

    def _list(self, part: Part, reason: str, *, refused: bool = False) -> None:
        self._result.unjudged.append(UnjudgedStatement(part.line, part.headline, reason, refused))

    def _columns(self, table: int | None = None) -> list[Column]:
        only = "" if table is None else f" AND c.oid = {table}"
        return [Column(**found) for found in self._session.records(_COLUMNS + only)]

    def _session_state(self) -> tuple[str | None, ...]:
        shown = ", ".join(f"pg_catalog.current_setting('{name}')" for name in _SESSION_STATE)
        return self._session.execute(f"SELECT {shown}")[0]

    def _note_session_state(self, line: int) -> None:
        """The script has no transactions, so it states what SET LOCAL and COMMIT left in force."""
        before, self._state = self._state, self._session_state()
        for name, old, new in zip(_SESSION_STATE, before, self._state, strict=True):
            if old != new:
                self._append(line, f"SELECT set_config('{name}', {literal(new)}, false);")

    def _append(self, line: int, sql: str) -> None:
        """On the line that it has in the file, which is how the loader's remarks name it."""
        self._script.append("\n" * (line - self._script_line) + sql)
        self._script_line += self._script[-1].count("\n")


def _as_script(part: Part) -> str:
    return f"{part.sql};" + ("" if part.copy_data is None else f"\n{part.copy_data}\\.\n")


def _words_for(failure: Failure) -> str:
    """PostgreSQL's message where it has only names in it. Other messages may quote a value."""
    names_only = failure.sqlstate in _NAMES_ONLY and not failure.nested
    return failure.message if names_only else failure.condition
