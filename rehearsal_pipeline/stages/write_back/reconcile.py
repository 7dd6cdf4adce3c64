"""Open, update and merge pull requests until the repository has what a proof calls for.

The repository is the only state. The last Delivery record merely saves requests.
"""

from collections.abc import Sequence
from typing import Literal

from rehearsal_pipeline.forge.client import Forge
from rehearsal_pipeline.forge.contents import Mismatch
from rehearsal_pipeline.forge.publisher import Publisher
from rehearsal_pipeline.forge.values import Proposal, Pull
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import Refused
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.policy import PullRequestRules
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Delivery, PullRequest
from rehearsal_pipeline.report import pull_requests as texts
from rehearsal_pipeline.report.diffs import fixes
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.write_back.commits import Proposals
from rehearsal_pipeline.stages.write_back.merge_rules import reason_to_wait, review_reasons


class MigrationNotOpened(Refused):
    """The migration can have no pull request, and so none of its fixes gets one."""


class Reconciler:
    """One round of delivery."""

    def __init__(self, proof: Proof, proposals: Proposals, forge: Forge) -> None:
        self._proof = proof
        self._proposals = proposals
        self._forge = forge
        self._publisher = Publisher(forge)
        self._repository = forge.settings.repository
        self._wait = reason_to_wait(proof)
        earlier = proof.delivery or Delivery()
        self._known = {
            pull.branch: pull
            for pull in earlier.pull_requests
            if pull.repository == self._repository
        }
        self._skipped_before = earlier.skipped
        self._migration_number: int | None = None
        self._pull_requests: list[PullRequest] = []
        self._skipped: list[Message] = []

    def run(self, packs: Sequence[PullRequestRules]) -> Delivery:
        proof, proposals = self._proof, self._proposals
        assert proof.evidence and proof.impact and proof.packet
        # Placed before anything is written, so that a wrong folder leaves nothing behind.
        placed = [(fix, proposals.fix(fix)) for fix in fixes(proof.evidence, proof.packet.plan)]
        dbt_model = None
        if not proof.request.detected:
            dbt_model = proposals.dbt_model()
            self._deliver_migration(proposals.migration())
        for fix, proposal in placed:
            consumers = tuple(consumer.id for consumer in fix.mends)
            reasons = list(review_reasons(proof, fix, packs))
            self._deliver_fix(proposal, consumers, texts.fix_body(proof, fix), reasons)
        if dbt_model:
            self._deliver_fix(dbt_model, (), texts.dbt_body(proof), [message("fix_adds_dbt_model")])
        # Last, so that a failure leaves the change with pull requests. One that has the note and
        # is open was opened again by a person.
        for pull in self._superseded():
            if not texts.says_superseded(pull.body):
                self._forge.edit(pull, body=texts.as_superseded(pull.body), state="closed")
        return Delivery(
            parents=parents(proof.packet),
            pull_requests=tuple(self._pull_requests),
            skipped=tuple(self._skipped),
        )

    def _deliver_migration(self, proposal: Proposal) -> None:
        record = self._merged_before(proposal)
        if record is None:
            try:
                pull = self._find_or_open(proposal, texts.migration_body(self._proof), draft=True)
            except Mismatch as mismatch:
                raise MigrationNotOpened(in_words(mismatch.reason)) from None
            record = self._record("migration", proposal, pull)
        self._pull_requests.append(record)
        self._migration_number = record.number

    def _deliver_fix(
        self, proposal: Proposal, consumers: tuple[str, ...], body: str, reasons: list[Message]
    ) -> None:
        """`reasons` say why the fix needs a review. With none, it may merge by itself."""
        if merged := self._merged_before(proposal):
            self._pull_requests.append(merged)
            return
        if skipped := self._still_skipped(proposal, consumers):
            self._skipped.append(skipped)
            return
        body = texts.with_status(body, self._wait, reasons)
        try:
            pull = self._find_or_open(proposal, body, draft=self._wait is not None)
        except Mismatch as mismatch:
            self._skipped.append(_skipped(consumers, mismatch))
            return
        if pull.state == "open":
            pull, reasons = self._advance(proposal, pull, reasons)
        why_open = (self._wait, *reasons) if self._wait else tuple(reasons)
        held = message("sentences", parts=why_open) if why_open and pull.state == "open" else None
        self._pull_requests.append(self._record("fix", proposal, pull, consumers, held))

    def _advance(
        self, proposal: Proposal, pull: Pull, reasons: list[Message]
    ) -> tuple[Pull, list[Message]]:
        """Make an open fix ready and merge it, as far as is allowed. Also gives what stopped it."""
        # The body tells our own draft from one that a person made later, and so changes second.
        if not self._wait and texts.says_to_wait(pull.body):
            if pull.draft:
                self._forge.mark_ready(pull)
            pull = self._update_status(pull, reasons)
        if not (self._wait or reasons):
            try:
                pull = self._publisher.merge(proposal, pull)
            except Mismatch as mismatch:
                reasons = [mismatch.reason]
        return self._update_status(pull, reasons), reasons

    def _update_status(self, pull: Pull, reasons: list[Message]) -> Pull:
        body = texts.with_status(pull.body, self._wait, reasons)
        return pull if body == pull.body else self._forge.edit(pull, body=body)

    def _merged_before(self, proposal: Proposal) -> PullRequest | None:
        """A merge is final, so the server is not asked again."""
        known = self._known.get(proposal.branch)
        return known if known and known.state == "merged" else None

    def _still_skipped(self, proposal: Proposal, consumers: tuple[str, ...]) -> Message | None:
        """Why the last round skipped the fix, if the repository's files still give that reason.

        Folders are listed once for all fixes, whereas each search for a pull request is a request.
        A sentence from format 1 matches nothing here, so its fix is looked at afresh.
        """
        if not any(skip.params.get("consumers") == consumers for skip in self._skipped_before):
            return None
        try:
            self._publisher.check_applies(proposal)
        except Mismatch as mismatch:
            skipped = _skipped(consumers, mismatch)
            if skipped in self._skipped_before:
                return skipped
        return None

    def _find_or_open(self, proposal: Proposal, body: str, draft: bool) -> Pull:
        known = self._known.get(proposal.branch)
        if existing := self._publisher.find(proposal.branch, known.number if known else None):
            if existing.state == "closed" and texts.says_superseded(existing.body):
                return self._reopened(existing)
            return existing
        if self._proof.drift and self._wait:
            raise Mismatch(message("fix_not_opened_after_drift"))
        superseded = [pull.number for pull in self._superseded()]
        body = texts.with_origin(body, self._proof, self._migration_number, superseded)
        return self._publisher.open(proposal, body, draft)

    def _superseded(self) -> list[Pull]:
        pulls = self._publisher.open_pulls
        return [pull for pull in pulls if pull.branch and self._proposals.supersedes(pull.branch)]

    def _reopened(self, pull: Pull) -> Pull:
        """Its packet is the change's own again. Without its branch, it stays closed."""
        if not (pull.branch and self._forge.head(pull.branch)):
            return pull
        return self._forge.edit(pull, body=texts.without_superseded(pull.body), state="open")

    def _record(
        self,
        kind: Literal["migration", "fix"],
        proposal: Proposal,
        pull: Pull,
        consumers: tuple[str, ...] = (),
        held: Message | None = None,
    ) -> PullRequest:
        return PullRequest(
            kind=kind,
            consumers=consumers,
            repository=self._repository,
            branch=proposal.branch,
            commit=pull.head,
            number=pull.number,
            url=pull.url,
            state=pull.state,
            held=held,
        )


def _skipped(consumers: tuple[str, ...], mismatch: Mismatch) -> Message:
    return message("fix_skipped", consumers=consumers, why=mismatch.reason)
