"""`rehearsal verify`: recheck every hash and signature in the store."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rehearsal_pipeline.model.base import Record
from rehearsal_pipeline.model.errors import Refused, Tampered
from rehearsal_pipeline.model.quorum import outstanding
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.packet import Approval, Packet, Signature, signed_text
from rehearsal_pipeline.report.page import REPORT
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.approval import recheck_signature
from rehearsal_pipeline.store.journal import Entry
from rehearsal_pipeline.store.store import ROWS, Store
from rehearsal_pipeline.workspace.out_folder import is_ours
from rehearsal_pipeline.workspace.stored_change import KINDS, PARENTS, StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace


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
            _verify_change(StoredChange(workspace, change), audit, unnamed)
        except Refused as error:
            audit.faults.append(str(error))
    audit.faults = list(dict.fromkeys(audit.faults))
    return audit


def _verify_change(stored: StoredChange, audit: Audit, unnamed: str | None) -> None:
    """Check every entry of a change, also those of earlier rounds."""
    store, seen = stored.store, dict[str, Record]()
    for entry in stored.entries:
        if entry.stage not in KINDS:
            raise Tampered(f"{stored.change} has an entry of an unknown stage, {entry.stage}.")
        record = seen[entry.record] = store.record(entry, KINDS[entry.stage])
        audit.files += 1
        if not set(record.parents.values()) <= seen.keys():
            raise Tampered(f"A parent of the {entry.stage} of {stored.change} is not stored.")
        above = {stage: seen[digest].stage for stage, digest in record.parents.items()}
        if above != {kind.stage: kind.stage for kind in PARENTS[KINDS[entry.stage]]}:
            raise Tampered(f"The {entry.stage} of {stored.change} does not name its parents.")
        if isinstance(record, Receipt) and not record.is_consistent:
            raise Tampered(f"A receipt of {stored.change} says other than its checks do.")
        for digest, name in named_files(store, entry):
            store.objects.get(digest, name)
        if isinstance(record, Approval):
            packet, evidence = _signed_over(record, seen)
            lacking = outstanding(packet.decision.signers, evidence, record.signatures)
            if lacking or not record.signatures:
                raise Tampered(f"The approval of {stored.change} lacks a signature that it needs.")
        signatures = record.signatures if isinstance(record, Approval) else (record,)
        for signature in (found for found in signatures if isinstance(found, Signature)):
            _verify_signature(stored, entry, signature, *_signed_over(record, seen), audit, unnamed)
    audit.faults += stored.edited_copies()
    folder = stored.workspace.out_folder(stored.change)
    if (folder / REPORT).exists() and not is_ours(stored.workspace, folder / REPORT):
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
    stored: StoredChange,
    entry: Entry,
    signed: Signature,
    packet: Packet,
    evidence: Evidence,
    audit: Audit,
    unnamed: str | None,
) -> None:
    settings = stored.workspace.settings_for(stored.change)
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
        raise Tampered(f"The signature on {stored.change} is not over its packet.")
    elif entry.stage == Signature.stage:
        audit.warnings.append(
            f"{stored.change} was signed by the key {signed.key_fingerprint}. Whose key that is "
            f"was not checked, because {unnamed or f'{signers} does not exist'}."
        )
