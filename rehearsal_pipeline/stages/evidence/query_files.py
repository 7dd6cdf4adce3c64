"""Queries from the files and folders that `--queries` names."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB, decode, read_bytes
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.postgres.source import is_dsn
from rehearsal_pipeline.sql.queries.recognize import is_all_sql, is_server_log, sql_stem
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.workspace.settings import Settings

MAX_QUERY_BYTES = 8 * MIB
MAX_QUERY_FILES = 250_000
MAX_TOTAL_BYTES = 512 * MIB
MAX_KEPT_BYTES = 64 * MIB  # of files that are not SQL
_PROSE_SUFFIXES = (".md", ".markdown", ".rst", ".adoc")
_PROSE_NAMES = ("readme", "license", "licence", "changelog", "notice", "contributing", "authors")


@dataclass
class QueryFiles:
    queries: list[Consumer] = field(default_factory=list)
    unread: dict[str, Path] = field(default_factory=dict)  # code, logs and the like, by name
    # They are searched once the table is known. What fits here need not be read again for that.
    unread_bytes: dict[str, bytes] = field(default_factory=dict, repr=False)


def query_files(settings: Settings) -> QueryFiles:
    names = _named_files(settings)
    _require_within_limits([path for path in names if sql_stem(path.name)])
    files = QueryFiles()
    stems: Counter[str] = Counter()
    room = MAX_KEPT_BYTES
    for path, name in sorted(names.items(), key=lambda item: item[1]):
        data, text = _read(path)
        if text is None or not _is_sql(path, text):
            if not path.is_file():  # the sweep could not look at a pipe again
                raise InvalidInput(f"{path} does not hold SQL alone. Give it as a file.")
            files.unread[name] = path
            if data and len(data) <= room:
                files.unread_bytes[name] = data
                room -= len(data)
            continue
        stem = sql_stem(path.name) or path.stem
        stems[stem] += 1
        suffix = f"~{stems[stem]}" if stems[stem] > 1 else ""
        files.queries.append(
            Consumer(
                id=f"query:{stem}{suffix}",
                kind="query",
                origin="query_file",
                path=name,
                is_patchable=not _is_binary_to_git(data),
                definition=without_secrets(text),
            )
        )
    return files


def _named_files(settings: Settings) -> dict[Path, str]:
    """Each file, with the name that a patch calls it by."""
    files: dict[Path, str] = {}
    sources = {settings.path(name).resolve() for name in settings.source if not is_dsn(name)}
    for given in (settings.path(name).resolve() for name in settings.queries):
        paths = [given]
        if given.is_dir():
            # sqlc and others keep the schema beside the queries.
            under = (path for path in _files_under(given) if path not in sources)
            paths = list(islice(under, MAX_QUERY_FILES + 1))
            if not paths:
                raise InvalidInput(f"{given} holds no .sql file.")
        # The patch applies from the project's folder, or else from the one above what was given.
        root = settings.root.resolve()
        base = root if given.is_relative_to(root) else given.parent
        files |= {path: path.relative_to(base).as_posix() for path in paths}
    if len(files) > MAX_QUERY_FILES:
        raise InvalidInput(f"There are more query files than the limit of {MAX_QUERY_FILES:,}.")
    return files


def _read(path: Path) -> tuple[bytes, str | None]:
    """The bytes and the text. A file without a SQL suffix may be too large, or no text at all."""
    data = b""
    try:
        data = read_bytes(path, MAX_QUERY_BYTES)
        if _is_binary_to_git(data):
            return data, decode(data, path)
        # A patch has to fit the file, so its byte-order mark and its line ends stay.
        return data, decode(data, path, "utf-8", newline="")
    except InvalidInput:
        if sql_stem(path.name) or not path.is_file():
            raise
        return data, None


def _is_binary_to_git(data: bytes) -> bool:
    """True of UTF-16, which a patch therefore cannot edit."""
    return b"\0" in data


def _is_sql(path: Path, text: str) -> bool:
    return not is_server_log(text) if sql_stem(path.name) else is_all_sql(text)


def _is_prose(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(_PROSE_SUFFIXES) or name.removesuffix(".txt") in _PROSE_NAMES


def _require_within_limits(files: Collection[Path]) -> None:
    """Too much is refused outright, since leaving some files out would hide consumers."""
    with suppress(OSError):  # reading the file will say so
        if sum(path.stat().st_size for path in files) > MAX_TOTAL_BYTES:
            limit = f"{MAX_TOTAL_BYTES // MIB} MiB"
            raise InvalidInput(f"The query files together are larger than the limit of {limit}.")


def _files_under(top: Path) -> Iterator[Path]:
    """Each folder once, linked ones last. What cannot be read must not pass for absent."""
    pending = [top]
    seen: set[Path] = set()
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
                elif path.is_file() and not _is_prose(path):
                    yield path


def _refuse(error: OSError) -> None:
    raise InvalidInput(f"Cannot read {error.filename}: {error.strerror}.")
