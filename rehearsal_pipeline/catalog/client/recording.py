"""Save what was read from a catalog as files that give the same evidence offline."""

import json
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client.edges import EDGE_ASPECTS
from rehearsal_pipeline.catalog.client.files import ASKED, CHECKSUMS, QUERIES, UNREADABLE, question
from rehearsal_pipeline.catalog.client.interface import Aspect, Catalog, Edge, Entity, Proposal
from rehearsal_pipeline.catalog.client.unreadable import list_unreadable, to_line
from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.files import write_atomically


class Recorder:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.description = catalog.description
        self.unreadable = catalog.unreadable
        self._seen: dict[str, dict[str, Aspect]] = {}
        self._asked: set[str] = set()

    def aspects(self, urns: Iterable[str], kinds: Sequence[type[Aspect]]) -> dict[str, Entity]:
        entities = self._catalog.aspects(urns, kinds)
        for entity in entities.values():
            if entity.exists:
                seen = self._seen.setdefault(entity.urn, {"status": dh.StatusClass(False)})
                seen.update(entity.aspects)
        return entities

    def edges_into(self, urns: Collection[str], kinds: Collection[str]) -> list[Edge]:
        self._asked |= {question(urn, kinds) for urn in urns}
        edges = self._catalog.edges_into(urns, kinds)
        self.aspects({edge.source for edge in edges}, EDGE_ASPECTS)  # files derive edges from these
        return edges

    def queries(self, datasets: Collection[str]) -> list[str]:
        self._asked |= {question(urn, QUERIES) for urn in datasets}
        return list(self.aspects(self._catalog.queries(datasets), [dh.QuerySubjectsClass]))

    def datasets(self, platform: str) -> list[str]:
        return self._catalog.datasets(platform)

    def check_index(self) -> None:
        self._catalog.check_index()

    def emit(self, proposals: Sequence[Proposal]) -> None:
        self._catalog.emit(proposals)

    def reopened(self) -> Catalog:
        return self._catalog.reopened()

    def save(self, folder: Path) -> int:
        """Returns how many entities were saved."""
        items = [
            MetadataChangeProposalWrapper(entityUrn=urn, aspect=aspect).to_obj(
                simplified_structure=True
            )
            for urn, aspects in sorted(self._seen.items())
            for _, aspect in sorted(aspects.items())
        ]
        files = {
            "catalog.json": json.dumps(items, indent=1).encode(),
            UNREADABLE: "".join(f"{to_line(what)}\n" for what in list_unreadable(self)).encode(),
            ASKED: "".join(f"{line}\n" for line in sorted(self._asked)).encode(),
        }
        sums = (
            f"{digest_of(data).removeprefix('sha256:')}  {name}\n" for name, data in files.items()
        )
        # The checksums come first, so that a recording that was cut short does not pass.
        for name, data in {CHECKSUMS: "".join(sums).encode(), **files}.items():
            write_atomically(folder / name, data)
        return len(self._seen)
