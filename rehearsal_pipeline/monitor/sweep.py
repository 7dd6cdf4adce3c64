"""Read the evidence again for every change that may yet be deployed."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from rehearsal_pipeline.audit.verify import named_files
from rehearsal_pipeline.model.errors import Refused, RehearsalError, Tampered
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.results import Difference
from rehearsal_pipeline.monitor.notices import Kind, Notice, notice_of
from rehearsal_pipeline.monitor.notify import announce
from rehearsal_pipeline.monitor.overview import ChangeStatus, forget, overview
from rehearsal_pipeline.monitor.sweep_cache import SweepCache
from rehearsal_pipeline.pipeline.gates import approved_at, require_signed
from rehearsal_pipeline.pipeline.recheck import is_half_deployed, record_finding, record_unchecked
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.request.contract_link import require_completed
from rehearsal_pipeline.stages.write_back.tag import is_tag_owed, settle_tag
from rehearsal_pipeline.workspace.out_folder import publish
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

log = logging.getLogger(__name__)

LOCK = "sweep"
Outcome = Literal["clean", "deployed", "drifted", "differs", "unchecked", "damaged"]


@dataclass(frozen=True)
class SweepResult:
    change: str
    outcome: Outcome
    reason: str = ""
    news: Proof | None = None  # as it stands, if the sweep recorded anything


def sweep(workspace: Workspace) -> Iterator[SweepResult]:
    """A change is locked only to record news of it, so a clean one is never held up."""
    with workspace.lock(LOCK):
        statuses = overview(workspace, fresh=True)
        superseded = {status.completes for status in statuses if status.is_deployed}
        due = [s for s in statuses if s.is_watched and s.change not in superseded]
        cache_folder = workspace.home / "cache" / "clean"
        for name in {path.name for path in cache_folder.glob("*")} - {s.change for s in due}:
            with suppress(OSError):
                (cache_folder / name).unlink()
        run = _Sweep(workspace, cache_folder)
        for status in statuses:
            if status.damage:
                outcome: Outcome = "damaged" if status.state == "damaged" else "unchecked"
                yield run.fault(status.change, outcome, status.damage)
            elif status.is_tag_owed:
                yield from run.settle_tag(status.change)
        # The verified first, so that a deployment is on record before the drift that it causes.
        for status in sorted(due, key=lambda status: status.state != "verified"):
            yield from run.check(status)
        spared = sum(cache.spared for cache in run.caches.values())
        log.info("%d of %d changes had the inputs that were last found clean", spared, len(due))
    if run.unrecorded and (fault := announce(workspace, run.unrecorded)):
        log.warning("%s", fault)


class _Sweep:
    def __init__(self, workspace: Workspace, cache_folder: Path) -> None:
        self.workspace = workspace
        self.cache_folder = cache_folder
        self.caches: dict[Path, SweepCache] = {}  # a demo has a source of its own
        self.deployed: dict[str, bool] = {}
        self.unrecorded: list[Notice] = []
        self._intact: set[tuple[str, str]] = set()  # changes share their snapshots

    def fault(self, change: str, outcome: Outcome, reason: str) -> SweepResult:
        """A fault that no journal records, so that only this sweep can tell the webhook."""
        kind: Kind = "failed" if outcome == "damaged" else "unchecked"
        if outcome == "damaged":
            forget(self.workspace, change)
        self.unrecorded.append(notice_of(kind, change, reason))
        return SweepResult(change, outcome, reason)

    def settle_tag(self, change: str) -> Iterator[SweepResult]:
        """Finish the work of a run that recorded drift and then could not reach the catalog."""
        try:
            with self.workspace.lock(change):
                settle_tag(self.workspace, change)
                publish(self.workspace, change)
        except Exception as error:
            why = _explained(error, change)
            yield self.fault(change, "unchecked", f"Its tag is not up to date. {why}")

    def check(self, status: ChangeStatus) -> Iterator[SweepResult]:
        change = status.change
        differences: tuple[Difference, ...] = ()
        why = None  # the evidence could not be read
        try:
            stored = StoredChange(self.workspace, change)
            proof = stored.proof()
            if not _is_still_due(stored, status):
                return
            try:
                require_completed(self.workspace, proof.request)
                differences = self._cache(change).differences(stored, proof)
            except Exception as error:  # even a bug in judging one change must not stop the rest
                why = _explained(error, change)
            results = [
                SweepResult(change, "unchecked", why) if why else SweepResult(change, "clean")
            ]
            if why != proof.unchecked or differences or is_half_deployed(proof):
                results = self._record(status, differences, why)
            for result in results:
                damage = self._damage(stored, proof) if result.outcome == "clean" else None
                if damage is None:
                    yield result
                elif _is_still_due(StoredChange(self.workspace, change), status):
                    # Without a lock, a new round could have passed for damage.
                    yield replace(self.fault(change, "damaged", damage), news=result.news)
        except Tampered as error:
            yield self.fault(change, "damaged", str(error))
        except Exception as error:
            yield self.fault(change, "unchecked", _explained(error, change))

    def _damage(self, stored: StoredChange, proof: Proof) -> str | None:
        """Equal evidence says nothing of the files that people deploy, or of who signed them."""
        store = stored.store
        try:
            for file in {f for e in stored.round for f in named_files(store, e)} - self._intact:
                store.objects.get(*file)
                self._intact.add(file)
            if proof.signed:
                settings = self.workspace.settings_for(stored.change)
                require_signed(stored, proof, settings, approved_at(stored, proof))
        except Refused as error:
            return str(error)
        return next(stored.edited_copies(), None)

    def _cache(self, change: str) -> SweepCache:
        settings = self.workspace.settings_for(change)
        if settings.root not in self.caches:
            self.caches[settings.root] = SweepCache(settings, self.cache_folder)
        return self.caches[settings.root]

    def _record(
        self, status: ChangeStatus, differences: tuple[Difference, ...], why: str | None
    ) -> list[SweepResult]:
        workspace = self.workspace
        change = status.change
        with workspace.lock(change):
            stored = StoredChange(workspace, change)
            if not _is_still_due(stored, status):
                return []
            try:
                if why is None:
                    record_finding(
                        stored, workspace.settings_for(change), differences, self.deployed
                    )
            except Exception as error:
                why = _explained(error, change)
            if why:
                record_unchecked(StoredChange(workspace, change), why)
            now = StoredChange(workspace, change)
            is_news = now.entries != stored.entries
            proof = now.proof()
            if is_news:
                with suppress(OSError):  # the record stands without its readable copy
                    proof = publish(workspace, change)
        outcome, reason = _outcome(proof, is_changed=bool(differences))
        reason = " ".join(filter(None, [reason, why]))
        return [SweepResult(change, outcome, reason, news=proof if is_news else None)]


def _is_still_due(stored: StoredChange, status: ChangeStatus) -> bool:
    """A packet that was made since the sweep began may be newer than what it read."""
    is_same = stored.get(Packet) and stored.entry(Packet).digest == status.packet_entry
    return bool(is_same) and stored.proof().is_open


def _outcome(proof: Proof, *, is_changed: bool) -> tuple[Outcome, str]:
    if proof.drift:
        tag = " The dataset may still have its tag." if is_tag_owed(proof) else ""
        return "drifted", in_words(proof.reason) + tag
    if proof.unchecked:
        return "unchecked", ""
    if is_half_deployed(proof):
        return "differs", "What is deployed is not what was proven."
    return "deployed" if is_changed or proof.is_deployed else "clean", ""


def _explained(error: Exception, change: str) -> str:
    if isinstance(error, RehearsalError | OSError):
        return str(error)
    log.error("Rehearsal has a bug, met in %s. Please report this:", change, exc_info=error)
    return f"Rehearsal has a bug ({type(error).__name__}). The sweep's log has more."
