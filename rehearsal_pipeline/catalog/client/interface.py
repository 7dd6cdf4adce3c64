"""The few routes by which a catalog is read and written, the same for files and for a server."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar, cast

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.metadata.schema_classes import MetadataChangeProposalClass, StatusClass, _Aspect

from rehearsal_pipeline.model.message import Message

A = TypeVar("A", bound=_Aspect)
Aspect = _Aspect
Proposal = MetadataChangeProposalWrapper | MetadataChangeProposalClass


@dataclass
class Entity:
    urn: str
    aspects: dict[str, Aspect] = field(default_factory=dict)
    exists: bool = True

    def get(self, kind: type[A]) -> A | None:
        return cast(A | None, self.aspects.get(kind.ASPECT_NAME))

    @property
    def removed(self) -> bool:
        """A soft-deleted entity keeps its edges."""
        status = self.get(StatusClass)
        return bool(status and status.removed)


class Edge(NamedTuple):
    kind: str  # DataHub's relationship type
    source: str  # the entity that declares it
    destination: str


class Catalog(Protocol):
    description: str  # says whether it is live or recorded
    unreadable: set[Message]  # what was asked for and could not be read

    def aspects(self, urns: Iterable[str], kinds: Sequence[type[Aspect]]) -> dict[str, Entity]:
        """An entity for each URN, with its status and whichever of these aspects it has."""

    def edges_into(self, urns: Collection[str], kinds: Collection[str]) -> list[Edge]: ...

    def queries(self, datasets: Collection[str]) -> list[str]:
        """The queries that have any of these datasets as a subject."""

    def datasets(self, platform: str) -> list[str]: ...

    def check_index(self) -> None:
        """Once all is read: note in `unreadable` any sign that an index was behind."""

    def emit(self, proposals: Sequence[Proposal]) -> None: ...

    def reopened(self) -> "Catalog":
        """A new client, which shares no state with this one."""
