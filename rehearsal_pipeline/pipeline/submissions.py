"""What people do to a change: submit it, sign it, reject it."""

import logging
import time
from contextlib import nullcontext, suppress
from pathlib import Path

from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import Drifted, InvalidInput, Refused, RehearsalError, Tampered
from rehearsal_pipeline.model.files import read_text
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.quorum import may_sign
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.packet import Rejection
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.pipeline.gates import require_signable
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.approval import accept_signature
from rehearsal_pipeline.stages.request.contract_link import with_earlier
from rehearsal_pipeline.stages.request.parse import MAX_REQUEST_BYTES, parse_change
from rehearsal_pipeline.stages.write_back.tag import giving_up_tag, settle_tag
from rehearsal_pipeline.workspace.out_folder import publish
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

log = logging.getLogger(__name__)

SETTLE_SECONDS = 1  # a dropped file this young may be half written
MAX_REASON = 4000
_STILL_STANDING = ("submitted", "awaiting_approval", "approved", "verified")


def submit(
    workspace: Workspace, request: Request, *, again: bool = False, change: str | None = None
) -> Proof:
    """A request that is under way or verified is left as it is, unless `again`."""
    request = with_earlier(workspace, request)
    change = change or _id_of(workspace, request)
    with workspace.lock(change):
        known = workspace.store.journal.entries(change)
        earlier = StoredChange(workspace, change).proof() if known else None
        if again or not earlier or earlier.state not in _STILL_STANDING or earlier.stop:
            with giving_up_tag(workspace, change) if earlier else nullcontext():
                workspace.store.add(change, request)
        return publish(workspace, change)


def _id_of(workspace: Workspace, request: Request) -> str:
    """An id ends in the request's digest, so one filed in another store format has another id."""
    journal, stem = workspace.store.journal, request.change_id.rpartition("-")[0]
    if not journal.entries(request.change_id):
        for change in (c for c in journal.changes() if c.rpartition("-")[0] == stem):
            with suppress(Tampered):  # `verify` reports it
                if workspace.store.record(journal.entries(change)[0], Request) == request:
                    return change
    return request.change_id


def tidy_resolution(proof: Proof, reason: str | None) -> str | None:
    """The reason as it is signed: on one line."""
    if reason is None:
        return None
    if not 0 < len(reason := " ".join(reason.split())) <= MAX_REASON:
        raise InvalidInput(f"Give a reason, of at most {MAX_REASON:,} characters.")
    if not proof.objections:
        raise Refused(
            f"The packet of {proof.change} asks for no review, so there is nothing to resolve."
        )
    if proof.evidence and not proof.evidence.policy.evidence.resolvable:
        raise Refused("The policy lets nobody resolve a review. Supply what is missing.")
    return reason


def add_signature(
    workspace: Workspace, change: str, text: str, resolution: str | None = None
) -> Proof:
    with workspace.lock(change):
        stored, settings = StoredChange(workspace, change), workspace.settings_for(change)
        proof = stored.proof()
        packet = require_signable(stored, proof)
        if proof.drift:
            raise Drifted(f"{in_words(proof.reason)} Submit it again for a new packet.")
        signers = settings.path(settings.allowed_signers)
        resolution = tidy_resolution(proof, resolution)
        owners = may_sign(
            packet.decision.signers, stored.need(Evidence), resolving=bool(resolution)
        )
        signature = accept_signature(
            text, packet, owners, signers, renewal=proof.renewal, resolution=resolution
        )
        # A signature beyond those needed restarts the proof only if it could change the outcome.
        if not proof.signed or proof.stop or (resolution and not proof.resolution):
            workspace.store.add(change, signature)
        return publish(workspace, change)


def reject(workspace: Workspace, change: str, reason: str, recorded_by: str) -> Proof:
    if not 0 < len(reason.strip()) <= MAX_REASON:
        raise InvalidInput(f"Give a reason, of at most {MAX_REASON:,} characters.")
    with workspace.lock(change):
        proof = StoredChange(workspace, change).proof()
        if proof.state == "verified":
            raise Refused(f"{change} is verified already. To stop it, do not deploy it.")
        settle_tag(workspace, change)
        rejection = Rejection(
            parents=parents(proof.request), reason=reason.strip(), recorded_by=recorded_by
        )
        workspace.store.add(change, rejection)
        return publish(workspace, change)


def drain_inbox(workspace: Workspace, limit: int) -> list[str]:
    """File each dropped request. Returns what was wrong with those that could not be filed."""
    faults = []
    with workspace.lock("inbox"):
        workspace.inbox.mkdir(exist_ok=True)
        for path in [path for path in sorted(workspace.inbox.iterdir()) if _is_ready(path)][:limit]:
            try:
                request, _ = parse_change(read_text(path, MAX_REQUEST_BYTES), path.name)
                log.info("Filed %s as %s", path.name, submit(workspace, request).change)
                _move(path, "filed")
            except RehearsalError as error:
                faults.append(str(error))
                moved = _move(path, "refused")
                moved.with_name(f"{moved.name}.error.txt").write_text(f"{error}\n", "utf-8")
    return faults


def _is_ready(path: Path) -> bool:
    is_request = path.suffix.lower() in (".yaml", ".yml", ".json", ".sql") and path.name[0] != "."
    return (
        is_request and path.is_file() and abs(time.time() - path.stat().st_mtime) > SETTLE_SECONDS
    )


def _move(path: Path, folder: str) -> Path:
    (path.parent / folder).mkdir(exist_ok=True)
    return path.rename(path.parent / folder / f"{time.time_ns()}-{path.name[-200:]}")
