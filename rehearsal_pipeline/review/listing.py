"""The list of changes: kept fresh, filtered, and cut into pages."""

import threading
import time
from collections import Counter
from dataclasses import asdict, dataclass
from urllib.parse import urlencode

from rehearsal_pipeline.model.proof import RelatedChange
from rehearsal_pipeline.monitor.overview import ChangeStatus, latest_first, overview
from rehearsal_pipeline.workspace.stored_change import share_a_table
from rehearsal_pipeline.workspace.workspace import Workspace

PAGE_SIZE = 50
REST_FACTOR, MAX_REST_SECONDS = 20, 15
STATES = (
    *("awaiting_approval", "review_required", "submitted", "approved", "verified", "deployed"),
    *("stopped", "differs", "blocked", "failed", "invalid", "rejected", "damaged"),
)


class Statuses:
    """A person always gets a new look at the store. Pages that only poll share a recent one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._until = 0.0
        self._latest: list[ChangeStatus] = []

    def read(self, workspace: Workspace, *, is_poll: bool = False) -> list[ChangeStatus]:
        with self._lock:
            start = time.monotonic()
            if not is_poll or start > self._until:
                self._latest = latest_first(overview(workspace, fresh=True))
                end = time.monotonic()
                self._until = end + min((end - start) * REST_FACTOR, MAX_REST_SECONDS)
            return self._latest


@dataclass(frozen=True)
class Filter:
    state: str = ""
    owner: str = ""
    table: str = ""

    def admits(self, status: ChangeStatus) -> bool:
        return (
            self.state in ("", status.standing)
            and _is_in(self.owner, [*status.owners, *status.principals])
            and _is_in(self.table, status.table_names)
        )

    def link(self, page: int) -> str:
        given = {name: value for name, value in asdict(self).items() if value}
        return f"?{urlencode(given | {'page': page})}"


@dataclass(frozen=True)
class Listing:
    rows: list[ChangeStatus]
    matching: int
    total: int
    page: int
    pages: int
    states: dict[str, int]
    owners: list[str]
    tables: list[str]


def listing(statuses: list[ChangeStatus], wanted: Filter, page: int) -> Listing:
    matching = [status for status in statuses if wanted.admits(status)]
    pages = max((len(matching) - 1) // PAGE_SIZE + 1, 1)
    page = min(max(page, 1), pages)
    counts = Counter(status.standing for status in statuses)
    return Listing(
        rows=matching[(page - 1) * PAGE_SIZE : page * PAGE_SIZE],
        matching=len(matching),
        total=len(statuses),
        page=page,
        pages=pages,
        states={s: counts[s] for s in (*STATES, *counts) if counts[s] or s == wanted.state},
        owners=sorted({name for status in statuses for name in status.principals}),
        tables=sorted({table for status in statuses for table in status.table_names}),
    )


def related_to(
    workspace: Workspace, own: ChangeStatus, statuses: list[ChangeStatus]
) -> tuple[RelatedChange, ...]:
    """The other open changes to its tables. A demo has a database of its own."""

    def is_demo(change: str) -> bool:
        return workspace.settings_for(change) is not workspace.settings

    if not own.is_open or is_demo(own.change):
        return ()
    others = (s for s in statuses if s.is_open and share_a_table(own.tables, s.tables))
    return tuple(
        RelatedChange(other.change, other.title, other.state)
        for other in others
        if other.change != own.change and not is_demo(other.change)
    )


def _is_in(typed: str, names: list[str]) -> bool:
    return not typed or any(typed.casefold() in name.casefold() for name in names)
