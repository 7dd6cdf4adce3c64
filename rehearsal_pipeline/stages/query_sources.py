"""Queries from files."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.evidence import Consumer
from rehearsal_pipeline.model.files import MIB, read_text
from rehearsal_pipeline.sql.secrets import without_secrets
from rehearsal_pipeline.stages.settings import Settings

MAX_QUERY_BYTES = 8 * MIB
MAX_QUERY_FILES, MAX_TOTAL_BYTES = 250_000, 512 * MIB


def query_files(settings: Settings) -> list[Consumer]:
    files: dict[Path, str] = {}
    for given in (settings.path(name).resolve() for name in settings.queries):
        found = [given]
        if given.is_dir():
            found = list(islice(_files_under(given), MAX_QUERY_FILES + 1))
            if not found:
                raise InvalidInput(f"{given} holds no .sql file.")
        # The patch applies from the project's folder, or else from the one above what was given.
        root = settings.root.resolve()
        base = root if given.is_relative_to(root) else given.parent
        files |= {path: path.relative_to(base).as_posix() for path in found}
    _require_within_limits(files)
    seen: Counter[str] = Counter()
    consumers = []
    for path, name in sorted(files.items(), key=lambda item: item[1]):
        seen[path.stem] += 1
        suffix = f"~{seen[path.stem]}" if seen[path.stem] > 1 else ""
        text = read_text(path, MAX_QUERY_BYTES, verbatim=True)
        consumers.append(
            Consumer(
                id=f"query:{path.stem}{suffix}",
                kind="query",
                origin="query_file",
                path=name,
                definition=without_secrets(text),
            )
        )
    return consumers


def _require_within_limits(files: Collection[Path]) -> None:
    """Before any is read. Leaving some out would hide consumers."""
    if len(files) > MAX_QUERY_FILES:
        raise InvalidInput(f"There are more query files than the limit of {MAX_QUERY_FILES:,}.")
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
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            pending += [path for name in inner if (path := Path(folder, name)).is_symlink()]
            paths = (Path(folder, n) for n in names if n.lower().endswith(".sql") and n[0] != ".")
            yield from (path for path in paths if path.is_file() or not path.exists())


def _refuse(error: OSError) -> None:
    raise InvalidInput(f"Cannot read {error.filename}: {error.strerror}.")
