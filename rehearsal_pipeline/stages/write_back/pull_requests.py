"""Bring the forge to what a proof calls for. The forge itself is the only state."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rehearsal_pipeline.forge.connection import open_forge
from rehearsal_pipeline.forge.contents import Mismatch
from rehearsal_pipeline.forge.values import Proposal, Pull
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import InvalidInput, Refused
from rehearsal_pipeline.model.policy import PullRequestRules
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Delivery, PullRequest
from rehearsal_pipeline.model.records.results import WriteBack
from rehearsal_pipeline.report import pull_requests as words
from rehearsal_pipeline.report.diffs import fixes
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.write_back.commits import Proposals
from rehearsal_pipeline.stages.write_back.merge_rules import review_reasons, too_early
from rehearsal_pipeline.workspace.settings import Settings, load_policy

if TYPE_CHECKING:
    from rehearsal_pipeline.forge.publisher import Publisher


def deliver(proof: Proof, settings: Settings) -> Delivery:
    """Safe to repeat. Returns what the forge now shows."""
    if settings.forge is None:
        raise InvalidInput("Pull requests are off. Configure the setting forge.")
    _require_deliverable(proof)
    assert proof.evidence
    # What the owners signed is the most that may happen, and the pack in force can withdraw it.
    packs = (proof.evidence.policy.pull_requests, load_policy(settings).pull_requests)
    if not all(pack.allows(settings.forge.repository) for pack in packs):
        raise Refused(
            f"The policy allows no pull request in {settings.forge.repository}. List it in "
            "pull_requests.repositories, and submit the change again."
        )
    with open_forge(settings.forge) as forge:
        from rehearsal_pipeline.forge.publisher import Publisher

        return _Round(proof, Proposals(proof, settings), Publisher(forge)).run(packs)


def _require_deliverable(proof: Proof) -> None:
    if proof.preview or not (proof.packet and proof.evidence and proof.impact):
        raise Refused("Only a submitted change that has a packet gets pull requests.")
    # Deploying changes the evidence, so a later drift check does not undo the proof.
    finished = replace(proof, recheck=None, write_back=WriteBack(outcome="not_configured"))
    if proof.request.detected:
        deliverable = finished.state not in ("rejected", "invalid", "blocked")
    else:
        deliverable = proof.approval is not None and finished.state == "verified"
    if not deliverable:
        raise Refused(
            f"{proof.change} is not verified, so it gets no pull request. {in_words(proof.reason)}"
        )


class _Round:
    def __init__(self, proof: Proof, proposals: Proposals, publisher: "Publisher") -> None:
        self.proof, self.proposals, self.publisher = proof, proposals, publisher
        self.forge, self.repository = publisher.forge, proposals.forge.repository
        self.too_early = too_early(proof)
        earlier = proof.delivery.pull_requests if proof.delivery else ()
        self.known = {p.branch: p for p in earlier if p.repository == self.repository}
        self.migration: int | None = None
        self.shown: list[PullRequest] = []
        self.skipped: list[str] = []

    def run(self, packs: Sequence[PullRequestRules]) -> Delivery:
        proof, proposals = self.proof, self.proposals
        assert proof.evidence and proof.impact and proof.packet
        # Placed before anything is written, so that a wrong folder leaves nothing behind.
        placed = [(fix, proposals.fix(fix)) for fix in fixes(proof.evidence, proof.packet.plan)]
        dbt_model = None if proof.request.detected else proposals.dbt_model()
        if not proof.request.detected:
            self._migration(proposals.migration())
        for fix, proposal in placed:
            mended = tuple(consumer.id for consumer in fix.mends)
            reasons = list(review_reasons(proof, fix, packs))
            self._fix(proposal, mended, words.fix_body(proof, fix), reasons)
        if dbt_model:
            self._fix(dbt_model, (), words.dbt_body(proof), ["It adds a model to the project."])
        return Delivery(
            parents=parents(proof.packet),
            pull_requests=tuple(self.shown),
            skipped=tuple(self.skipped),
        )

    def _migration(self, proposal: Proposal) -> None:
        if not self._was_merged(proposal):
            pull = self._pull(proposal, words.migration_body(self.proof), draft=True)
            self._show(proposal, pull, kind="migration")
        self.migration = self.shown[0].number

    def _fix(
        self, proposal: Proposal, mended: tuple[str, ...], body: str, reasons: list[str]
    ) -> None:
        subject = ", ".join(mended) or "dbt.patch"
        if self._was_merged(proposal) or self._is_still_skipped(proposal, subject):
            return
        try:
            body = words.with_status(body, self.too_early, reasons)
            pull = self._pull(proposal, body, draft=bool(self.too_early))
        except Mismatch as mismatch:
            self.skipped.append(f"{subject}: {mismatch}")
            return
        held = None
        if pull.state == "open":
            pull, reasons = self._advance(proposal, pull, reasons)
        if pull.state == "open":
            held = " ".join(filter(None, [self.too_early, *reasons])) or None
        self._show(proposal, pull, kind="fix", consumers=mended, held=held)

    def _advance(
        self, proposal: Proposal, pull: Pull, reasons: list[str]
    ) -> tuple[Pull, list[str]]:
        # The body tells our own draft from one that a person made later, and so changes second.
        if not self.too_early and words.says_to_wait(pull.body):
            if pull.draft:
                self.forge.mark_ready(pull)
            pull = self._tell(pull, reasons)
        if not (self.too_early or reasons):
            try:
                pull = self.publisher.merge(proposal, pull)
            except Mismatch as mismatch:
                reasons = [str(mismatch)]
        return self._tell(pull, reasons), reasons

    def _tell(self, pull: Pull, reasons: list[str]) -> Pull:
        body = words.with_status(pull.body, self.too_early, reasons)
        return pull if body == pull.body else self.forge.edit(pull, body=body)

    def _was_merged(self, proposal: Proposal) -> bool:
        """A merge is final, so the forge is not asked again."""
        known = self.known.get(proposal.branch)
        if known and known.state == "merged":
            self.shown.append(known)
            return True
        return False

    def _is_still_skipped(self, proposal: Proposal, subject: str) -> bool:
        """Folders are listed once for all fixes, whereas each search for a pull request costs."""
        earlier = self.proof.delivery.skipped if self.proof.delivery else ()
        if not any(line.startswith(f"{subject}: ") for line in earlier):
            return False
        try:
            self.publisher.check_applies(proposal)
        except Mismatch as mismatch:
            if (line := f"{subject}: {mismatch}") in earlier:
                self.skipped.append(line)
                return True
        return False

    def _pull(self, proposal: Proposal, body: str, draft: bool) -> Pull:
        known = self.known.get(proposal.branch)
        if found := self.publisher.find(proposal.branch, known.number if known else None):
            return found
        if self.proof.drift and self.too_early:
            raise Mismatch("The evidence has drifted, so no pull request is opened.")
        open_pulls = self.publisher.open_pulls
        superseded = [p.number for p in open_pulls if self.proposals.supersedes(p.branch or "")]
        body = words.with_origin(body, self.proof, self.migration, superseded)
        return self.publisher.open(proposal, body, draft)

    def _show(self, proposal: Proposal, pull: Pull, **fields: object) -> None:
        shown = {"repository": self.repository, "branch": proposal.branch, "commit": pull.head}
        shown |= pull.model_dump(include={"number", "url", "state"})
        self.shown.append(PullRequest.model_validate(shown | fields))
