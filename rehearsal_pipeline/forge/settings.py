"""The `[forge]` table: which repository receives pull requests, and where things lie in it."""

import posixpath
import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from rehearsal_pipeline.model.base import Frozen

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def confined(path: str) -> str:
    """The path as git names it, from the top of the repository. The top itself is `.`."""
    normal = posixpath.normpath(path)
    parts = normal.lower().split("/")
    if parts[0] in ("", "..") or ".git" in parts or re.search(r"[\\\x00-\x1f]", normal):
        raise ValueError("it must be a relative path inside the repository")
    return normal


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.username is not None or parts.query or parts.fragment:
        raise ValueError("it must contain no credentials or query; set REHEARSAL_FORGE_TOKEN")
    is_loopback = parts.scheme == "http" and parts.hostname in _LOOPBACK
    is_private = parts.scheme == "https" or is_loopback
    if not (is_private and parts.hostname and parts.port != 0):
        raise ValueError("it must be an https URL, or an http one on loopback")
    return url.rstrip("/")


def _repository(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", name, re.ASCII):
        raise ValueError("it must be OWNER/NAME")
    return name


Folder = Annotated[str, AfterValidator(confined)]


class ForgeSettings(Frozen):
    kind: Literal["github", "gitea"]
    url: Annotated[str, AfterValidator(_address)] | None = None
    repository: Annotated[str, AfterValidator(_repository)]
    base: str | None = Field(default=None, min_length=1)  # else the default branch
    folder: Folder = "."  # where rehearsal.toml is
    dbt_folder: Folder | None = None  # else the setting `dbt`, from `folder`
    migrations: Folder = "migrations"
    timeout: float = Field(default=30, gt=0)

    @model_validator(mode="after")
    def _is_located(self) -> Self:
        if self.kind == "gitea" and self.url is None:
            raise ValueError("Gitea needs a url")
        return self
