"""Where every change stands, cheaply enough for a sensor's tick.

A status only chooses what to look at. No gate and no verdict rests on one.
"""

import math
import threading
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from random import uniform

from pydantic import TypeAdapter

from rehearsal_pipeline.model.base import Frozen
from rehearsal_pipeline.model.errors import EnvironmentFailure, RehearsalError
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.monitor.notices import Notice, notice_of, notices_of
from rehearsal_pipeline.report.guidance import next_step
from rehearsal_pipeline.report.stages import standing_of
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.write_back.tag import is_tag_owed
from rehearsal_pipeline.workspace.stored_change import StoredChange, TableName
from rehearsal_pipeline.workspace.workspace import Workspace

SIGNED_SECONDS = 300  # an approval expires with no entry in the journal
OTHER_SECONDS = 900  # nor does damage to a record show there
SLOW_SECONDS = 1
REST_FACTOR = 2  # a slow pass is reused for this many times what it took


class ChangeStatus(Frozen):
    change: str
    version: str = ""  # of its journal
    until: float = 0  # when it has to be read again, even with the same version
    damage: str | None = None
    state: str = "damaged"
    standing: str = "damaged"  # the state, or what has become of it since
    trouble: str | None = None  # with a run, or with the deployment
    title: str = ""
    reason: Message | None = None
    moved_at: datetime | None = None
    tables: tuple[TableName, ...] = ()
    owners: tuple[str, ...] = ()  # their ids
    principals: tuple[str, ...] = ()  # the names under which they sign
    is_open: bool = False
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

    @property
    def table_names(self) -> list[str]:
        return [".".join(filter(None, table)) for table in self.tables]

    @property
    def why(self) -> str:
        return self.damage or self.trouble or (in_words(self.reason) if self.reason else "")


_STATUSES = TypeAdapter(list[ChangeStatus])
_pass_lock = threading.Lock()  # sensors share a process, and one pass serves them all
_recent: dict[str, tuple[float, list[ChangeStatus]]] = {}


def overview(workspace: Workspace, *, fresh: bool = False) -> list[ChangeStatus]:
    """The status of each change. Unless `fresh`, a large store's may be a few seconds old."""
    with _pass_lock:
        key = str(workspace.home)
        start = time.monotonic()
        until, statuses = _recent.get(key, (0, []))
        if fresh or start > until:
            statuses, is_routine = _read(workspace)
            took = time.monotonic() - start
            rest = took * REST_FACTOR if took > SLOW_SECONDS and is_routine else 0
            _recent[key] = start + took + rest, statuses
        return list(statuses)


def latest_first(statuses: list[ChangeStatus]) -> list[ChangeStatus]:
    """A change that cannot be read comes before all others."""
    return sorted(statuses, key=lambda s: -s.moved_at.timestamp() if s.moved_at else -math.inf)


def _read(workspace: Workspace) -> tuple[list[ChangeStatus], bool]:
    """A change's records are read only if its journal has grown since this host last looked.

    Also says whether the pass was routine, in that fewer than half of the changes had moved.
    """
    known, journal = _remembered(workspace), workspace.store.journal
    with journal.survey():
        statuses = [glance_at(workspace, change, known.get(change)) for change in journal.changes()]
    moved = sum(status != known.get(status.change) for status in statuses)
    if moved:
        _remember(workspace, statuses)
    return statuses, moved < len(statuses) / 2


def forget(workspace: Workspace, change: str) -> None:
    """For whoever finds a change damaged, so that the next pass reads its records."""
    with _pass_lock:
        _remember(workspace, [s for s in _remembered(workspace).values() if s.change != change])


def _cache_file(workspace: Workspace) -> Path:
    return workspace.home / "cache" / "overview.json"


def _remembered(workspace: Workspace) -> dict[str, ChangeStatus]:
    with suppress(OSError, ValueError):
        return {s.change: s for s in _STATUSES.validate_json(_cache_file(workspace).read_bytes())}
    return {}


def _remember(workspace: Workspace, statuses: list[ChangeStatus]) -> None:
    with suppress(OSError):
        content = _STATUSES.dump_json(statuses, exclude_defaults=True)
        write_atomically(_cache_file(workspace), content)


def glance_at(workspace: Workspace, change: str, known: ChangeStatus | None = None) -> ChangeStatus:
    try:
        if known and _is_current(workspace, known):
            return known
        version = workspace.store.journal.version(change)  # first, so that it is never the newer
        return _read_status(StoredChange(workspace, change), version)
    except EnvironmentFailure as error:  # the store may answer next time
        return ChangeStatus(change=change, damage=str(error), state="unread", standing="unread")
    except (RehearsalError, OSError, LookupError, ValueError) as error:
        damage = str(error) if isinstance(error, RehearsalError | OSError) else "It cannot be read."
        return ChangeStatus(
            change=change, damage=damage, notices=(notice_of("failed", change, damage),)
        )


def _is_current(workspace: Workspace, status: ChangeStatus) -> bool:
    if time.time() >= status.until:
        return False
    return workspace.store.journal.version(status.change) == status.version


def _awaits_forge(proof: Proof) -> bool:
    if proof.rejection:
        return False
    if proof.delivery:
        return any(pull.state == "open" for pull in proof.delivery.pull_requests)
    # A detected change has no later stage that would try again.
    return bool(proof.packet and proof.request.detected)


def _read_status(stored: StoredChange, version: str) -> ChangeStatus:
    proof = stored.proof()
    delivery, receipt = proof.delivery, proof.receipt
    may_expire = proof.signatures and proof.is_open and not proof.was_verified
    leaves_no_trace = proof.evidence and not proof.evidence.objects
    is_settled = (proof.is_deployed and receipt and receipt.document) or leaves_no_trace
    owners = proof.evidence.owners if proof.evidence else ()
    standing = standing_of(proof)
    return ChangeStatus(
        change=stored.change,
        version=version,
        until=time.time() + (SIGNED_SECONDS if may_expire else OTHER_SECONDS * uniform(0.5, 1)),
        state=proof.state,
        standing=standing,
        trouble=next_step(proof) if standing in ("stopped", "differs") else None,
        title=proof.request.title,
        reason=proof.reason,
        moved_at=stored.entries[-1].at,
        tables=tuple(sorted(stored.tables)),
        owners=tuple(owner.id for owner in owners),
        principals=tuple(name for owner in owners for name in owner.principals),
        is_open=proof.is_open,
        attempt=stored.attempt,
        packet_entry=stored.entry(Packet).digest if proof.packet else None,
        completes=proof.request.completes.change if proof.request.completes else None,
        is_watched=bool(proof.packet) and proof.is_open,
        was_verified=proof.was_verified,
        is_deployed=proof.is_deployed,
        is_tag_owed=is_tag_owed(proof),
        awaits_forge=_awaits_forge(proof),
        awaits_receipt=bool(delivery and delivery.migration_is_merged and not is_settled),
        notices=tuple(notices_of(stored, proof)),
    )
