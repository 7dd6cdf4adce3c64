"""Ask a server's graph index for edges, and get all of them whichever database keeps it.

On Elasticsearch, a filter takes many URNs and the pages are those of one snapshot. On Neo4j,
DataHub heeds only a filter's first URN, pastes it into Cypher unescaped, swaps each edge's ends,
and pages by offset in no stated order. `/config` does not say which it is, so the server is treated
as Neo4j until it has shown that it is not.
"""

from collections.abc import Collection, Iterable
from typing import Any, Literal

from datahub.ingestion.graph.client import DataHubGraph
from datahub.ingestion.graph.openapi import RelationshipScrollResult

from rehearsal_pipeline.catalog.client.connection import AccessDenied, Address
from rehearsal_pipeline.catalog.client.interface import Edge
from rehearsal_pipeline.model.message import Message, message

End = Literal["source", "destination"]

FILTER_VALUES = 1000
MAX_PAGES = 5000
MAX_READINGS = 4  # of an answer whose pages may shift
_COMMON_KINDS = ("DownstreamOf", "IsPartOf", "OwnedBy")
_NO_SUCH_URN = "urn:li:dataset:(urn:li:dataPlatform:rehearsal,no-such-dataset,PROD)"


class _Incomplete(Exception):
    """An answer may lack edges."""

    def __init__(self, why: Literal["unfiltered", "shifting", "truncated"]) -> None:
        self.why = why


class GraphIndex:
    def __init__(
        self, address: Address, graph: DataHubGraph, unreadable: set[Message], page_size: int
    ) -> None:
        self._address = address
        self._graph = graph
        self._unreadable = unreadable
        self._page_size = page_size
        self._takes_batches: bool | None = None  # None until there is an edge to try it with
        self._answers: dict[tuple[End, str, tuple[str, ...]], set[Edge]] = {}

    def edges(self, end: End, urns: Iterable[str], kinds: Collection[str]) -> set[Edge]:
        """The edges with one of these URNs at that end. Any doubt goes into `unreadable`."""
        wanted = set(urns)
        types = tuple(sorted(kinds))
        try:
            self._read(
                end, sorted(u for u in wanted if (end, u, types) not in self._answers), types
            )
        except AccessDenied:
            self._unreadable.add(message("unreadable_catalog_relationships", kinds=types))
        except _Incomplete as error:
            self._unreadable.add(
                message("unreadable_catalog_relationship_pages", kinds=types, why=error.why)
            )
        return {edge for urn in wanted for edge in self._answers.get((end, urn, types), ())}

    def _read(self, end: End, urns: list[str], kinds: tuple[str, ...]) -> None:
        if urns and self._takes_batches is None and not self._may_have(kinds):
            return
        done = 0
        while done < len(urns):
            batch = urns[done : done + (FILTER_VALUES if self._takes_batches else 1)]
            done += len(batch)
            if self._takes_batches:
                edges = self._of_batch(end, batch, kinds)
            else:
                edges = self._of_one(end, batch[0], kinds)
            self._answers |= {(end, urn, kinds): set() for urn in batch}
            for edge in edges:
                self._answers[end, getattr(edge, end), kinds].add(edge)

    def _may_have(self, kinds: tuple[str, ...]) -> bool:
        """Whether there may be any edges. Both databases answer alike when there is no filter."""
        try:
            sample = _edges_on(self._page(sorted({*kinds, *_COMMON_KINDS}), count=100))
        except AccessDenied:  # the token may still see the edges that matter
            return True
        self._try_a_batch(sample)
        return bool(sample)

    def _try_a_batch(self, known: Iterable[Edge]) -> None:
        """Learn whether a filter takes many URNs: ask for a known edge by the second of two."""
        usable = (e for e in known if e.source != e.destination and _is_plain(e.destination))
        if self._takes_batches is not None or not (edge := next(usable, None)):
            return
        try:
            page = self._page(
                [edge.kind], count=10, destination_urns=[_NO_SUCH_URN, edge.destination]
            )
        except AccessDenied:
            return
        edges = [e for e in _edges_on(page) if e.source != e.destination]
        self._takes_batches = {e.destination for e in edges} == {edge.destination}

    def _of_batch(self, end: End, urns: list[str], kinds: tuple[str, ...]) -> set[Edge]:
        edges = {edge for page in self._pages(end, urns, kinds) for edge in page}
        if not {getattr(edge, end) for edge in edges} <= set(urns):
            raise _Incomplete("unfiltered")
        return edges

    def _of_one(self, end: End, urn: str, kinds: tuple[str, ...]) -> set[Edge]:
        """With one URN, it is plain which way round an edge belongs."""
        if not _is_plain(urn):
            self._unreadable.add(message("unreadable_catalog_urn_on_neo4j", urn=urn))
            return set()
        pages = self._pages(end, [urn], kinds)
        if len(pages) > 1:
            pages = self._settled(pages, end, urn, kinds)
        given = {edge for page in pages for edge in page}
        if any(urn not in (edge.source, edge.destination) for edge in given):
            raise _Incomplete("unfiltered")
        edges = {
            e if getattr(e, end) == urn else Edge(e.kind, e.destination, e.source) for e in given
        }
        self._try_a_batch(sorted(edges))
        return edges

    def _settled(
        self, pages: list[list[Edge]], end: End, urn: str, kinds: tuple[str, ...]
    ) -> list[list[Edge]]:
        """Read until two readings agree, and no edge is on two pages, as after a reordering."""
        for _ in range(MAX_READINGS - 1):
            earlier, pages = pages, self._pages(end, [urn], kinds)
            edges = set().union(*pages)
            if edges == set().union(*earlier) and len(edges) == sum(len(set(p)) for p in pages):
                return pages
        raise _Incomplete("shifting")

    def _pages(self, end: End, urns: list[str], kinds: tuple[str, ...]) -> list[list[Edge]]:
        pages = []
        scroll_id = None
        for _ in range(MAX_PAGES):
            page = self._page(
                kinds, count=self._page_size, scroll_id=scroll_id, **{f"{end}_urns": urns}
            )
            pages.append(_edges_on(page))
            # There is no total, but a full page is always followed by another.
            if not page.scroll_id and len(page.relationships) != self._page_size:
                return pages
            if not page.scroll_id or page.scroll_id == scroll_id:
                break
            scroll_id = page.scroll_id
        raise _Incomplete("truncated")

    def _page(self, kinds: Iterable[str], **options: Any) -> RelationshipScrollResult:
        with self._address.failures("read relationships"):
            # Otherwise Elasticsearch may hide a live consumer's edge because its query was deleted.
            return self._graph.scroll_relationships(
                relationship_types=list(kinds), include_soft_delete=True, **options
            )


def _edges_on(page: RelationshipScrollResult) -> list[Edge]:
    return [Edge(r.relationship_type, r.source_urn, r.destination_urn) for r in page.relationships]


def _is_plain(urn: str) -> bool:
    """Whether it stays what it is between double quotes in Cypher."""
    return '"' not in urn and "\\" not in urn
