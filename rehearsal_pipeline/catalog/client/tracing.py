"""Note what a catalog is asked and what it answers, to tell later whether it would say the same."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client.interface import Aspect, Catalog, Edge, Entity, Proposal
from rehearsal_pipeline.model.base import digest_of


class Tracer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.description = catalog.description
        self.unreadable = catalog.unreadable
        self.trace: dict[str, str] = {}  # each question as JSON, and the digest of its answer
        self.has_failed = False

    def answer(self, question: str) -> str:
        """The digest of today's answer to a question from an earlier trace."""
        if question not in self.trace:
            self._ask(*json.loads(question))
        return self.trace[question]

    def _ask(self, route: str, *arguments: Any) -> Any:
        try:
            if route == "aspects":
                kinds = [dh.ASPECT_NAME_MAP[name] for name in arguments[1]]
                answer = self._catalog.aspects(arguments[0], kinds)
            else:
                answer = getattr(self._catalog, route)(*arguments)
        except Exception:
            self.has_failed = True
            raise
        text = json.dumps(answer, default=_content, sort_keys=True)
        self.trace[json.dumps([route, *arguments])] = digest_of(text.encode())
        return answer

    def aspects(self, urns: Iterable[str], kinds: Sequence[type[Aspect]]) -> dict[str, Entity]:
        return dict(self._ask("aspects", list(urns), [kind.ASPECT_NAME for kind in kinds]))

    def edges_into(self, urns: Collection[str], kinds: Collection[str]) -> list[Edge]:
        return list(self._ask("edges_into", sorted(urns), sorted(kinds)))

    def queries(self, datasets: Collection[str]) -> list[str]:
        return list(self._ask("queries", sorted(datasets)))

    def datasets(self, platform: str) -> list[str]:
        return list(self._ask("datasets", platform))

    def check_index(self) -> None:
        self._ask("check_index")

    def emit(self, proposals: Sequence[Proposal]) -> None:
        self._catalog.emit(proposals)

    def reopened(self) -> Catalog:
        return self._catalog.reopened()


def _content(value: Entity | Aspect) -> Any:
    return [value.exists, value.aspects] if isinstance(value, Entity) else value.to_obj()
