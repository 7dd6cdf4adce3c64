"""Tell the webhook each piece of news once. The store remembers what the webhook has received."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import get_args

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.errors import RehearsalError, Tampered
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.monitor.notices import Kind, Notice
from rehearsal_pipeline.monitor.overview import overview
from rehearsal_pipeline.workspace.workspace import Workspace

LOCK = "webhook"
TOLD = "told.json"
LINES_PER_MESSAGE = 10
MAX_LINE = 700
MAX_NAMED = 5
PATIENCE_SECONDS = 20  # a sensor's tick is ended after 60
_HEADINGS: dict[Kind, str] = {
    "drifted": "Drift",
    "failed": "Failed",
    "unchecked": "Not checked for drift",
    "awaiting": "Awaiting a signature",
}


def announce(
    workspace: Workspace, also: Sequence[Notice] = (), *, fresh: bool = True
) -> str | None:
    """Returns what went wrong, and never raises: what did not arrive is sent again next time."""
    url = workspace.settings.webhook
    deadline = time.monotonic() + PATIENCE_SECONDS
    if not url:
        return None
    try:
        known = (notice for status in overview(workspace, fresh=fresh) for notice in status.notices)
        notices = [
            notice
            for notice in dict.fromkeys((*known, *also))
            if not _is_told(workspace, notice)
            and workspace.settings_for(notice.change) is workspace.settings  # not a demo
        ]
        if not notices:
            return None
        from rehearsal_pipeline.monitor import webhook  # it loads the HTTP library

        with workspace.lock(LOCK):
            groups = list(_grouped([n for n in notices if not _is_told(workspace, n)]))
            for start in range(0, len(groups), LINES_PER_MESSAGE):
                batch = groups[start : start + LINES_PER_MESSAGE]
                webhook.post(url, "\n".join(map(_line, batch)))
                for notice in (notice for group in batch for notice in group):
                    workspace.store.objects.put(TOLD, _mark(notice))
                if time.monotonic() > deadline:
                    break
    except (RehearsalError, OSError) as error:
        return f"Some news has not reached the webhook. {error}"
    return None


def _mark(notice: Notice) -> bytes:
    return json.dumps({"change": notice.change, "news": digest_of(notice.key.encode())}).encode()


def _is_told(workspace: Workspace, notice: Notice) -> bool:
    try:
        return bool(workspace.store.objects.get(digest_of(_mark(notice)), TOLD))
    except Tampered:  # missing
        return False


def _grouped(notices: list[Notice]) -> Iterator[list[Notice]]:
    """The worst first. A source that is down makes one line, however many changes it leaves."""
    for kind in get_args(Kind):
        by_text: dict[str, list[Notice]] = {}
        for notice in (notice for notice in notices if notice.kind == kind):
            by_text.setdefault(notice.text, []).append(notice)
        yield from by_text.values()


def _line(group: list[Notice]) -> str:
    names = ", ".join(notice.change for notice in group[:MAX_NAMED])
    if len(group) > MAX_NAMED:
        names += f" and {count(len(group) - MAX_NAMED, 'other')}"
    text = " ".join(group[0].text.split())  # or a name could begin a line of its own
    text = text if len(text) <= MAX_LINE else text[:MAX_LINE] + "…"
    return f"{_HEADINGS[group[0].kind]}: {names}. {text}"
