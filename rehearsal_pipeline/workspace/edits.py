"""Change several of a team's files, all or none, and only those that git could bring back."""

import codecs
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.workspace.base_branch import is_held

Edits = Mapping[Path, bytes | None]  # with None, the file is removed
_MARKED = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def encoded_like(model: bytes, text: str, exact_lines: str | None = None) -> bytes:
    """With the encoding, byte-order mark and line ends of `model`. `exact_lines` keep their LF."""
    mark = next((mark for mark in _MARKED if model.startswith(mark)), b"")
    codec = _MARKED.get(mark) or json.detect_encoding(model)
    if "\r\n" in model.decode(codec, "replace"):
        kept = f"^(?:{exact_lines})\n|" if exact_lines else ""
        text = re.sub(f"(?m){kept}(?P<end>\n)", lambda m: "\r\n" if m["end"] else m[0], text)
    return mark + text.encode(codec)


def without_unchanged(edits: Edits) -> Edits:
    return {path: data for path, data in edits.items() if data != _content(path)}


def obstacles(edits: Edits) -> Iterator[Message]:
    for path in filter(os.path.lexists, edits):
        if not is_held(path):
            shown = Path(os.path.relpath(path)).as_posix()
            yield message("fix_not_held", file=shown, is_link=path.is_symlink())


def apply(edits: Edits, model: Path) -> None:
    """A new file gets the permissions of `model`."""
    before = {path: (_content(path), _mode(path)) for path in edits}
    usual = _mode(model)
    try:
        # Removals come last, so that a kill loses nothing even outside git.
        for path, data in sorted(edits.items(), key=lambda edit: edit[1] is None):
            _put(path, data, before[path][1] or usual)
    except BaseException as error:
        for path, (data, mode) in before.items():
            with suppress(OSError):
                if _content(path) != data or data is None:
                    _put(path, data, mode)
        if isinstance(error, OSError):
            raise EnvironmentFailure(
                f"Cannot write {error.filename}: {error.strerror}. Nothing was changed."
            ) from error
        raise


def _put(path: Path, data: bytes | None, mode: int | None) -> None:
    if data is None:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # a migration's own folder goes with its last file
            path.parent.rmdir()
        return
    write_atomically(path, data)
    if mode:
        path.chmod(mode)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _mode(path: Path) -> int | None:
    return path.stat().st_mode & 0o777 if path.is_file() else None
