"""Where DataHub's MCP server is: at a URL, or a command that starts it."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from rehearsal_pipeline.model.errors import InvalidInput

# The server gets none of the other secrets, such as the source's password.
_PASSED_ON = ("DATAHUB_", "UV_", "XDG_", "DOCKER_", "SSL_CERT_", "REQUESTS_CA_", "TMPDIR")
_NO_LIMIT = str(10_000_000)
_SERVER_SETTINGS = {
    "DATAHUB_TELEMETRY_ENABLED": "false",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "TOOLS_IS_MUTATION_ENABLED": "false",
    "DATAHUB_MCP_DISABLE_DEFAULT_VIEW": "true",  # a view hides entities from every search
    "LOGURU_LEVEL": "CRITICAL",
    "QUERY_LENGTH_LIMIT": _NO_LIMIT,
    "DESCRIPTION_LENGTH_LIMIT": _NO_LIMIT,
}


@dataclass(frozen=True)
class McpUrl:
    url: str
    token: str | None = field(repr=False)

    @property
    def name(self) -> str:
        return f"DataHub's MCP server at {self.url}"


@dataclass(frozen=True)
class McpCommand:
    program: str
    arguments: list[str] = field(repr=False)  # someone may have put a token there
    environment: dict[str, str] = field(repr=False)

    @property
    def name(self) -> str:
        return f"DataHub's MCP server, run by {Path(self.program).name}"


McpAddress = McpUrl | McpCommand


def parse_address(setting: str) -> McpAddress:
    """No error repeats the setting, since it may have a token in it."""
    if setting.startswith("mcp+"):
        return _url(setting.removeprefix("mcp+"))
    return _command(setting.removeprefix("mcp:"))


def _url(url: str) -> McpUrl:
    try:
        parts = urlsplit(url)
        is_plain = not ("@" in parts.netloc or parts.query or parts.fragment or parts.port == 0)
        is_valid = is_plain and parts.scheme in ("http", "https") and bool(parts.hostname)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InvalidInput(
            "The URL of an MCP server is mcp+http(s)://HOST[:PORT]/PATH. "
            "Put its token in DATAHUB_GMS_TOKEN."
        )
    return McpUrl(url, os.environ.get("DATAHUB_GMS_TOKEN", "").strip() or None)


def _command(line: str) -> McpCommand:
    try:
        program, *arguments = shlex.split(line)
    except ValueError:
        program, arguments = "", []
    is_relative = os.sep in program and not Path(program).is_absolute()
    if not program or "=" in program or is_relative:
        raise InvalidInput(
            "The command of an MCP server is mcp:PROGRAM [ARGUMENTS], with a program on the PATH "
            "or its absolute path. No shell reads it, so set its variables in the environment."
        )
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_PASSED_ON) or name.upper().endswith("_PROXY")
    }
    return McpCommand(program, arguments, inherited | _SERVER_SETTINGS)
