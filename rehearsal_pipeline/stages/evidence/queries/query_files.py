"""Queries from the files and folders that `--queries` names."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.psql import FIRST_LINE
from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.model.message import Message, first_few, message
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.postgres.source import is_dsn
from rehearsal_pipeline.sql.files.server_log import ServerLog
from rehearsal_pipeline.sql.queries.in_code import SourceFile
from rehearsal_pipeline.sql.queries.recognize import sql_stem
from rehearsal_pipeline.sql.redaction.secrets import MASK, without_secrets
from rehearsal_pipeline.stages.evidence.queries.query_content import (
    CheckedQuery,
    ContentReader,
    SqlFile,
)
from rehearsal_pipeline.workspace.repository import files_under
from rehearsal_pipeline.workspace.settings import Settings

MAX_QUERY_FILES = 250_000
MAX_TOTAL_BYTES = 512 * MIB
MAX_KEPT_BYTES = 64 * MIB  # of files that are not SQL


@dataclass
class QueryFiles:
    queries: list[Consumer] = field(default_factory=list)
    lines: dict[str, tuple[int, int]] = field(default_factory=dict)  # as the notes keep them
    shared_files: dict[str, str] = field(default_factory=dict)  # as the evidence keeps them
    # By name, the files that may hold more than their statements: code, logs and anything else.
    unread: dict[str, Path] = field(default_factory=dict)
    code: dict[str, SourceFile] = field(default_factory=dict, repr=False)
    logs: dict[str, ServerLog] = field(default_factory=dict, repr=False)
    # The rest are searched once the table is known. What fits here need not be read again for that.
    unread_bytes: dict[str, bytes] = field(default_factory=dict, repr=False)
    left_out: dict[str, str] = field(default_factory=dict)  # each with what it is instead
    _ids: Counter[str] = field(default_factory=Counter, repr=False)

    @property
    def remarks(self) -> Iterator[Message]:
        for kind in sorted(set(self.left_out.values())):
            names = sorted(name for name, found in self.left_out.items() if found == kind)
            shortest = sorted(names, key=lambda name: name.count("/"))
            yield message("queries_left_out", kind=kind, paths=first_few(shortest))

    def add_sql(self, path: str, stem: str, file: SqlFile) -> None:
        file_id, is_captured = self._free(f"query:{stem}"), file.text.startswith(FIRST_LINE)
        if len(file.named) < 2:  # then the file is the query, and has the id
            sql = file.named[0].sql if file.named else file.text
            is_as_written = not file.named or sql == file.named[0].written
            if is_as_written:
                self._add(
                    file_id, path, file.text, is_patchable=file.is_utf8, is_captured=is_captured
                )
            else:
                above = file.text.removesuffix(file.named[0].written)
                self._add(file_id, path, above + sql, is_patchable=False)
            return
        key = digest_of(file.text.encode())
        self.shared_files[key] = file.text
        for query in file.named:
            is_patchable = file.is_utf8 and query.sql == query.written and MASK not in file.text
            self._add(
                self._free(f"{file_id}/{query.name}") if query.name else file_id,
                path,
                query.sql,
                (query.line, query.line + query.written.count("\n")),
                name=query.name,
                is_patchable=is_patchable,
                is_captured=is_captured,
                part_of=key if is_patchable else None,
            )

    def add_code(self, path: str, file_name: str, file: SourceFile) -> None:
        self.code[path] = file
        file_id = self._free(f"query:{file_name}") if file.statements else ""
        for statement in file.statements:
            self._add(
                self._free(f"{file_id}/{statement.name}"),
                path,
                without_secrets(statement.sql),
                statement.lines,
                name=statement.name,
                is_patchable=False,
                is_built=statement.is_built,
                reads_by_position=statement.reads_by_position,
            )

    def add_checked(self, path: str, query: CheckedQuery) -> None:
        """sqlx names the file by this digest too. Its macros take each column by its number."""
        name = self._free(f"query:sqlx-{short(digest_of(query.sql.encode()), 10)}")
        by_position = "*" in query.sql
        self._add(name, path, query.sql, (1, 1), is_patchable=False, reads_by_position=by_position)

    def _add(
        self, id: str, path: str, sql: str, lines: tuple[int, int] | None = None, **fields: Any
    ) -> None:
        self.queries.append(
            Consumer(id=id, kind="query", origin="query_file", path=path, definition=sql, **fields)
        )
        if lines:
            self.lines[id] = lines

    def _free(self, wanted: str) -> str:
        self._ids[wanted] += 1
        return wanted if self._ids[wanted] == 1 else f"{wanted}~{self._ids[wanted]}"


def query_files(settings: Settings) -> QueryFiles:
    files, reader = QueryFiles(), ContentReader()
    names = _named_files(settings, files.left_out)
    _require_within_limits([path for path in names if sql_stem(path.name)])
    given = {settings.path(name).resolve() for name in settings.queries}
    room = MAX_KEPT_BYTES
    for path, name in sorted(names.items(), key=lambda item: item[1]):
        content, data = reader.read(path)
        if isinstance(content, SqlFile):
            if content.is_schema and path not in given:
                files.left_out[name] = "schema"
            else:
                files.add_sql(name, sql_stem(path.name) or path.stem, content)
            continue
        if not path.is_file():  # the sweep could not look at a pipe again
            raise InvalidInput(f"{path} does not hold SQL alone. Give it as a file.")
        if isinstance(content, CheckedQuery):
            files.add_checked(name, content)
            continue
        files.unread[name] = path
        if isinstance(content, SourceFile):
            files.add_code(name, path.name, content)
        elif isinstance(content, ServerLog):
            files.logs[name] = content
        elif data and len(data) <= room:
            files.unread_bytes[name] = data
            room -= len(data)
    reader.keep()
    return files


def _named_files(settings: Settings, left_out: dict[str, str]) -> dict[Path, str]:
    """Each file, with the name that a patch calls it by."""
    files: dict[Path, str] = {}
    sources = {settings.path(name).resolve() for name in settings.source if not is_dsn(name)}
    tops = [settings.path(name).resolve() for name in settings.queries]
    for given in tops:
        paths, others = [given], dict[Path, str]()
        if given.is_dir():
            # sqlc and others keep the schema beside the queries.
            under = (path for path in files_under(given, others) if path not in sources)
            paths = list(islice(under, MAX_QUERY_FILES + 1))
            if not paths:
                raise InvalidInput(f"{given} holds no .sql file, source code or log.")
        # The patch applies from the project's folder, or else from the one above what was given.
        root = settings.root.resolve()
        base = root if given.is_relative_to(root) else given.parent
        files |= {path: path.relative_to(base).as_posix() for path in paths}
        left_out |= {p.relative_to(base).as_posix(): k for p, k in others.items() if p not in tops}
    if len(files) > MAX_QUERY_FILES:
        raise InvalidInput(f"There are more query files than the limit of {MAX_QUERY_FILES:,}.")
    return files


def _require_within_limits(files: Collection[Path]) -> None:
    """Too much is refused outright, since leaving some files out would hide consumers."""
    with suppress(OSError):  # reading the file will say so
        if sum(path.stat().st_size for path in files) > MAX_TOTAL_BYTES:
            limit = f"{MAX_TOTAL_BYTES // MIB} MiB"
            raise InvalidInput(f"The query files together are larger than the limit of {limit}.")
