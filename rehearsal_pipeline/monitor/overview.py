"""Where every change stands, cheaply enough for a sensor's tick.

A glance only chooses what to look at. No gate and no verdict rests on one.
"""

import threading
import time
from contextlib import suppress

from pydantic import TypeAdapter

from rehearsal_pipeline.model.base import Frozen
from rehearsal_pipeline.model.errors import EnvironmentFailure, RehearsalError
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.monitor.notices import Notice, notice_of, notices_of
from rehearsal_pipeline.stages.write_back.tag import is_tag_owed
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

SIGNED_SECONDS = 300  # an approval expires with no entry in the journal
SLOW_SECONDS = 1
REST_FACTOR = 2  # a slow pass is reused for this many times what it took


class ChangeStatus(Frozen):
    change: str
    head: str = ""  # the digest of its journal's last entry
    until: float | None = None
    damage: str | None = None
    state: str = "damaged"
    attempt: tuple[int, int] = (0, 0)
    packet_entry: str | None = None
    completes: str | None = None
    is_watched: bool = False  # for drift
    was_verified: bool = False
    is_deployed: bool = False
    is_tag_owed: bool = False
    awaits_forge: bool = False
    awaits_receipt: bool = False
    notices: tuple[Notice, ...] = ()


_GLANCES = TypeAdapter(list[ChangeStatus])
_turn = threading.Lock()  # sensors share a process, and one pass serves them all
_recent: dict[str, tuple[float, list[ChangeStatus]]] = {}


def overview(workspace: Workspace, *, fresh: bool = False) -> list[ChangeStatus]:
    """Unless `fresh`, that of a large store may be a few seconds old."""
    with _turn:
        key, start = str(workspace.home), time.monotonic()
        until, found = _recent.get(key, (0, []))
        if fresh or start > until:
            found, is_routine = _read(workspace)
            took = time.monotonic() - start
            rest = took * REST_FACTOR if took > SLOW_SECONDS and is_routine else 0
            _recent[key] = start + took + rest, found
        return list(found)


def _read(workspace: Workspace) -> tuple[list[ChangeStatus], bool]:
    """A change's records are read only if its journal has grown since this host last looked."""
    file, known = workspace.home / "cache" / "overview.json", {}
    with suppress(OSError, ValueError):
        known = {glance.change: glance for glance in _GLANCES.validate_json(file.read_bytes())}
    journal = workspace.store.journal
    with journal.survey():
        found = [glance_at(workspace, change, known.get(change)) for change in journal.changes()]
    moved = sum(glance != known.get(glance.change) for glance in found)
    if moved:
        with suppress(OSError):
            write_atomically(file, _GLANCES.dump_json(found, exclude_defaults=True))
    return found, moved < len(found) / 2


def glance_at(workspace: Workspace, change: str, known: ChangeStatus | None = None) -> ChangeStatus:
    try:
        is_current = known and (known.until is None or time.time() < known.until)
        if (
            known
            and is_current
            and workspace.store.journal.entries(change)[-1].digest == known.head
        ):
            return known
        return _glance(StoredChange(workspace, change))
    except EnvironmentFailure as error:  # the store may answer next time
        return ChangeStatus(change=change, damage=str(error), state="unread")
    except (RehearsalError, OSError, LookupError, ValueError) as error:
        damage = str(error) if isinstance(error, RehearsalError | OSError) else "It cannot be read."
        return ChangeStatus(
            change=change, damage=damage, notices=(notice_of("failed", change, damage),)
        )


def _glance(stored: StoredChange) -> ChangeStatus:
    proof = stored.proof()
    delivery, receipt = proof.delivery, proof.receipt
    may_expire = proof.signatures and proof.is_open and not proof.was_verified
    is_settled = proof.is_deployed and receipt and receipt.document
    return ChangeStatus(
        change=stored.change,
        head=stored.entries[-1].digest,
        until=time.time() + SIGNED_SECONDS if may_expire else None,
        state=proof.state,
        attempt=stored.attempt,
        packet_entry=stored.entry(Packet).digest if proof.packet else None,
        completes=proof.request.completes.change if proof.request.completes else None,
        is_watched=bool(proof.packet) and proof.is_open,
        was_verified=proof.was_verified,
        is_deployed=proof.is_deployed,
        is_tag_owed=is_tag_owed(proof),
        awaits_forge=not proof.rejection
        and (
            any(found.state == "open" for found in delivery.pull_requests)
            if delivery
            # A detected change has no later stage that would try again.
            else bool(proof.packet and proof.request.detected)
        ),
        awaits_receipt=bool(delivery and delivery.migration_is_merged and not is_settled),
        notices=tuple(notices_of(stored, proof)),
    )
