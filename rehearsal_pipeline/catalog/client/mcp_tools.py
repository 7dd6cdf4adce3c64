"""The MCP server's tools, each read to the end. What stays cut short is noted as unreadable."""

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pydantic import ValidationError

from rehearsal_pipeline.catalog.client import mcp_replies as replies
from rehearsal_pipeline.catalog.client.mcp_session import AT_ONCE, McpSession, ToolFailed
from rehearsal_pipeline.catalog.client.urns import dataset_of
from rehearsal_pipeline.model.message import Message, message

T = TypeVar("T")
R = TypeVar("R")

NEEDED = (
    "get_aspect_history",
    "get_dataset_queries",
    "get_entities",
    "get_lineage",
    "list_schema_fields",
    "search",
)
CUT_SQL = "... [truncated]"
SEARCH_PAGE = 50  # the server gives no more
PAGE = 200
# Lineage's `offset` only moves within the first `max_results`, so all are asked for at once.
MAX_NEIGHBOURS = 5000
MAX_PAGES = 5000


class NotGiven(Exception):
    """No tool of the server gives this aspect."""


def at_once(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(function, items))


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def one_of(field: str, values: Iterable[str]) -> str:
    """A condition in the server's language of filters."""
    escaped = (value.replace("\\", "\\\\").replace('"', '\\"') for value in values)
    return f"{field} IN (" + ", ".join(f'"{value}"' for value in escaped) + ")"


def is_absence(error: str | None, urn: str) -> bool:
    """The server words a 403 and a timeout otherwise, so only this shows that there is none."""
    return error == f"Entity {urn} not found"


class Tools:
    """Lineage and descriptions are asked for often, so those are kept."""

    def __init__(self, session: McpSession, unreadable: set[Message]) -> None:
        self._session = session
        self._unreadable = unreadable
        self._noted: dict[tuple[str, str], str] = {}
        self._neighbours: dict[tuple[str, bool], list[replies.Hit]] = {}
        self._described: dict[str, replies.Described | None] = {}

    def note(self, what: str, about: str, why: str) -> None:
        self._unreadable.add(message("unreadable_mcp_reply", what=what, about=about, why=why))
        self._noted[what, about] = why

    def why_cut(self, what: str, about: str) -> str | None:
        return self._noted.get((what, about))

    def _to_the_end(
        self, what: str, about: str, page_at: Callable[[int], tuple[int, dict[str, T]]]
    ) -> list[T]:
        """`page_at` gives the total, and the items by their keys.

        Only the total is believed, and no flag. Pages that overlap have skipped something too.
        """
        found: dict[str, T] = {}
        total = 0
        try:
            for _ in range(MAX_PAGES):
                counted, page = page_at(len(found))
                total = max(total, counted)
                has_advanced = not page.keys() <= found.keys()
                found |= page
                if len(found) >= total or not has_advanced:
                    break
            if len(found) < total:
                self.note(what, about, "fewer")
        except ToolFailed:
            self.note(what, about, "error")
        except (ValidationError, KeyError, TypeError):
            self.note(what, about, "incomplete")
        return [found[key] for key in sorted(found)]

    def search(self, what: str, about: str, kind: str, condition: str) -> list[replies.Hit]:
        tool = "search_documents" if kind == "document" else "search"
        if tool not in self._session.tools:  # an operator may turn that for documents off
            return []
        where = condition if kind == "document" else f"entity_type = {kind} AND {condition}"

        def page_at(offset: int) -> tuple[int, dict[str, replies.Hit]]:
            reply = self._session.call(tool, filter=where, num_results=SEARCH_PAGE, offset=offset)
            return _by_urn(reply)

        return self._to_the_end(what, about, page_at)

    def neighbours(self, urns: Collection[str], *, upstream: bool) -> list[tuple[str, replies.Hit]]:
        """Each of the entities or fields, with each of its neighbours."""
        lacking = [urn for urn in urns if (urn, upstream) not in self._neighbours]
        found = at_once(lambda urn: self._one_hop(urn, upstream), lacking)
        self._neighbours |= {(u, upstream): hits for u, hits in zip(lacking, found, strict=True)}
        return [(urn, hit) for urn in urns for hit in self._neighbours[urn, upstream]]

    def _one_hop(self, urn: str, upstream: bool) -> list[replies.Hit]:
        """A longer search would keep just one path to each entity."""
        side = "upstreams" if upstream else "downstreams"

        def page_at(offset: int) -> tuple[int, dict[str, replies.Hit]]:
            reply = self._session.call(
                "get_lineage",
                urn=urn,
                upstream=upstream,
                max_hops=1,
                max_results=MAX_NEIGHBOURS,
                offset=offset,
            )
            return _by_urn(reply[side])

        return self._to_the_end(side, dataset_of(urn), page_at)

    def queries(self, dataset: str) -> list[replies.Query]:
        def page_at(offset: int) -> tuple[int, dict[str, replies.Query]]:
            reply = self._session.call("get_dataset_queries", urn=dataset, start=offset, count=PAGE)
            page = replies.Queries.model_validate(reply)
            return page.total, {query.urn: query for query in page.queries}

        return self._to_the_end("queries", dataset, page_at)

    def columns(self, dataset: str) -> list[replies.Column]:
        def page_at(offset: int) -> tuple[int, dict[str, replies.Column]]:
            reply = self._session.call("list_schema_fields", urn=dataset, offset=offset, limit=PAGE)
            page = replies.Columns.model_validate(reply)
            return page.total_fields, {column.field_path: column for column in page.fields}

        return self._to_the_end("columns", dataset, page_at)

    def describe(self, urn: str) -> replies.Described | None:
        """None if there is no such entity, or if it could not be read."""
        if urn not in self._described:
            self._described[urn] = self._describe(urn)
        return self._described[urn]

    def _describe(self, urn: str) -> replies.Described | None:
        try:
            [item] = self._session.call("get_entities", urns=[urn])
            described = replies.Described.model_validate(item)
        except ToolFailed:
            self.note("entity", urn, "error")
            return None
        except (ValueError, TypeError):
            self.note("entity", urn, "incomplete")
            return None
        if described.error is None:
            return described
        if not is_absence(described.error, urn):
            self.note("entity", urn, "error")
        return None

    def stored(self, urns: Sequence[str], names: Sequence[str]) -> list[replies.StoredAspect]:
        """The pairs that came back. The caller sees to those that did not."""
        try:
            reply = self._session.call("get_aspect_history", urns=urns, aspect_names=names, limit=1)
            return replies.StoredAspects.model_validate(reply).results
        except (ToolFailed, ValidationError):
            return []


def _by_urn(reply: object) -> tuple[int, dict[str, replies.Hit]]:
    page = replies.Hits.model_validate(reply)
    return page.total, {hit.urn: hit for hit in page.search_results}
