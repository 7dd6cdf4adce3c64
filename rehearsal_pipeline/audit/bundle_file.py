"""A bundle's bytes: JSON lines, of which the last is a digest of all the others.

It is no archive, so it holds no path, no link and nothing that grows when it is unpacked.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from rehearsal_pipeline.model.base import FORMAT_VERSION, Frozen, digest_of
from rehearsal_pipeline.model.errors import InvalidInput, LaterFormat, Tampered
from rehearsal_pipeline.model.files import KIB, MIB
from rehearsal_pipeline.store.journal import Entry

MAX_BYTES, MAX_LINES = 1024 * MIB, 10_000
_HEADER = re.compile(rb'\{"rehearsal_bundle": (\d{1,9}), "change": "([a-z0-9_-]{1,100})"\}\n')


class EntryLine(Frozen):
    kind: Literal["entry"]
    entry: Entry


class FileLine(Frozen):
    kind: Literal["file", "rows"]
    name: str = Field(pattern=r"^[a-z_]{1,40}\.[a-z]{1,10}$")
    text: str


Item = Annotated[EntryLine | FileLine, Field(discriminator="kind")]
_ITEM: TypeAdapter[Item] = TypeAdapter(Item)


def encode(change: str, items: Iterable[Item]) -> bytes:
    header = json.dumps({"rehearsal_bundle": FORMAT_VERSION, "change": change}).encode()
    lines = [header, *(item.canonical() for item in items)]
    body = b"".join(line + b"\n" for line in lines)
    data = body + _last_line(digest_of(body))
    _require_within_limits(f"The bundle of {change}", len(data), len(lines) + 1)
    return data


def is_bundle(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_HEADER.fullmatch(file.readline(KIB)))


def decode(path: Path) -> tuple[str, Iterator[Item]]:
    """The change that it is about, and its contents. Nothing is parsed unless the digest holds."""
    if not path.is_file():
        raise InvalidInput(f"There is no file {path}.")
    _require_within_limits(str(path), path.stat().st_size, 0)
    with path.open("rb") as file:
        if not (header := _HEADER.fullmatch(file.readline(KIB))):
            raise InvalidInput(f"{path} is not a bundle from `rehearsal export`.")
        lines = [header[0]]
        for line in file:
            lines.append(line)
            _require_within_limits(str(path), file.tell(), len(lines))
    body = hashlib.sha256()
    for line in lines[:-1]:
        body.update(line)
    if lines[-1] != _last_line(f"sha256:{body.hexdigest()}"):
        raise Tampered(f"{path} does not match its digest. It was changed or cut short.")
    if int(header[1]) > FORMAT_VERSION:
        raise LaterFormat(f"{path} was written by a later Rehearsal. Upgrade.")
    return header[2].decode(), _items(path, lines[1:-1])


def _items(path: Path, lines: list[bytes]) -> Iterator[Item]:
    for number, line in enumerate(lines, 2):
        try:
            yield _ITEM.validate_json(line)
        except ValidationError:
            raise Tampered(f"Line {number} of {path} is nothing that a bundle holds.") from None


def _last_line(digest: str) -> bytes:
    return json.dumps({"digest": digest}).encode() + b"\n"


def _require_within_limits(what: str, size: int, lines: int) -> None:
    if size > MAX_BYTES or lines > MAX_LINES:
        limit = f"{MAX_BYTES // MIB:,} MiB and {MAX_LINES:,} lines"
        raise InvalidInput(f"{what} is larger than the limit of {limit}.")
