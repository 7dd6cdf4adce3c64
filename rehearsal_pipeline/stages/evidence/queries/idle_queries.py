"""Tell which logged statements have stopped being called, so that a contract may go ahead.

The log never says when a statement last ran. So its counters are compared with those in the
evidence of the expand step, and of each earlier attempt at the contract.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Gap, Idle
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.model.snapshot import EvidenceNotes, LogReading
from rehearsal_pipeline.postgres.query_log import QueryLog
from rehearsal_pipeline.stages.evidence.gaps import blind_spot, missing
from rehearsal_pipeline.store.store import NOTES
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

RETIRED = "retired_queries"
EMPTIED = "query_log_emptied"
_DAY = 24 * 3600


@dataclass
class LogHistory:
    """What earlier evidence saw in the query log."""

    readings: list[LogReading] = field(default_factory=list)
    # A reset or an eviction takes a statement out of the log, whether or not it still runs.
    consumers: dict[str, Consumer] = field(default_factory=dict)

    def with_forgotten(self, logged: dict[Consumer, int]) -> dict[Consumer, int]:
        """`logged` has each consumer's calls. Those that the log has lost get none."""
        known = {consumer.id for consumer in logged}
        return logged | {c: 0 for name, c in self.consumers.items() if name not in known}


def log_history(request: Request, settings: Settings) -> LogHistory:
    """Empty unless the request is a contract."""
    history = LogHistory()
    if request.completes is None:
        return history
    for evidence, notes in _earlier_evidence(Workspace(settings), request.completes.change):
        if reading := notes.log_reading:
            history.readings.append(reading)
            history.consumers |= {c.id: c for c in evidence.consumers if c.id in reading.counters}
    return history


def _earlier_evidence(
    workspace: Workspace, expand: str
) -> Iterator[tuple[Evidence, EvidenceNotes]]:
    store = workspace.store
    if not store.journal.entries(expand):
        return
    for stored in StoredChange(workspace, expand).on_same_tables():
        with suppress(Tampered):  # `verify` reports it
            completes = stored.need(Request).completes
            if expand in (stored.change, completes and completes.change):
                for entry in store.journal.entries(stored.change):
                    if entry.stage == Evidence.stage:
                        notes = store.attachment(entry, NOTES, EvidenceNotes)
                        yield store.record(entry, Evidence), notes


def idle_queries(
    ids: Sequence[str], now: LogReading, log: QueryLog, earlier: Sequence[LogReading], days: int
) -> dict[str, Idle]:
    """Those of these logged statements that show no call since an earlier reading."""
    reset_ago = None if log.reset_hours_ago is None else int(log.reset_hours_ago * 3600)
    idle: dict[str, Idle] = {}
    for name in sorted(ids) if earlier else ():
        counter = now.counters.get(name)
        # Where nothing at all was called, the applications may just have been stopped.
        spans = [
            now.at - reading.at if reading.all_calls != now.all_calls else -1
            for reading in earlier
            if reading.counters.get(name) == counter
        ]
        if counter is None:  # the log has forgotten it, and knows of no call since its last reset
            seen = [now.at - reading.at for reading in earlier if name in reading.counters]
            spans = [span for span in spans if span < min(seen, default=0)]
            if reset_ago is not None and reset_ago < min(seen, default=0):
                spans = [reset_ago if now.all_calls else -1]
            spans = [-1] if log.evicted or not spans else spans
        if spans:
            idle[name] = "retired" if max(spans) >= days * _DAY else "too_soon"
    return idle


def idle_gaps(idle: dict[str, Idle], now: LogReading, days: int) -> Iterator[Gap]:
    if idle and not now.all_calls:
        yield missing(EMPTIED, message("gap_log_emptied"))
    if "retired" in idle.values():
        yield blind_spot(RETIRED, message("gap_retired_queries", days=days))
