"""A catalog made of DataHub's own metadata files, as its file sink and data packs write them."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.emitter.mcp_builder import mcps_from_mce
from datahub.metadata import schema_classes as dh
from filelock import FileLock

from rehearsal_pipeline.catalog.client.edges import EDGE_ASPECTS, edges_of
from rehearsal_pipeline.catalog.client.interface import A, Aspect, Edge, Entity, Proposal
from rehearsal_pipeline.catalog.client.patching import patched
from rehearsal_pipeline.catalog.client.unreadable import from_line, malformed
from rehearsal_pipeline.catalog.client.urns import dataset_of
from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.model.files import MIB, read_text, write_atomically
from rehearsal_pipeline.model.message import Message, message

MAX_FILE_BYTES = 512 * MIB
# A recording has these files besides.
CHECKSUMS = "SHA256SUMS"
UNREADABLE = "unreadable.txt"
ASKED = "asked.txt"
QUERIES = ("queries",)  # in place of the kinds of edge, in a question
WRITE_BACK_SUFFIX = ".rehearsal.json"

# One write to an aspect: parsed already, or a proposal to parse when it is asked for.
Write = Aspect | dict[str, Any]


class NotACatalogFile(InvalidInput):
    """It is not JSON, or not DataHub's metadata."""


class RecordingAltered(InvalidInput):
    """A file of a recording was edited, added or removed."""


class IncompleteDataPack(InvalidInput):
    """Its index lists a file that is not there."""


class FileCatalog:
    """Later writes win. Ours go to a file of their own, which re-ingestion does not replace."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.description = f"catalog files at {path} (recorded)"
        self.unreadable: set[Message] = set()
        self._malformed: dict[Message, str] = {}  # malformed aspects, each with its raw text
        self._writes: dict[str, dict[str, list[Write]]] = {}
        self._asked: set[str] | None = None  # all that a recording can answer
        if path.is_dir():
            self._ours = path / f"decisions{WRITE_BACK_SUFFIX}"
            files = [file for file in _files_under(path) if file != self._ours]
            if (path / CHECKSUMS).exists():
                _check_recording(path, files)
                lines = read_text(path / UNREADABLE, MAX_FILE_BYTES).splitlines()
                self.unreadable.update(map(from_line, lines))
                if (path / ASKED).exists():
                    self._asked = set(read_text(path / ASKED, MAX_FILE_BYTES).splitlines())
            if not files:
                raise InvalidInput(f"The catalog folder {path} has no .json file.")
        else:
            self._ours = path.with_suffix(WRITE_BACK_SUFFIX)
            files = [path]
        if self._ours.exists():
            files.append(self._ours)
        for file in files:
            self._index(file)

    def _index(self, file: Path) -> None:
        for number, item in enumerate(_items(file), 1):
            try:
                if "proposedSnapshot" in item:
                    event = dh.MetadataChangeEventClass.from_obj(item)
                    for proposal in mcps_from_mce(event):
                        assert proposal.entityUrn and proposal.aspectName and proposal.aspect
                        self._note(proposal.entityUrn, proposal.aspectName, proposal.aspect)
                elif item.get("changeType") == "DELETE" and not item.get("aspectName"):
                    self._writes.pop(item["entityUrn"], None)
                elif "bucket" not in item:  # usage statistics in their oldest form
                    self._note(item["entityUrn"], item["aspectName"], item)
            except Exception as error:  # the SDK raises many kinds for a malformed record
                raise NotACatalogFile(
                    f"{file}: item {number} is not a DataHub metadata change event or proposal."
                ) from error

    def _note(self, urn: str, aspect: str, write: Write) -> None:
        if not urn.startswith("urn:li:"):
            raise ValueError(urn)
        self._writes.setdefault(urn, {}).setdefault(aspect, []).append(write)

    def aspects(self, urns: Iterable[str], kinds: Sequence[type[Aspect]]) -> dict[str, Entity]:
        entities = {}
        wanted: list[type[Aspect]] = [*kinds, dh.StatusClass]
        for urn in urns:
            entities[urn] = Entity(urn, exists=urn in self._writes)
            for kind in wanted:
                if (aspect := self._aspect(urn, kind, self.unreadable)) is not None:
                    entities[urn].aspects[kind.ASPECT_NAME] = aspect
        return entities

    def _aspect(self, urn: str, kind: type[Aspect], faults: set[Message]) -> Aspect | None:
        value: Aspect | None = None
        try:
            for write in self._writes.get(urn, {}).get(kind.ASPECT_NAME, []):
                latest = _applied(value, write, kind)
                # A time series keeps its newest value, whatever the order of the file.
                if latest is None or _time_of(latest) >= _time_of(value):
                    value = latest
        except Exception:  # the SDK raises many kinds for a malformed aspect
            faults.add(malformed(urn, kind.ASPECT_NAME))
        return value

    def _having(self, kind: type[A]) -> Iterator[tuple[str, A]]:
        for urn, aspects in self._writes.items():
            if kind.ASPECT_NAME in aspects:
                faults: set[Message] = set()
                value = self._aspect(urn, kind, faults)
                for fault in faults:
                    self._malformed[fault] = str(aspects[kind.ASPECT_NAME])
                if isinstance(value, kind):
                    yield urn, value

    def _note_malformed(self, urns: Collection[str]) -> None:
        """An unreadable aspect is missing evidence only if it mentions what was asked about."""
        self.unreadable |= {w for w, raw in self._malformed.items() if any(u in raw for u in urns)}

    def _note_unrecorded(self, urns: Collection[str], kinds: Collection[str]) -> None:
        """A recording has only what one change needed, so its silence on the rest means nothing."""
        self.unreadable |= {
            message("unreadable_catalog_unrecorded", urn=urn)
            for urn in urns
            if self._asked is not None and question(urn, kinds) not in self._asked
        }

    @cached_property
    def _inbound(self) -> dict[str, set[Edge]]:
        edges: dict[str, set[Edge]] = {}
        for kind in EDGE_ASPECTS:
            for urn, aspect in self._having(kind):
                for edge in edges_of(urn, aspect):
                    edges.setdefault(edge.destination, set()).add(edge)
        return edges

    def edges_into(self, urns: Collection[str], kinds: Collection[str]) -> list[Edge]:
        edges = sorted(e for urn in urns for e in self._inbound.get(urn, ()) if e.kind in kinds)
        self._note_malformed(urns)
        self._note_unrecorded(urns, kinds)
        return edges

    def queries(self, datasets: Collection[str]) -> list[str]:
        queries = sorted(
            urn
            for urn, aspect in self._having(dh.QuerySubjectsClass)
            if any(dataset_of(subject.entity) in datasets for subject in aspect.subjects)
        )
        self._note_malformed(datasets)
        self._note_unrecorded(datasets, QUERIES)
        return queries

    def datasets(self, platform: str) -> list[str]:
        prefix = f"urn:li:dataset:(urn:li:dataPlatform:{platform},"
        return sorted(urn for urn in self._writes if urn.startswith(prefix))

    def check_index(self) -> None:
        """Files have no index to fall behind."""

    def emit(self, proposals: Sequence[Proposal]) -> None:
        fresh = [proposal.to_obj() for proposal in proposals]
        try:
            with FileLock(self._ours.with_name(f".{self._ours.name}.lock")):
                kept = _items(self._ours) if self._ours.exists() else []
                items = [item for item in kept if item not in fresh] + fresh
                write_atomically(self._ours, json.dumps(items, indent=2).encode())
        except OSError as error:
            raise EnvironmentFailure(f"Cannot write {self._ours}: {error.strerror}.") from error

    def reopened(self) -> "FileCatalog":
        return FileCatalog(self._path)


def question(urn: str, kinds: Collection[str]) -> str:
    """A line of a recording's list of what it asked."""
    return f"{','.join(sorted(kinds))} {json.dumps(urn)}"


def _files_under(folder: Path) -> Iterator[Path]:
    """A folder that the listing does not enter would pass for an empty one."""
    for path in sorted(folder.rglob("*")):
        if path.is_dir():
            is_outside = not path.resolve().is_relative_to(folder.resolve())
            if is_outside or not os.access(path, os.R_OK | os.X_OK):
                raise InvalidInput(f"{path} cannot be read, or is a link out of the catalog.")
        elif path.suffix.lower() == ".json":
            yield path


def _check_recording(folder: Path, files: list[Path]) -> None:
    lines = read_text(folder / CHECKSUMS, MIB).splitlines()
    recorded = {folder / line[66:]: f"sha256:{line[:64]}" for line in lines}
    for file in {*files, *recorded, folder / UNREADABLE, *folder.glob(ASKED)}:
        if not file.is_file() or digest_of(file.read_bytes()) != recorded.get(file):
            raise RecordingAltered(f"{file} does not match the recording's {CHECKSUMS}.")


def _items(file: Path) -> list[dict[str, Any]]:
    try:
        content = json.loads(read_text(file, MAX_FILE_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise NotACatalogFile(f"{file} is not valid JSON: {error}.") from error
    if isinstance(content, dict) and "files" in content:
        _check_pack(file, content["files"])
        return []
    if isinstance(content, dict):
        return [content]
    if not isinstance(content, list):
        raise NotACatalogFile(f"{file} is not a list of DataHub metadata changes.")
    return content


def _check_pack(index: Path, listed: Any) -> None:
    """A data pack that lacks a file would pass for one with fewer consumers."""
    for entry in listed if isinstance(listed, list) else [listed]:
        name = entry.get("path") if isinstance(entry, dict) else entry
        if not (isinstance(name, str) and (index.parent / name).is_file()):
            raise IncompleteDataPack(f"{index} lists the file {name}, which is not there.")


def _time_of(aspect: Aspect | None) -> int:
    return getattr(aspect, "timestampMillis", 0)


def _applied(current: Aspect | None, write: Write, kind: type[Aspect]) -> Aspect | None:
    if not isinstance(write, dict):
        return write
    if write.get("changeType") == "DELETE":
        return None
    if write.get("changeType") == "PATCH":
        given = write["aspect"]
        return patched(current, given.get("json") or json.loads(given["value"]), kind)
    upsert = write | {"changeType": "UPSERT", "systemMetadata": None}
    upsert["aspect"] = {"contentType": "application/json"} | write["aspect"]
    aspect = MetadataChangeProposalWrapper.from_obj_require_wrapper(upsert).aspect
    if not (isinstance(aspect, kind) and aspect.validate()):
        raise ValueError(kind.ASPECT_NAME)
    return aspect
