"""A session with an MCP server for code that is not asynchronous, and its failures as ours.

Nothing that the server says in an error or in its log is kept: it may echo the token.
"""

import asyncio
import json
import logging
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, TextContent

from rehearsal_pipeline.catalog.client.mcp_address import McpAddress, McpUrl
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.files import MIB

AT_ONCE = 8  # calls
MAX_REPLY_BYTES = 64 * MIB
START_TIMEOUTS = 4  # a command may have to install the server first
_UNAUTHORIZED = re.compile(r"\b401 Client Error|'status': 401\b")  # without JSON, or with
_SET_TOKEN = "Set DATAHUB_GMS_TOKEN to a valid token"

for _name in ("mcp.client", "mcp.shared", "client", "httpx2"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class ToolFailed(Exception):
    """The server is there, and answered this call with an error or with something else."""


class McpSession:
    """It ends, with a server that it started, when nothing refers to it any more."""

    def __init__(self, address: McpAddress, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        self._link = _Link(address, timeout)
        self._slots = threading.Semaphore(AT_ONCE)
        weakref.finalize(self, self._link.close)
        try:
            self._client, self.tools = self._link.opened.result(timeout * START_TIMEOUTS)
        except Exception:  # the SDK raises many kinds, often in groups
            self._link.close()
            raise self._failure("connect") from None

    def call(self, tool: str, **arguments: object) -> Any:
        try:
            with self._slots:
                calling = self._client.call_tool(tool, arguments)
                result = self._link.submit(calling).result(self._timeout)
        except Exception:  # likewise, or the time ran out
            self._link.close()  # so that the other calls do not each wait as long
            raise self._failure(f"answer {tool}") from None
        text = "".join(part.text for part in result.content if isinstance(part, TextContent))
        if result.is_error:
            if _UNAUTHORIZED.search(text):
                raise EnvironmentFailure(f"{self._address.name}: DataHub said 401. {_SET_TOKEN}.")
            raise ToolFailed
        try:
            return json.loads(text)
        except ValueError:
            raise ToolFailed from None

    def _failure(self, doing: str) -> EnvironmentFailure:
        if status := self._link.refusal:
            why = f"it answered {status}" + (f". {_SET_TOKEN}" if status == 401 else "")
        elif isinstance(self._address, McpUrl):
            why = "it gave no usable answer in time"
        else:
            why = (
                "it did not start, has ended or is too slow. It needs DATAHUB_GMS_URL and "
                "DATAHUB_GMS_TOKEN. Run its command yourself to see what it says"
            )
        return EnvironmentFailure(f"{self._address.name} failed to {doing}: {why}.")


class _Link:
    """The thread in which the SDK's client lives."""

    def __init__(self, address: McpAddress, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        self.opened: Future[tuple[Client, set[str]]] = Future()
        self.refusal: int | None = None  # an HTTP status, which the SDK's errors leave out
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        threading.Thread(target=self._run, name="datahub-mcp", daemon=True).start()

    def submit(self, call: Coroutine[Any, Any, CallToolResult]) -> Future[CallToolResult]:
        if self._closing.is_set() or self._loop.is_closed():
            call.close()
            raise ConnectionError
        return asyncio.run_coroutine_threadsafe(call, self._loop)

    def close(self) -> None:
        """It does not wait, since the garbage collector may call it in any thread."""
        with suppress(RuntimeError):  # closed already
            self._loop.call_soon_threadsafe(self._closing.set)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner, suppress(Exception):
            runner.run(self._hold())  # whoever waits for an answer reports the failure
        if not self.opened.done():
            self.opened.set_exception(ConnectionError())

    async def _hold(self) -> None:
        async with AsyncExitStack() as stack:
            client = Client(
                await self._transport(stack),
                mode="legacy",  # DataHub's server begins with a handshake
                read_timeout_seconds=self._timeout * START_TIMEOUTS,
            )
            await stack.enter_async_context(client)
            page = await client.list_tools()
            names = {tool.name for tool in page.tools}
            while page.next_cursor and not self._closing.is_set():
                page = await client.list_tools(cursor=page.next_cursor)
                names |= {tool.name for tool in page.tools}
            self.opened.set_result((client, names))
            await self._closing.wait()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        address = self._address
        if isinstance(address, McpUrl):
            http = httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {address.token}"} if address.token else {},
                timeout=self._timeout,
                event_hooks={"response": [self._note_status]},
            )
            await stack.enter_async_context(http)
            return streamable_http_client(
                address.url, http_client=http, max_sse_event_size=MAX_REPLY_BYTES
            )
        # Not the project's folder, where a pull request could put a module or a uv.toml.
        empty = stack.enter_context(tempfile.TemporaryDirectory(prefix="rehearsal-mcp-"))
        server = StdioServerParameters(
            command=address.program, args=address.arguments, env=address.environment, cwd=empty
        )
        return stdio_client(server, errlog=stack.enter_context(Path(os.devnull).open("w")))

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" and not response.is_success:
            self.refusal = response.status_code
