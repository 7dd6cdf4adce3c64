"""Follow changes past their proof: whose pull requests to read, and whose receipt is due."""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from random import shuffle

from rehearsal_pipeline.model.base import short
from rehearsal_pipeline.model.records.delivery import Delivery, Receipt
from rehearsal_pipeline.monitor.overview import overview
from rehearsal_pipeline.pipeline.outcomes import lacks_document
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

WORKERS = 4
PATIENCE_SECONDS = 40  # a sensor's tick is ended after 60
SLOWEST_MINUTES = 60
MAY_BE_UNDER_WAY = timedelta(days=1)  # a backfill differs until it has finished


@dataclass
class FollowResult:
    read: int = 0
    faults: list[str] = field(default_factory=list)


def follow_pull_requests(workspace: Workspace) -> FollowResult:
    """In parallel, so that a request that fails or hangs for one change delays no other."""
    result = FollowResult()
    pool = ThreadPoolExecutor(WORKERS)
    tasks = {}
    statuses = overview(workspace)
    shuffle(statuses)  # so that the same ones are not always left when time runs out
    for status in statuses:
        change = status.change
        if status.damage:
            result.faults.append(f"{change}: {status.damage}")
        elif (
            status.awaits_forge
            and workspace.settings_for(change).forge
            and not workspace.is_locked(change)
        ):
            tasks[change] = pool.submit(_refresh, workspace, change)
    done, _ = wait(tasks.values(), PATIENCE_SECONDS)
    pool.shutdown(wait=False, cancel_futures=True)
    for change, task in tasks.items():
        if task not in done:
            result.faults.append(f"{change}: GitHub or Gitea has not answered yet.")
        elif fault := task.exception():
            result.faults.append(f"{change}: {fault}")
        else:
            result.read += 1
    return result


def _refresh(workspace: Workspace, change: str) -> None:
    proof = StoredChange(workspace, change).proof()
    if proof.was_verified or proof.request.detected:  # or else write_back has not got to its end
        run_stage(workspace, change, "delivery")


def due_receipt(workspace: Workspace, change: str, now: datetime) -> str | None:
    """Names the attempt that is due, if the migration is merged and the matter is not settled."""
    store = workspace.store
    deliveries = (e for e in store.journal.entries(change) if e.stage == Delivery.stage)
    merges = [e for e in deliveries if store.record(e, Delivery).migration_is_merged]
    if not merges:
        return None
    stored = StoredChange(workspace, change)
    proof = stored.proof()
    merge = next((entry for entry in merges if entry in stored.round), None)
    if not (merge and proof.was_verified):
        return None
    receipt = proof.receipt
    if receipt and not lacks_document(stored, workspace.settings_for(change)):
        is_old = now > stored.entry(Receipt).at + MAY_BE_UNDER_WAY
        if receipt.outcome == "matches" or (receipt.outcome == "differs" and is_old):
            return None
    return f"{change}:{short(merge.digest)}:{_attempt(now - merge.at)}"


def _attempt(waited: timedelta) -> int:
    """The attempt's number. It rises after 1, 2, 4, 8, 16 and 32 minutes, and then each hour."""
    minutes = max(waited // timedelta(minutes=1), 0)
    return min(minutes, SLOWEST_MINUTES).bit_length() + minutes // SLOWEST_MINUTES
