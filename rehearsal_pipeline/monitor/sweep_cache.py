"""Read the source and the catalog once for a sweep, and skip the changes with unchanged inputs."""

import gzip
import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rehearsal_pipeline.model.errors import RehearsalError
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.results import Difference
from rehearsal_pipeline.monitor import fingerprints
from rehearsal_pipeline.pipeline.recheck import established, require_same_settings
from rehearsal_pipeline.stages.context_diff import Drift, find_drift
from rehearsal_pipeline.stages.evidence.sources import AlreadyRead, open_catalog, read_sources
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange

if TYPE_CHECKING:
    from rehearsal_pipeline.catalog.client.interface import Catalog
    from rehearsal_pipeline.catalog.client.tracing import Tracer

MAX_CATALOG_FAILURES = 3  # in a row; each may have cost minutes of timeouts


class SweepCache:
    """Make it after the packets were made, or it would take what is new in them for drift.

    `folder` keeps, for each change, the inputs that were last found clean. Losing it costs time.
    """

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder
        self._catalog: Catalog | None = None
        self._asked: Tracer | None = None  # has the answers that were compared so far
        self._catalog_failures = 0
        self._fault: RehearsalError | None = None
        self.spared = 0  # changes that were not judged again
        try:
            self._files = fingerprints.of_files(settings)
            read = read_sources(settings)
            self._sources = fingerprints.of_sources(read)
            self._shared = AlreadyRead.model_construct(**dict(settings), read=read)
        except RehearsalError as error:
            self._fault = error

    def differences(self, stored: StoredChange, proof: Proof) -> tuple[Difference, ...]:
        """How the evidence differs from the packet's. Raises if it cannot be read."""
        require_same_settings(proof, self._settings)
        if self._fault:
            raise self._fault.with_traceback(None)
        assert proof.change and proof.evidence and proof.packet
        note = self._folder / proof.change
        inputs = [proof.packet.digest, self._sources, self._files]
        # Rows in a live source have no digest, and nor have the sizes of its tables.
        reads_rows = self._settings.sample_rows or self._settings.count_values_in
        is_cacheable = not (reads_rows or proof.evidence.small_tables)
        if is_cacheable and self._is_as_noted(note, inputs):
            self.spared += 1
            return ()
        was_used = self._catalog is not None
        drift, trace = self._compare(stored, proof)
        if trace is None and was_used:  # what could not be read may have been another's business
            drift, trace = self._compare(stored, proof)
        is_clean = not drift.differences and trace is not None
        # Files are read for each change, so they must have stayed as they were digested.
        if is_clean and is_cacheable and fingerprints.of_files(self._settings) == self._files:
            with suppress(OSError):
                write_atomically(note, gzip.compress(json.dumps([inputs, trace]).encode()))
        return established(drift, self._settings)

    def _compare(self, stored: StoredChange, proof: Proof) -> tuple[Drift, dict[str, str] | None]:
        """The drift, and a trace of the catalog's answers, which is None if some are missing."""
        tracer = self._tracer()
        try:
            drift = find_drift(proof, self._shared, tracer, stored)
        except RehearsalError as error:
            if tracer and tracer.has_failed:
                self._note_failure(error)
            raise
        finally:
            if tracer and (tracer.has_failed or tracer.unreadable):
                self._close_catalog()
        self._catalog_failures = 0
        if tracer is None:
            return drift, {}
        return drift, None if tracer.unreadable else tracer.trace

    def _is_as_noted(self, note: Path, inputs: list[str]) -> bool:
        """Whether the inputs and the catalog's answers are those that were last found clean."""
        try:
            noted, trace = json.loads(gzip.decompress(note.read_bytes()))
        except (OSError, EOFError, ValueError, zlib.error):
            return False
        if noted != inputs:
            return False
        self._asked = self._asked or self._tracer()
        asked = self._asked
        if asked is None:
            return True
        try:
            is_same = all(asked.answer(question) == said for question, said in trace.items())
            asked.check_index()
        except RehearsalError as error:
            self._note_failure(error)
            self._close_catalog()
            raise
        if asked.unreadable:
            self._close_catalog()
            return False
        return is_same

    def _tracer(self) -> "Tracer | None":
        if not self._settings.catalog:
            return None
        from rehearsal_pipeline.catalog.client.tracing import Tracer

        try:
            self._catalog = self._catalog or open_catalog(self._settings)
        except RehearsalError as error:
            self._note_failure(error)
            raise
        assert self._catalog
        return Tracer(self._catalog)

    def _close_catalog(self) -> None:
        """A client does not ask twice, so the next change would not hear of what failed."""
        self._catalog = self._asked = None

    def _note_failure(self, error: RehearsalError) -> None:
        self._catalog_failures += 1
        if self._catalog_failures >= MAX_CATALOG_FAILURES:
            self._fault = error
