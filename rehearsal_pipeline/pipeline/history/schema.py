"""The schema before each migration: the source, if there is one, and the earlier files."""

import logging
import re
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path

from rehearsal_pipeline.migration_tools.tool import Migration, Tool
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB, read_text
from rehearsal_pipeline.model.message import count, message
from rehearsal_pipeline.model.snapshot import Omission
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.sql import script, sqlstates
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.files.migration_file import headline
from rehearsal_pipeline.sql.names import literal, quote, spell
from rehearsal_pipeline.sql.tokens import opening, words
from rehearsal_pipeline.stages.evidence.inputs import InHistory
from rehearsal_pipeline.stages.evidence.sources import AlreadyRead, Read, gather, read_sources
from rehearsal_pipeline.workspace.base_branch import text_before
from rehearsal_pipeline.workspace.settings import Settings

log = logging.getLogger(__name__)

_FIND_TABLE = """SELECT pg_catalog.format('%I.%I', nspname, relname) FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'r' AND relname = {name} AND nspname = coalesce({schema}, nspname)
    ORDER BY NOT pg_catalog.pg_table_is_visible(c.oid), nspname LIMIT 1"""
_LOCAL = re.compile(r"(?i)set\s+(local)\b")
_ON_COMMIT_DROP = re.compile(r"(?i)\bon\s+commit\s+(drop|delete\s+rows)\b")
_DEFINING = re.compile(
    r"(?i)\b(create|alter|drop|rename|grant|revoke)(?!d)|add_?(column|constraint)|migrate\(|\.sql[\"']"
)
_PLACEHOLDER = re.compile(r"\$\{([\w:.-]+)\}")
# The rows, the roles and the server may be other ones in production.
_NOT_THE_FILE_S_FAULT = (*sqlstates.OF_ROWS, sqlstates.INSUFFICIENT_PRIVILEGE, "0A", "55", "58")


class EarlierSchema:
    def __init__(self, tool: Tool, settings: Settings) -> None:
        self._tool, self._settings = tool, settings
        self._read = settings.read if isinstance(settings, AlreadyRead) else read_sources(settings)
        self._loaded: list[Migration] = []
        self.has_tables = any(
            opening(s.sql)[:2] == ["create", "table"] for s in self._read.dump.schema
        )
        if tool.platform:
            self._read.dump.platform = tool.platform
        if (default := tool.default_schema()) and not self._read.live:
            dump = self._read.dump
            dump.read(tool.title, f"CREATE SCHEMA IF NOT EXISTS {quote(default)}")
            dump.locale = dump.locale.model_copy(
                update={"search_path": f"{spell(default)}, public"}
            )

    def fork(self) -> "EarlierSchema":
        """One to which other migrations can be added."""
        other, dump = copy(self), copy(self._read.dump)
        vars(dump).update({name: copy(value) for name, value in vars(dump).items()})
        other._read, other._loaded = replace(self._read, dump=dump), [*self._loaded]
        return other

    def settings(self, new_tables: Iterable[str] = ()) -> InHistory:
        """For the migration that comes next."""
        files = {migration.path for migration in self._loaded}
        descriptions = [
            *self._read.descriptions,
            f"{count(len(files), 'earlier migration')} (recorded)",
        ]
        fields = dict(self._settings) | {
            "source": self._settings.source or (str(self._tool.folder),)
        }
        read = Read(self._read.dump, descriptions, self._read.live)
        return InHistory.model_construct(**fields, read=read, new_tables=frozenset(new_tables))

    def versions(self) -> set[str]:
        """What the source's version table lists. Nothing, if it has no such table or no rows."""
        *schema, name = (self._settings.version_table or self._tool.version_table).split(".")
        where = schema[0] if schema else self._tool.version_schema
        find = _FIND_TABLE.format(name=literal(name), schema=literal(where))
        if self._read.live:
            return self._versions_by(self._read.live.database.texts, find)
        if not (name and any(name in words(step.sql[:200]) for step in self._read.dump.rows)):
            return set()
        source = gather(None, self.settings(), None, None)
        timeout = self._settings.statement_timeout
        with (
            open_sandbox(source.snapshot, source.rows, timeout) as sandbox,
            sandbox.original() as session,
        ):
            return self._versions_by(lambda sql: [row[0] for row in session.run(sql).rows], find)

    def _versions_by(self, ask: Callable[[str], list[str | None]], find: str) -> set[str]:
        queries = (self._tool.versions_query.format(table=table) for table in ask(find))
        return {version for query in queries for version in ask(query) if version}

    def start_from(self, earlier: list[Migration], every: list[Migration]) -> None:
        self._add_version_table(every)
        baselines = [place for place, each in enumerate(earlier) if each.kind == "baseline"]
        for migration in earlier[max(baselines, default=0) :]:
            self.add(migration)

    def _add_version_table(self, migrations: Iterable[Migration]) -> None:
        """Only for a history that refers to it, and takes for granted that the tool has made it."""
        table, columns = self._tool.version_table, self._tool.version_columns
        uses = [
            statement.text
            for migration in migrations
            if columns and table in migration.up.text.lower()
            for statement in script.split(migration.up.text)
            if table in words(statement.text)
        ]
        if uses and opening(uses[0])[:2] != ["create", "table"]:
            self._read.dump.read(
                self._tool.title, f"CREATE TABLE IF NOT EXISTS {table} ({columns})"
            )

    def add_as_it_was(self, repeatable: Migration, before: Migration) -> None:
        """As it is today, it may need what `before` or a later migration adds."""
        text = text_before(repeatable.path, before.path)
        forms = [repeatable] if text is None else self._tool.read(repeatable.path, text)
        for form in (form for form in forms if form.version == repeatable.version):
            loaded = [each.up.text for each in self._loaded if each.version == form.version]
            if loaded[-1:] != [form.up.text]:
                self.add(form)

    def add(self, migration: Migration) -> None:
        dump, name = self._read.dump, _name(migration, self._tool)
        if migration.doubt and _may_define(migration):
            reason = message("file_is_unclear", file=name, doubt=migration.doubt)
            dump.omissions.append(
                Omission(where="source", sql="An earlier migration", reason=reason, kind="include")
            )
        dump.read(name, _without_transaction(migration.up.text))
        self._loaded.append(migration)

    def require_loadable(self) -> None:
        """Raise for the first statement of an earlier file that would fail anywhere."""
        files = {_name(m, self._tool): m for m in self._loaded if m.kind != "repeatable"}
        if not files:
            return
        log.info("Running %s", count(len(files), "earlier migration"))
        source = gather(None, self.settings(), None, None)
        with open_sandbox(
            source.snapshot, source.rows, self._settings.statement_timeout
        ) as sandbox:
            omissions, major = sandbox.omissions, sandbox.major
        is_whole = not any(o.where == "extension" or o.kind == "include" for o in omissions)
        for omission in (
            o for o in omissions if o.reason.code in ("omitted_failed", "omitted_part")
        ):
            name, _, line = omission.where.rpartition(":")
            state = str(omission.reason.params.get("condition", "")).rpartition(" ")[2]
            if name not in files or state.startswith(_NOT_THE_FILE_S_FAULT):
                is_whole &= omission.kind == "rows"
            elif is_whole or state == sqlstates.SYNTAX_ERROR:
                raise _failure(self._tool.folder / name, line, omission, major)


def _may_define(migration: Migration) -> bool:
    """A program that only moves rows leaves the schema of the later migrations as it is."""
    is_sql = migration.path.suffix.lower() == ".sql"
    return is_sql or bool(_DEFINING.search(read_text(migration.path, 8 * MIB)))


def _name(migration: Migration, tool: Tool) -> str:
    """From the folder down. A file of the base branch has the name that it has here."""
    parts, folder = migration.path.resolve().parts, tool.folder.resolve().name
    below = parts[::-1].index(folder) if folder in parts[:-1] else 1
    return "/".join(parts[-below:])


def _failure(path: Path, line: str, omission: Omission, major: int) -> InvalidInput:
    place = f"The earlier migration {path} fails at line {line}"
    if placeholder := _PLACEHOLDER.search(omission.sql):
        return InvalidInput(
            f"{place}: {placeholder[0]} has no value. Give it one in the setting `placeholders`."
        )
    why = omission.reason.params.get("condition") or omission.reason.params.get("error")
    return InvalidInput(
        f"{place}, on PostgreSQL {major}: {headline(omission.sql)} ({why}). If it needs something "
        "from before the first migration, give that as a --source. For another version of "
        "PostgreSQL, give --pg-version."
    )


def _without_transaction(text: str) -> str:
    """A source is loaded statement by statement, so what held until the commit holds to its end."""
    edits, has_temporary = [], False
    for statement in script.split(text):
        keys, start = opening(statement.text), statement.start
        if keys[0] == "lock":
            edits.append(_blanked(text, start, start + len(statement.text)))
        elif local := _LOCAL.match(statement.text):
            edits.append(_blanked(text, start + local.start(1), start + local.end(1)))
        elif keys[0] == "create" and keys[1] in ("temp", "temporary"):
            has_temporary = True
            if clause := _ON_COMMIT_DROP.search(statement.text):
                edits.append(_blanked(text, start + clause.start(), start + clause.end()))
    return apply_edits(text, edits) + ("\n;DISCARD TEMP" if has_temporary else "")


def _blanked(text: str, start: int, end: int) -> Edit:
    return Edit(start, end, re.sub(r"[^\n]", " ", text[start:end]))
