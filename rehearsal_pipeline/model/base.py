"""Frozen values, canonical JSON and digests."""

import hashlib
from typing import Any, ClassVar

import rfc8785
from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1
# Raise it in each release that judges, plans or words anything differently.
ENGINE_VERSION = 2


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def short(digest: str, length: int = 12) -> str:
    return digest.removeprefix("sha256:")[:length]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def content(self) -> dict[str, Any]:
        # Defaults are left out, so that adding an optional field changes no stored digest.
        return self.model_dump(mode="json", exclude_defaults=True)

    def canonical(self) -> bytes:
        return rfc8785.dumps(self.content())


class Record(Frozen):
    """The output of a stage. It names its parents, so one digest covers the chain above it."""

    stage: ClassVar[str]

    format: int = FORMAT_VERSION
    parents: dict[str, str] = {}

    def content(self) -> dict[str, Any]:
        return super().content() | {"format": self.format}

    @property
    def digest(self) -> str:
        return digest_of(self.canonical())


def parents(*records: Record) -> dict[str, str]:
    return {record.stage: record.digest for record in records}
