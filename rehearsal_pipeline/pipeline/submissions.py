"""What people do to a change: submit it, sign it, reject it."""

from contextlib import nullcontext, suppress
from itertools import islice, product

from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import Drifted, InvalidInput, Refused, Tampered, WrongSignature
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.packet import Packet, Rejection, signed_text
from rehearsal_pipeline.model.records.request import MigrationRequest, Request
from rehearsal_pipeline.pipeline.gates import require_signable
from rehearsal_pipeline.pipeline.safe_request import resolved
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.sql.redaction.secrets import MASK, without_secrets
from rehearsal_pipeline.stages.approval import accept_for_each_table, reason_beside
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.request.contract_link import with_earlier
from rehearsal_pipeline.stages.write_back.tag import giving_up_tag, settle_tag
from rehearsal_pipeline.workspace.out_folder import publish
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

MAX_REASON = 4000
_MAX_EARLIER = 20  # plans and renewals that a wrong signature is tried against
_STILL_STANDING = ("submitted", "awaiting_approval", "approved", "verified")


def submit(
    workspace: Workspace, request: Request, *, again: bool = False, change: str | None = None
) -> Proof:
    """A request that is under way or verified is left as it is, unless `again`."""
    request = resolved(request, workspace.settings)
    require_no_password(request)
    request = with_earlier(workspace, request)
    change = change or _id_of(workspace, request)
    with workspace.lock(change):
        known = workspace.store.journal.entries(change)
        earlier = StoredChange(workspace, change).proof() if known else None
        if again or not earlier or earlier.state not in _STILL_STANDING or earlier.stop:
            with giving_up_tag(workspace, change) if earlier else nullcontext():
                workspace.store.add(change, request)
        return publish(workspace, change)


def submit_if_it_fits(
    workspace: Workspace, request: Request, settings: Settings, *, again: bool = False
) -> Proof:
    """For a person who waits for the answer. Any other request is found invalid when planned."""
    request = with_earlier(workspace, resolved(request, settings))
    no_rows = {"sample_rows": 0, "count_values_in": (), "snowflake": None}
    schema_only = workspace.settings.model_copy(update=no_rows)
    with collect_evidence(request, schema_only):  # which raises if the request does not fit
        return submit(workspace, request, again=again)


def require_no_password(request: Request) -> None:
    """Scripts are stored with their passwords masked, and nobody could deploy those bytes."""
    if not isinstance(request, MigrationRequest):
        return
    for script, name in ((request.up, request.name), (request.down, "Its down script")):
        if script and MASK in (masked := without_secrets(script)):
            line = masked.count("\n", 0, masked.index(MASK)) + 1
            raise InvalidInput(
                f"{name} holds a password at line {line}, and what is signed is stored and shown. "
                "Set the password outside the migration. `rehearsal check` takes it as it is."
            )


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
        resolution = _resolution_of(proof, text, resolution)
        try:
            signatures = accept_for_each_table(
                text,
                packet,
                stored.need(Evidence),
                signers,
                renewal=proof.renewal,
                resolution=resolution,
            )
        except WrongSignature as error:
            raise _outdated(stored, proof, text, resolution) or error from None
        # A signature beyond those needed restarts the proof only if it could change the outcome.
        if not proof.signed or proof.stop or (resolution and not proof.resolution):
            for signature in signatures:
                workspace.store.add(change, signature)
        return publish(workspace, change)


def _resolution_of(proof: Proof, pasted: str, given: str | None) -> str | None:
    beside = reason_beside(pasted)
    if beside is None:
        return tidy_resolution(proof, given)
    tidy = tidy_resolution(proof, beside)
    if given and tidy_resolution(proof, given) != tidy:
        raise InvalidInput("The signature brings its own reason. Give no other.")
    if beside.splitlines() != [beside]:
        raise InvalidInput("Give the reason on one line.")
    return beside  # with its spaces, as it was signed


def _outdated(
    stored: StoredChange, proof: Proof, pasted: str, resolution: str | None
) -> WrongSignature | None:
    """Says so if the signature is over something that this change once asked for."""
    assert proof.packet
    packets = [entry.record for entry in reversed(stored.entries) if entry.stage == Packet.stage]
    asked = product(dict.fromkeys(packets), range(proof.renewal, -1, -1))
    for digest, renewal in islice(asked, _MAX_EARLIER):
        if ssh.signing_key(signed_text(digest, renewal, resolution), ssh.tidy(pasted)):
            why = "it is over an earlier plan of this change"
            if digest == proof.packet.digest:
                why = (
                    "since it was asked for, the approval expired, or drift or a rejection ended it"
                )
            return WrongSignature(
                f"The signature is outdated: {why}. Read the plan and sign again."
            )
    return None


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
