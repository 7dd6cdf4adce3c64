"""Read the evidence again for every change that may yet be deployed."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from rehearsal_pipeline.model.errors import Refused, RehearsalError, Tampered
from rehearsal_pipeline.model.packet import Packet
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.results import Difference
from rehearsal_pipeline.stages.announcing import announce
from rehearsal_pipeline.stages.audit import named_files
from rehearsal_pipeline.stages.contracts import require_completed
from rehearsal_pipeline.stages.gates import approved_at, require_signed
from rehearsal_pipeline.stages.history import History
from rehearsal_pipeline.stages.notices import Kind, Notice, notice_of
from rehearsal_pipeline.stages.overview import Glance, overview
from rehearsal_pipeline.stages.publishing import publish
from rehearsal_pipeline.stages.reading import Reading
from rehearsal_pipeline.stages.rechecking import is_half_deployed, record_finding, record_unchecked
from rehearsal_pipeline.stages.tagging import is_tag_owed, settle_tag
from rehearsal_pipeline.stages.workspace import Workspace

log = logging.getLogger(__name__)

LOCK = "sweep"
Outcome = Literal["clean", "deployed", "drifted", "differs", "unchecked", "damaged"]


@dataclass(frozen=True)
class Swept:
    change: str
    outcome: Outcome
    reason: str = ""
    news: Proof | None = None  # as it stands, if the sweep recorded anything


def sweep(workspace: Workspace) -> Iterator[Swept]:
    """A change is locked only to record news of it, so a clean one is never held up."""
    with workspace.lock(LOCK):
        glances = overview(workspace, fresh=True)
        superseded = {glance.completes for glance in glances if glance.is_deployed}
        due = [g for g in glances if g.is_watched and g.change not in superseded]
        memory = workspace.home / "cache" / "clean"
        for name in {path.name for path in memory.glob("*")} - {g.change for g in due}:
            with suppress(OSError):
                (memory / name).unlink()
        run = _Sweep(workspace, memory)
        for glance in glances:
            if glance.damage:
                outcome: Outcome = "damaged" if glance.state == "damaged" else "unchecked"
                yield run.fault(glance.change, outcome, glance.damage)
            elif glance.is_tag_owed:
                yield from run.settle_tag(glance.change)
        # The verified first, so that a deployment is on record before the drift that it causes.
        for glance in sorted(due, key=lambda glance: glance.state != "verified"):
            yield from run.check(glance)
        spared = sum(reading.spared for reading in run.readings.values())
        log.info("%d of %d changes had the inputs that were last found clean", spared, len(due))
    if run.unrecorded and (fault := announce(workspace, run.unrecorded)):
        log.warning("%s", fault)


class _Sweep:
    def __init__(self, workspace: Workspace, memory: Path) -> None:
        self.workspace, self.memory = workspace, memory
        self.readings: dict[Path, Reading] = {}  # a demo has a source of its own
        self.deployed: dict[str, bool] = {}
        self.unrecorded: list[Notice] = []
        self._intact: set[tuple[str, str]] = set()  # changes share their snapshots

    def fault(self, change: str, outcome: Outcome, reason: str) -> Swept:
        """The change's journal does not take it, so only this sweep can tell the webhook."""
        kind: Kind = "failed" if outcome == "damaged" else "unchecked"
        self.unrecorded.append(notice_of(kind, change, reason))
        return Swept(change, outcome, reason)

    def settle_tag(self, change: str) -> Iterator[Swept]:
        """After a run that recorded drift and then could not reach the catalog."""
        try:
            with self.workspace.lock(change):
                settle_tag(self.workspace, change)
                publish(self.workspace, change)
        except Exception as error:
            why = _explained(error, change)
            yield self.fault(change, "unchecked", f"Its tag is not up to date. {why}")

    def check(self, glance: Glance) -> Iterator[Swept]:
        change, found, why = glance.change, tuple[Difference, ...](), None
        try:
            history = History(self.workspace, change)
            proof = history.proof()
            if not _is_still_due(history, glance):
                return
            try:
                require_completed(self.workspace, proof.request)
                found = self._reading(change).differences(history, proof)
            except Exception as error:  # even a bug in judging one change must not stop the rest
                why = _explained(error, change)
            swept = [Swept(change, "unchecked", why) if why else Swept(change, "clean")]
            if why != proof.unchecked or found or is_half_deployed(proof):
                swept = self._record(glance, found, why)
            for one in swept:
                damage = self._damage(history, proof) if one.outcome == "clean" else None
                if damage is None:
                    yield one
                elif _is_still_due(History(self.workspace, change), glance):  # we hold no lock
                    yield replace(self.fault(change, "damaged", damage), news=one.news)
        except Tampered as error:
            yield self.fault(change, "damaged", str(error))
        except Exception as error:
            yield self.fault(change, "unchecked", _explained(error, change))

    def _damage(self, history: History, proof: Proof) -> str | None:
        """Equal evidence says nothing of the files that people deploy, or of who signed them."""
        store = history.store
        try:
            for file in {f for e in history.round for f in named_files(store, e)} - self._intact:
                store.objects.get(*file)
                self._intact.add(file)
            if proof.signed:
                settings = self.workspace.settings_for(history.change)
                require_signed(history, proof, settings, approved_at(history, proof))
        except Refused as error:
            return str(error)
        return next(history.edited_copies(), None)

    def _reading(self, change: str) -> Reading:
        settings = self.workspace.settings_for(change)
        if settings.root not in self.readings:
            self.readings[settings.root] = Reading(settings, self.memory)
        return self.readings[settings.root]

    def _record(
        self, glance: Glance, found: tuple[Difference, ...], why: str | None
    ) -> list[Swept]:
        workspace, change = self.workspace, glance.change
        with workspace.lock(change):
            history = History(workspace, change)
            if not _is_still_due(history, glance):
                return []
            try:
                if why is None:
                    record_finding(history, workspace.settings_for(change), found, self.deployed)
            except Exception as error:
                why = _explained(error, change)
            if why:
                record_unchecked(History(workspace, change), why)
            now = History(workspace, change)
            is_news = now.entries != history.entries
            proof = now.proof()
            with suppress(OSError):  # the record stands without its readable copy
                proof = publish(workspace, change) if is_news else proof
        outcome, reason = _outcome(proof, is_changed=bool(found))
        return [
            Swept(
                change, outcome, " ".join(filter(None, [reason, why])), proof if is_news else None
            )
        ]


def _is_still_due(history: History, glance: Glance) -> bool:
    """A packet that was made since the sweep began may be newer than what it read."""
    is_same = history.get(Packet) and history.entry(Packet).digest == glance.packet_entry
    return bool(is_same) and history.proof().is_open


def _outcome(proof: Proof, *, is_changed: bool) -> tuple[Outcome, str]:
    if proof.drift:
        return "drifted", proof.reason + " The dataset may still have its tag." * is_tag_owed(proof)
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
