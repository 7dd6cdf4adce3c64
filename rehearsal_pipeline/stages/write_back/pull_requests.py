"""Whether a proof may have pull requests, and the way to them."""

from dataclasses import replace

from rehearsal_pipeline.model.errors import InvalidInput, Refused
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Delivery
from rehearsal_pipeline.model.records.results import WriteBack
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.write_back.commits import Proposals
from rehearsal_pipeline.workspace.settings import Settings, load_policy


class PullRequestsOff(InvalidInput):
    """The settings name no repository."""


class RepositoryNotAllowed(Refused):
    """The policy does not list the repository."""


class NotDeliverable(Refused):
    """The change has not come far enough, or its proof failed."""


def deliver(proof: Proof, settings: Settings) -> Delivery:
    """Safe to repeat. Returns the pull requests as GitHub or Gitea now shows them."""
    if settings.forge is None:
        raise PullRequestsOff("Pull requests are off. Configure the setting forge.")
    _require_deliverable(proof)
    assert proof.evidence
    # What the owners signed is the most that may happen, and the pack in force can withdraw it.
    packs = (proof.evidence.policy.pull_requests, load_policy(settings).pull_requests)
    if not all(pack.allows(settings.forge.repository) for pack in packs):
        raise RepositoryNotAllowed(
            f"The policy allows no pull request in {settings.forge.repository}. List it in "
            "pull_requests.repositories, and submit the change again."
        )
    # These load the HTTP library, which most commands never need.
    from rehearsal_pipeline.forge.connection import open_forge
    from rehearsal_pipeline.stages.write_back.reconcile import Reconciler

    with open_forge(settings.forge) as forge:
        return Reconciler(proof, Proposals(proof, settings), forge).run(packs)


def _require_deliverable(proof: Proof) -> None:
    if proof.preview or not (proof.packet and proof.evidence and proof.impact):
        raise NotDeliverable("Only a submitted change that has a packet gets pull requests.")
    # Deploying changes the evidence, so a later drift check does not undo the proof.
    finished = replace(proof, recheck=None, write_back=WriteBack(outcome="not_configured"))
    if proof.request.detected:
        deliverable = finished.state not in ("rejected", "invalid", "blocked")
    else:
        deliverable = proof.approval is not None and finished.state == "verified"
    if not deliverable:
        raise NotDeliverable(
            f"{proof.change} is not verified, so it gets no pull request. {in_words(proof.reason)}"
        )
