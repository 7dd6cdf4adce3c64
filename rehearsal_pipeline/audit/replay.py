"""`rehearsal replay`: judge and rehearse a stored change again, and compare the results."""

from dataclasses import dataclass

from rehearsal_pipeline.model.base import Record
from rehearsal_pipeline.model.errors import InvalidRequest, Refused, Tampered
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.results import Check, ContextDiff, Rehearsal
from rehearsal_pipeline.model.snapshot import Rows
from rehearsal_pipeline.stages.facts import facts_of
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet.compile import plan_packet
from rehearsal_pipeline.stages.rehearsal.run import rehearse_and_roll_back
from rehearsal_pipeline.stages.restore import restored_operation
from rehearsal_pipeline.store.journal import Entry
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace


@dataclass
class Replay:
    digests: dict[str, tuple[str | None, str]]  # for each stage: stored, and replayed
    checks: list[Check]
    lacked_rows: bool
    differing: list[str]  # stages
    is_older: bool  # an older Rehearsal made the proof, so facts were compared and not digests

    @property
    def matches(self) -> bool:
        return not self.differing


def _compared(proof: Proof, again: list[Record], checks: list[Check], lacked_rows: bool) -> Replay:
    assert proof.evidence
    stored = {record.stage: record for record in proof.records}
    is_older = not proof.evidence.is_of_this_engine
    digests, differing = {}, []
    for record in again:
        was = stored.get(record.stage)
        digests[record.stage] = (was.digest if was else None, record.digest)
        if was is None or was.digest == record.digest:
            continue
        if not is_older or facts_of(was) != facts_of(record):
            differing.append(record.stage)
    return Replay(digests, checks, lacked_rows, differing, is_older)


def replayed_entry(stored: StoredChange) -> Entry:
    """The one whose snapshot and rows the latest sandbox was built from."""
    return stored.entry(ContextDiff if stored.get(Rehearsal) else Evidence)


def replay(workspace: Workspace, change: str, absent: str | None = None) -> Replay:
    """Reads neither the source nor the catalog. `absent` says where missing rows have gone."""
    stored = StoredChange(workspace, change)
    proof, evidence, packet = stored.proof(), stored.need(Evidence), stored.need(Packet)
    entry = replayed_entry(stored)
    rows = stored.store.rows_of(entry)
    try:
        with restored_operation(stored, entry, rows or Rows()) as operation:
            impact, _ = measure_impact(operation, evidence, proof.evidence_notes)
            again, _ = plan_packet(operation, evidence, impact)
            if proof.request.detected:  # it has no migration to run
                return _compared(proof, [impact, again], [], rows is None)
            # The signed patches and scripts are what runs, whatever would be written today.
            drift_check = proof.context_diff if proof.rehearsal else None
            rehearsal, rollback = rehearse_and_roll_back(
                operation, evidence, stored.need(Impact), packet, proof.artifacts, drift_check
            )
    except (Tampered, InvalidRequest) as error:
        if rows is None:
            absent = absent or f"They are not in {stored.store.rows.root}."
            needs = "This proof needs rows that were supplied or sampled."
            raise Refused(f"{needs} {absent}") from error
        raise
    records = [impact, again, rehearsal, rollback]
    return _compared(proof, records, [*rehearsal.checks, *rollback.checks], rows is None)
