"""Frozen values, canonical JSON and digests."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import rfc8785
from pydantic import BaseModel, ConfigDict, PrivateAttr

FORMAT_VERSION = 2
# Raise it in each release that finds other facts or writes other SQL. Rewording needs neither.
ENGINE_VERSION = 3


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def short(digest: str, length: int = 12) -> str:
    return digest.removeprefix("sha256:")[:length]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def content(self) -> dict[str, Any]:
        # Defaults are left out, so that adding an optional field changes no stored digest.
        return self.model_dump(mode="json", exclude_defaults=True)

    def canonical(self) -> bytes:
        return rfc8785.dumps(self.content())


@dataclass(frozen=True)
class _OlderBytes:
    """Left out of comparisons: two records with the same facts are equal, in any format."""

    data: bytes | None = field(default=None, compare=False)


class Record(Frozen):
    """The output of a stage. It names its parents, so one digest covers the chain above it."""

    stage: ClassVar[str]

    parents: dict[str, str] = {}
    _older: _OlderBytes = PrivateAttr(_OlderBytes())

    @classmethod
    def model_for(cls, content: Mapping[str, Any]) -> type[Self]:
        """The class that reads this stored content."""
        return cls

    def stored_as(self, data: bytes) -> Self:
        """The record with its bytes in an older format, which its digest and signatures cover."""
        copy = self.model_copy()
        copy._older = _OlderBytes(data)
        return copy

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        if update:
            copy._older = _OlderBytes()
        return copy

    def canonical(self) -> bytes:
        return self._older.data or rfc8785.dumps(self.content() | {"format": FORMAT_VERSION})

    @property
    def digest(self) -> str:
        return digest_of(self.canonical())


def parents(*records: Record) -> dict[str, str]:
    return {record.stage: record.digest for record in records}
