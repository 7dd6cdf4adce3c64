"""Queries from files."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB, read_query_text
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.postgres.source import is_dsn
from rehearsal_pipeline.sql.queries.recognize import is_all_sql, is_server_log, sql_stem
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.stages.evidence.unread_files import is_prose
from rehearsal_pipeline.workspace.settings import Settings

MAX_QUERY_BYTES = 8 * MIB
MAX_QUERY_FILES, MAX_TOTAL_BYTES = 250_000, 512 * MIB


@dataclass
class QueryFiles:
    queries: list[Consumer] = field(default_factory=list)
    unread: dict[str, Path] = field(default_factory=dict)  # code, logs and the like, by name


def query_files(settings: Settings) -> QueryFiles:
    files = _named_files(settings)
    _require_within_limits([path for path in files if sql_stem(path.name)])
    found, seen = QueryFiles(), Counter[str]()
    for path, name in sorted(files.items(), key=lambda item: item[1]):
        content = _sql_in(path)
        if content is None:
            found.unread[name] = path
            continue
        text, is_patchable = content
        stem = sql_stem(path.name) or path.stem
        seen[stem] += 1
        suffix = f"~{seen[stem]}" if seen[stem] > 1 else ""
        found.queries.append(
            Consumer(
                id=f"query:{stem}{suffix}",
                kind="query",
                origin="query_file",
                path=name,
                is_patchable=is_patchable,
                definition=without_secrets(text),
            )
        )
    return found


def _named_files(settings: Settings) -> dict[Path, str]:
    files: dict[Path, str] = {}
    sources = {settings.path(name).resolve() for name in settings.source if not is_dsn(name)}
    for given in (settings.path(name).resolve() for name in settings.queries):
        found = [given]
        if given.is_dir():
            # sqlc and others keep the schema beside the queries.
            under = (path for path in _files_under(given) if path not in sources)
            found = list(islice(under, MAX_QUERY_FILES + 1))
            if not found:
                raise InvalidInput(f"{given} holds no .sql file.")
        # The patch applies from the project's folder, or else from the one above what was given.
        root = settings.root.resolve()
        base = root if given.is_relative_to(root) else given.parent
        files |= {path: path.relative_to(base).as_posix() for path in found}
    if len(files) > MAX_QUERY_FILES:
        raise InvalidInput(f"There are more query files than the limit of {MAX_QUERY_FILES:,}.")
    return files


def _sql_in(path: Path) -> tuple[str, bool] | None:
    """Its text, and whether a patch can edit it. None for a file that is not SQL."""
    try:
        text, is_patchable = read_query_text(path, MAX_QUERY_BYTES)
    except InvalidInput:
        if sql_stem(path.name) or not path.is_file():
            raise
        return None  # it is too large, or no text, and is still searched for the table's name
    is_sql = not is_server_log(text) if sql_stem(path.name) else is_all_sql(text)
    if not (is_sql or path.is_file()):  # a pipe cannot be read again, to search it
        raise InvalidInput(f"{path} does not hold SQL alone. Give it as a file.")
    return (text, is_patchable) if is_sql else None


def _require_within_limits(files: Collection[Path]) -> None:
    """Before any is read. Leaving some out would hide consumers."""
    with suppress(OSError):  # reading the file will say so
        if sum(path.stat().st_size for path in files) > MAX_TOTAL_BYTES:
            limit = f"{MAX_TOTAL_BYTES // MIB} MiB"
            raise InvalidInput(f"The query files together are larger than the limit of {limit}.")


def _files_under(top: Path) -> Iterator[Path]:
    """Each folder once, linked ones last. What cannot be read must not pass for absent."""
    pending, seen = [top], set[Path]()
    for start in pending:
        for folder, inner, names in os.walk(start, onerror=_refuse):
            if (real := Path(folder).resolve()) in seen:
                inner.clear()
                continue
            seen.add(real)
            inner[:] = sorted(name for name in inner if name[0] != "." or name == ".sqlx")
            pending += [path for name in inner if (path := Path(folder, name)).is_symlink()]
            for path in (Path(folder, name) for name in names if name[0] != "."):
                if sql_stem(path.name):
                    if path.is_file() or not path.exists():  # a broken link is an error
                        yield path
                elif path.is_file() and not is_prose(path):
                    yield path


def _refuse(error: OSError) -> None:
    raise InvalidInput(f"Cannot read {error.filename}: {error.strerror}.")
