"""`rehearsal verify` and `rehearsal replay`: trust nothing that is stored."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rehearsal_pipeline.model.base import Record, parents
from rehearsal_pipeline.model.delivery import Receipt
from rehearsal_pipeline.model.errors import InvalidRequest, Refused, Tampered
from rehearsal_pipeline.model.evidence import Evidence
from rehearsal_pipeline.model.impact import Impact
from rehearsal_pipeline.model.packet import Approval, Packet, Signature, signed_text
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.quorum import outstanding
from rehearsal_pipeline.model.results import Check, ContextDiff, Rehearsal, Rollback
from rehearsal_pipeline.model.snapshot import Rows
from rehearsal_pipeline.report.page import REPORT
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.approval import recheck_signature
from rehearsal_pipeline.stages.facts import facts_of
from rehearsal_pipeline.stages.history import KINDS, PARENTS, History
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet import compile_packet
from rehearsal_pipeline.stages.publishing import is_ours
from rehearsal_pipeline.stages.rehearsal import rehearse
from rehearsal_pipeline.stages.rollback import roll_back
from rehearsal_pipeline.stages.stored_bench import stored_bench
from rehearsal_pipeline.stages.workspace import Workspace
from rehearsal_pipeline.store.journal import Entry
from rehearsal_pipeline.store.store import ROWS, Store


@dataclass
class Audit:
    files: int = 0
    signatures: int = 0
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def verify(workspace: Workspace, changes: list[str], unnamed: str | None = None) -> Audit:
    """`unnamed` says why there are no allowed signers, should there be none."""
    store = workspace.store
    audit = Audit(files=len(store.objects.files()) + len(store.rows.files()))
    audit.faults += [*store.objects.faults(), *store.rows.faults()]
    for change in changes:
        try:
            _verify_change(History(workspace, change), audit, unnamed)
        except Refused as error:
            audit.faults.append(str(error))
    audit.faults = list(dict.fromkeys(audit.faults))
    return audit


def _verify_change(history: History, audit: Audit, unnamed: str | None) -> None:
    """Earlier rounds too."""
    store, seen = history.store, dict[str, Record]()
    for entry in history.entries:
        if entry.stage not in KINDS:
            raise Tampered(f"{history.change} has an entry of an unknown stage, {entry.stage}.")
        record = seen[entry.record] = store.record(entry, KINDS[entry.stage])
        audit.files += 1
        if not set(record.parents.values()) <= seen.keys():
            raise Tampered(f"A parent of the {entry.stage} of {history.change} is not stored.")
        above = {stage: type(seen[digest]) for stage, digest in record.parents.items()}
        if above != {kind.stage: kind for kind in PARENTS[type(record)]}:
            raise Tampered(f"The {entry.stage} of {history.change} does not name its parents.")
        if isinstance(record, Receipt) and not record.is_consistent:
            raise Tampered(f"A receipt of {history.change} says other than its checks do.")
        for digest, name in named_files(store, entry):
            store.objects.get(digest, name)
        if isinstance(record, Approval):
            packet, evidence = _signed_over(record, seen)
            lacking = outstanding(packet.decision.signers, evidence, record.signatures)
            if lacking or not record.signatures:
                raise Tampered(f"The approval of {history.change} lacks a signature that it needs.")
        signatures = record.signatures if isinstance(record, Approval) else (record,)
        for signature in (found for found in signatures if isinstance(found, Signature)):
            _verify_signature(
                history, entry, signature, *_signed_over(record, seen), audit, unnamed
            )
    audit.faults += history.edited_copies()
    folder = history.workspace.out_folder(history.change)
    if (folder / REPORT).exists() and not is_ours(history.workspace, folder / REPORT):
        audit.faults.append(f"{folder / REPORT} is not a report that Rehearsal wrote.")


def named_files(store: Store, entry: Entry) -> Iterator[tuple[str, str]]:
    """The digest and name of each stored file that an entry rests on. Rows are none of them."""
    yield entry.record, f"{entry.stage}.json"
    artifacts = store.record(entry, Packet).artifacts if entry.stage == Packet.stage else {}
    for name, digest in (*entry.attachments.items(), *artifacts.items()):
        if name != ROWS:
            yield digest, name


def _signed_over(record: Record, seen: dict[str, Record]) -> tuple[Packet, Evidence]:
    packet = seen[record.parents[Packet.stage]]
    evidence = seen[packet.parents[Evidence.stage]]
    assert isinstance(packet, Packet) and isinstance(evidence, Evidence)
    return packet, evidence


def _verify_signature(
    history: History,
    entry: Entry,
    signed: Signature,
    packet: Packet,
    evidence: Evidence,
    audit: Audit,
    unnamed: str | None,
) -> None:
    settings = history.workspace.settings_for(history.change)
    signers = settings.path(settings.allowed_signers)
    audit.signatures += entry.stage == Signature.stage
    if signers.exists():
        # As of when it was recorded, so that a key retired with `valid-before` still verifies.
        recheck_signature(signed, packet, evidence, signers, entry.at)
    elif (
        ssh.signing_key(
            signed_text(packet.digest, signed.renewal, signed.resolution), signed.armored
        )
        != signed.key_fingerprint
    ):
        raise Tampered(f"The signature on {history.change} is not over its packet.")
    elif entry.stage == Signature.stage:
        audit.warnings.append(
            f"{history.change} was signed by the key {signed.key_fingerprint}. Whose key that is "
            f"was not checked, because {unnamed or f'{signers} does not exist'}."
        )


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


def replayed_entry(history: History) -> Entry:
    """The one whose snapshot and rows the latest sandbox was built from."""
    return history.entry(ContextDiff if history.get(Rehearsal) else Evidence)


def replay(workspace: Workspace, change: str, absent: str | None = None) -> Replay:
    """Reads neither the source nor the catalog. `absent` says where missing rows have gone."""
    history = History(workspace, change)
    proof, evidence, packet = history.proof(), history.need(Evidence), history.need(Packet)
    entry = replayed_entry(history)
    rows = history.store.rows_of(entry)
    try:
        with stored_bench(history, entry, rows or Rows()) as operation:
            impact, _ = measure_impact(operation, evidence, proof.evidence_notes)
            again, _ = compile_packet(proof.request, evidence, impact)
            if proof.request.detected:  # it has no migration to run
                return _compared(proof, [impact, again], [], rows is None)
            # The signed patches and scripts are what runs, whatever would be written today.
            signed = history.need(Impact)
            with rehearse(operation, evidence, signed, packet, proof.artifacts) as rehearsed:
                above = proof.rehearsal.parents if proof.rehearsal else parents(packet)
                rehearsal = Rehearsal(parents=above, checks=tuple(rehearsed.checks))
                checks = roll_back(rehearsed, proof.artifacts["rollback.sql"])
    except (Tampered, InvalidRequest) as error:
        if rows is None:
            absent = absent or f"They are not in {history.store.rows.root}."
            needs = "This proof needs rows that were supplied or sampled."
            raise Refused(f"{needs} {absent}") from error
        raise
    rollback = Rollback(parents=parents(rehearsal), checks=tuple(checks))
    records = [impact, again, rehearsal, rollback]
    return _compared(proof, records, [*rehearsal.checks, *rollback.checks], rows is None)
