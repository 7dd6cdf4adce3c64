"""A change as the store has it, with every hash and parent checked on the way in."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from rehearsal_pipeline.model.base import Record, digest_of, parents
from rehearsal_pipeline.model.errors import (
    StageMissing,
    Tampered,
    UnknownChange,
)
from rehearsal_pipeline.model.proof import Proof, RelatedChange
from rehearsal_pipeline.model.records.delivery import Delivery, Receipt
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact, ImpactNotes
from rehearsal_pipeline.model.records.packet import (
    ARTIFACTS,
    SIGNED,
    Approval,
    Packet,
    Rejection,
    Signature,
)
from rehearsal_pipeline.model.records.plan import PlanNotes
from rehearsal_pipeline.model.records.request import Request, id_stem
from rehearsal_pipeline.model.records.results import (
    ContextDiff,
    Recheck,
    Rehearsal,
    Rollback,
    Stop,
    WriteBack,
)
from rehearsal_pipeline.model.snapshot import EvidenceNotes
from rehearsal_pipeline.report.stopped_script import is_stopped
from rehearsal_pipeline.store.journal import Entry
from rehearsal_pipeline.store.store import NOTES
from rehearsal_pipeline.workspace.workspace import Workspace

R = TypeVar("R", bound=Record)
TableName = tuple[str, str]  # the schema, and the table

PARENTS: dict[type[Record], tuple[type[Record], ...]] = {
    Request: (),
    Evidence: (Request,),
    Impact: (Evidence,),
    Packet: (Request, Evidence, Impact),
    Signature: (Packet,),
    Approval: (Packet,),
    ContextDiff: (Packet, Approval),
    Rehearsal: (Packet, ContextDiff),
    Rollback: (Rehearsal,),
    WriteBack: (Packet, Rehearsal, Rollback),
    Delivery: (Packet,),
    Receipt: (Packet, Rollback),
    Recheck: (Packet,),
    Rejection: (Request,),
    Stop: (),
}
KINDS = {kind.stage: kind for kind in PARENTS}
RELATED_SECONDS = 2  # so that listing many changes does not read each table's once for each
_related: WeakKeyDictionary[Workspace, tuple[frozenset[TableName], float, list[RelatedChange]]]
_related = WeakKeyDictionary()


def share_a_table(some: Iterable[TableName], others: Iterable[TableName]) -> bool:
    return any(
        first == second or (first[1] == second[1] and not (first[0] and second[0]))
        for first, second in product(some, others)
    )


class StoredChange:
    """A stage's current record is its latest whose parents are all current.

    Submitting a request again starts a new round, in which no earlier record counts.
    """

    def __init__(self, workspace: Workspace, change: str) -> None:
        self.workspace, self.change, self.store = workspace, change, workspace.store
        self.entries = self.store.journal.entries(change)
        starts = [i for i, entry in enumerate(self.entries) if entry.stage == Request.stage]
        if not starts:
            raise UnknownChange(f"There is no change {change}.")
        self.round = self.entries[starts[-1] :]
        self._current: dict[str, tuple[Entry, Record]] = {}
        for kind, above in PARENTS.items():
            wanted = {p.stage: self._current[p.stage][0].record for p in above if self.get(p)}
            # A later signature calls for a new approval.
            signed = (i for i, entry in enumerate(self.round) if entry.stage == Signature.stage)
            since = max(signed, default=0) if kind is Approval else 0
            for entry in (entry for entry in self.round[since:] if entry.stage == kind.stage):
                record = self.store.record(entry, kind)
                if len(wanted) == len(above) and record.parents == wanted:
                    self._current[kind.stage] = entry, record

    def get(self, kind: type[R]) -> R | None:
        found = self._current.get(kind.stage)
        return found[1] if found and isinstance(found[1], kind) else None

    def need(self, kind: type[R]) -> R:
        if (record := self.get(kind)) is None:
            raise StageMissing(
                f"{self.change} has no current {kind.stage}; that stage comes first."
            )
        return record

    def entry(self, kind: type[Record]) -> Entry:
        self.need(kind)
        return self._current[kind.stage][0]

    def keep(self, record: Record) -> None:
        """Store it, unless it is what was current when this history was read."""
        if self.get(type(record)) != record:
            self.store.add(self.change, record)

    def artifacts(self) -> dict[str, str]:
        packet = self.get(Packet)
        if packet is None:
            return {}
        if not set(SIGNED) <= set(packet.artifacts) <= set(ARTIFACTS):
            raise Tampered(f"The packet of {self.change} does not list its artifacts.")
        listed = (name for name in ARTIFACTS if name in packet.artifacts)
        return {n: self.store.objects.get(packet.artifacts[n], n).decode() for n in listed}

    def edited_copies(self) -> Iterator[str]:
        """People deploy the copies, so those must be what was proven too."""
        packet = self.get(Packet)
        for name in ARTIFACTS if packet else ():
            copy = self.workspace.out_folder(self.change) / name
            if packet and copy.exists() and not self._is_true_copy(copy, packet):
                yield f"{copy} is not what the packet holds. Delete it to have it written again."

    def _is_true_copy(self, copy: Path, packet: Packet) -> bool:
        content = copy.read_bytes()
        if digest_of(content) == packet.artifacts.get(copy.name):
            return True
        # A document, or a script with the stop that it has until it is verified.
        may_differ = copy.name not in packet.artifacts or is_stopped(content)
        return may_differ and self.workspace.copies.is_ours(copy)

    @property
    def attempt(self) -> tuple[int, int]:
        """Where the latest request or signature stands, and how many runs have stopped since."""
        stages = [entry.stage for entry in self.entries]
        start = max(i for i, stage in enumerate(stages) if stage in ("request", "signature"))
        return start, stages[start:].count(Stop.stage)

    def signatures(self) -> tuple[int, tuple[Signature, ...]]:
        """Which renewal is due, and each signer's latest signature for it.

        An approval's time runs from when its first signature was recorded, in whichever round.
        """
        packet, evidence = self.get(Packet), self.get(Evidence)
        if not (packet and evidence):
            return 0, ()
        lasts = timedelta(hours=evidence.policy.signers.lasts_hours)
        renewal, current = 0, list[tuple[Entry, Signature]]()
        planned = set[str]()  # packets; `check` gives a digest to sign even before there is one
        earlier_rounds = len(self.entries) - len(self.round)
        for index, entry in enumerate(self.entries):
            if entry.stage == Packet.stage:
                planned.add(entry.record)
            elif entry.stage == Signature.stage:
                signature = self.store.record(entry, Signature)
                if signature.parents == parents(packet):
                    if signature.renewal != renewal:
                        renewal, current = signature.renewal, []
                    current.append((entry, signature))
            elif index < earlier_rounds and self._voids(entry, packet, planned):
                if current and entry.at > current[0][0].at + lasts:
                    renewal += 1  # a renewal was due already, and may have been signed
                renewal, current = renewal + 1, []
        done = self.get(WriteBack)
        if (
            current
            and datetime.now(UTC) > current[0][0].at + lasts
            and not (done and done.outcome != "not_verified")
        ):
            return renewal + 1, ()
        latest = {found.principal: found for entry, found in current if entry in self.round}
        return renewal, tuple(latest.values())

    def _voids(self, entry: Entry, packet: Packet, planned: set[str]) -> bool:
        """Whether it ends every signature made over the packet so far, handed in or not."""
        if entry.stage == Rejection.stage:
            return packet.digest in planned or not planned
        if entry.stage not in (ContextDiff.stage, Recheck.stage):
            return False
        record = self.store.record(entry, KINDS[entry.stage])
        assert isinstance(record, ContextDiff | Recheck)
        return bool(record.differences) and record.parents[Packet.stage] == packet.digest

    @property
    def tables(self) -> frozenset[TableName]:
        """A schema is empty until the request or the evidence names it."""
        if evidence := self.get(Evidence):
            return frozenset((c.table.schema_name, c.table.name) for c in evidence.tables)
        request = self.need(Request)
        return frozenset([(request.schema_name or "", request.table)] if request.table else [])

    def on_same_tables(self) -> Iterator["StoredChange"]:
        """Every change that shares a table with this one, and this one too.

        A demo has a database of its own.
        """
        workspace, tables = self.workspace, self.tables
        if workspace.settings_for(self.change) is not workspace.settings or not tables:
            yield StoredChange(workspace, self.change)
            return
        # A request's id begins with its table's name, so few journals are read. In an id,
        # `change` stands for a name that no id can hold.
        stems = [id_stem(name)[:50].removesuffix("change") for _, name in tables]
        prefixes = ("migration-", *stems, *(f"contract-{stem}" for stem in stems))
        for change in self.store.journal.changes():
            if change.startswith(prefixes):
                with suppress(Tampered):  # `verify` reports it
                    other = StoredChange(workspace, change)
                    fits = share_a_table(tables, other.tables)
                    if fits and workspace.settings_for(change) is workspace.settings:
                        yield other

    def _related(self, proof: Proof) -> tuple[RelatedChange, ...]:
        if not proof.is_open or self.workspace.settings_for(self.change) != self.workspace.settings:
            return ()
        tables, until, found = _related.get(self.workspace, (None, 0, []))
        if tables != self.tables or time.monotonic() > until:
            found = []
            for stored in self.on_same_tables():
                with suppress(Tampered):
                    if (other := stored.proof()).is_open:
                        found.append(RelatedChange(stored.change, other.request.title, other.state))
            _related[self.workspace] = self.tables, time.monotonic() + RELATED_SECONDS, found
        return tuple(other for other in found if other.change != self.change)

    def _recheck(self) -> Recheck | None:
        """The proof's own drift check makes up for an earlier look that failed."""
        recheck = self.get(Recheck)
        if recheck and recheck.unchecked and self.get(ContextDiff):
            looked, failed = (self.round.index(self.entry(k)) for k in (ContextDiff, Recheck))
            return recheck if failed > looked else None
        return recheck

    def proof(self) -> Proof:
        evidence_notes, impact_notes, plan_notes = EvidenceNotes(), ImpactNotes(), PlanNotes()
        if self.get(Evidence):
            evidence_notes = self.store.attachment(self.entry(Evidence), NOTES, EvidenceNotes)
        if self.get(Impact):
            impact_notes = self.store.impact_notes(self.entry(Impact))
        if self.get(Packet):
            plan_notes = self.store.plan_notes(self.entry(Packet), self.entry(Impact))
        renewal, signatures = self.signatures()
        last = next(entry for entry in reversed(self.round) if entry.stage != Recheck.stage)
        summarized = self.get(Packet) if self.workspace.settings.summary else None
        proof: Proof = Proof(
            request=self.need(Request),
            change=self.change,
            evidence=self.get(Evidence),
            impact=self.get(Impact),
            packet=self.get(Packet),
            signatures=signatures,
            renewal=renewal,
            approval=self.get(Approval),
            rejection=self.get(Rejection),
            context_diff=self.get(ContextDiff),
            recheck=self._recheck(),
            rehearsal=self.get(Rehearsal),
            rollback=self.get(Rollback),
            write_back=self.get(WriteBack),
            delivery=self.get(Delivery),
            receipt=self.get(Receipt),
            stop=self.get(Stop) if last.stage == Stop.stage else None,
            narrative=self.store.narrative_of(summarized) if summarized else None,
            artifacts=self.artifacts(),
            evidence_notes=evidence_notes,
            impact_notes=impact_notes,
            plan_notes=plan_notes,
            related=lambda: self._related(proof),
        )
        return proof
