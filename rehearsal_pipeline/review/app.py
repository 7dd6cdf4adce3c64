"""The routes. Everything is read from the store, and a valid signature is the only write."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import parse_qs

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.errors import (
    InvalidInput,
    Refused,
    RehearsalError,
    Tampered,
    UnknownChange,
)
from rehearsal_pipeline.model.files import KIB
from rehearsal_pipeline.model.records.request import CHANGE_ID
from rehearsal_pipeline.monitor.overview import forget, glance_at
from rehearsal_pipeline.pipeline.submissions import add_signature
from rehearsal_pipeline.review import pages
from rehearsal_pipeline.review.downloads import download
from rehearsal_pipeline.review.guards import guards
from rehearsal_pipeline.review.listing import Filter, Statuses, listing, related_to
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

MAX_POST_BYTES = 128 * KIB
_ERRORS: dict[type[Exception], tuple[int, str]] = {
    UnknownChange: (404, "Not found"),
    Tampered: (409, "This change is damaged"),
    Refused: (403, "Refused"),
    InvalidInput: (400, "Invalid input"),
}


def serve(settings: Settings, listening: socket.socket) -> None:
    review = _Review(settings)
    threading.Thread(target=review.warm_up, daemon=True).start()
    config = uvicorn.Config(
        _app_of(review),
        log_level="warning",
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    uvicorn.Server(config).run([listening])


class _Review:
    """Each request has a workspace of its own, since one is not made for several threads."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self._statuses = settings, Statuses()

    def warm_up(self) -> None:
        with suppress(RehearsalError, OSError):  # the first page will say what is wrong
            self._statuses.read(Workspace(self.settings))

    def changes(self, request: Request) -> Response:
        given = request.query_params
        wanted = Filter(*(given.get(name, "").strip() for name in ("state", "owner", "table")))
        page = given.get("page", "")
        statuses = self._statuses.read(Workspace(self.settings), is_poll=_is_poll(request))
        found = listing(statuses, wanted, int(page[:9]) if page.isdecimal() else 1)
        facts = [(status.version, status.state) for status in statuses]
        return _if_changed(request, facts, lambda version: pages.list_page(found, wanted, version))

    def change(self, request: Request, refusal: str | None = None) -> Response:
        workspace = Workspace(self.settings)
        change = _change_in(request, workspace)
        statuses = self._statuses.read(workspace, is_poll=_is_poll(request))
        known = next((status for status in statuses if status.change == change), None)
        status = glance_at(workspace, change, known)
        related, is_running = related_to(workspace, status, statuses), workspace.is_locked(change)

        def render(version: str) -> str:
            try:
                stored = StoredChange(workspace, change)
                return pages.change_page(
                    stored, related, version, is_running=is_running, refusal=refusal
                )
            except Tampered:
                forget(workspace, change)
                raise

        return _if_changed(request, (status.version, status.state, related, is_running), render)

    async def sign(self, request: Request) -> Response:
        form = parse_qs((await request.body()).decode(errors="replace"))
        return await run_in_threadpool(self._sign, request, form.get("signature", [""])[0])

    def _sign(self, request: Request, pasted: str) -> Response:
        workspace = Workspace(self.settings)
        change = _change_in(request, workspace)
        try:
            add_signature(workspace, change, pasted)
        except (Refused, InvalidInput) as error:
            page = self.change(request, without_secrets(str(error)))
            page.status_code = HTTPStatus.UNPROCESSABLE_ENTITY
            return page
        return RedirectResponse(f"{change}#verdict", HTTPStatus.SEE_OTHER)

    def file(self, request: Request) -> Response:
        workspace, name = Workspace(self.settings), request.path_params["name"]
        content = download(StoredChange(workspace, _change_in(request, workspace)), name)
        saved_as = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(content, headers=saved_as, media_type="application/octet-stream")


def _app_of(review: _Review) -> Starlette:
    app = Starlette(
        routes=[
            Route("/", review.changes),
            Route("/changes/{change}", review.change),
            Route("/changes/{change}", review.sign, methods=["POST"]),
            Route("/changes/{change}/{name}", review.file),
            Route("/favicon.ico", Response(status_code=HTTPStatus.NO_CONTENT)),
        ],
        middleware=guards(review.settings.review_url),
        exception_handlers=dict.fromkeys((HTTPException, RehearsalError, OSError), _error),
        max_body_size=MAX_POST_BYTES,
    )
    app.router.redirect_slashes = False
    return app


def _change_in(request: Request, workspace: Workspace) -> str:
    change = str(request.path_params["change"])
    if not (CHANGE_ID.fullmatch(change) and workspace.store.journal.has(change)):
        raise UnknownChange("There is no such change.")
    return change


def _is_poll(request: Request) -> bool:
    return "if-none-match" in request.headers


def _if_changed(request: Request, facts: object, render: Callable[[str], str]) -> Response:
    version = f'"{digest_of(repr(facts).encode())}"'
    if request.headers.get("if-none-match") == version:
        return Response(status_code=HTTPStatus.NOT_MODIFIED)
    return HTMLResponse(render(version))


def _error(request: Request, error: Exception) -> Response:
    text = without_secrets(str(error))
    known = (answer for kind, answer in _ERRORS.items() if isinstance(error, kind))
    status, title = next(known, (503, "The store cannot be read"))
    if isinstance(error, HTTPException):
        status, title, text = error.status_code, error.detail, ""
    elif isinstance(error, Tampered):
        text += " Run `rehearsal verify`, and restore the store from a copy."
    root = "../" * (request.url.path.count("/") - 1) or "./"
    return HTMLResponse(pages.error_page(title, text, root), status)
