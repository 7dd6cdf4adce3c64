"""How far DataHub's own consumers have read their topics, on Kafka or on its PostgreSQL queue."""

from typing import Any, Literal, NamedTuple

from datahub.ingestion.graph.client import DataHubGraph

from rehearsal_pipeline.catalog.client.connection import (
    AccessDenied,
    Address,
    RouteNotFound,
    get_json,
)
from rehearsal_pipeline.model.errors import EnvironmentFailure

Topic = Literal["mcp", "mcl"]  # queued proposals, and the change log

_ROUTE = "/openapi/operations/messaging/{topic}/consumer/lag"
# All that 1.6.0 has. Later servers deprecate it, and lack it unless they use Kafka.
_KAFKA_ROUTE = "/openapi/operations/kafka/{topic}/consumer/offsets"


class NoOffsets(EnvironmentFailure):
    """The server answered, and did not say where a consumer is."""


class Position(NamedTuple):
    offset: int
    lag: int
    is_stuck: bool  # past the end of its log, so it takes nothing and yet shows no lag

    def has_reached(self, end: int) -> bool:
        return self.offset >= end and not self.is_stuck


class Offsets:
    def __init__(self, address: Address, graph: DataHubGraph) -> None:
        self._address = address
        self._graph = graph
        self._has_only_kafka_route = False

    def read(self, topic: Topic) -> dict[tuple[str, str], Position]:
        """The consumer's position in each partition."""
        partitions = {
            (name, number): partition
            for topics in self._groups(topic).values()
            if isinstance(topics, dict)
            for name, info in topics.items()
            if isinstance(info, dict)
            for number, partition in (info.get("partitions") or {}).items()
        }
        # A server that cannot reach Kafka answers 200 with nothing in it. For proposals, so does
        # one that never had to queue any.
        if not partitions and topic == "mcl":
            raise NoOffsets(topic)
        if any(p.get("offset") is None or p.get("lag") is None for p in partitions.values()):
            raise NoOffsets(topic)
        return {
            place: Position(p["offset"], p["lag"], is_stuck=bool(p.get("aheadBy")))
            for place, p in partitions.items()
        }

    def _groups(self, topic: Topic) -> dict[str, Any]:
        if self._has_only_kafka_route:
            return self._get(_KAFKA_ROUTE, topic)
        try:
            return self._get(_ROUTE, topic).get("consumerGroups") or {}
        except (RouteNotFound, AccessDenied) as refusal:  # a proxy may list the routes it allows
            try:
                groups = self._get(_KAFKA_ROUTE, topic)
            except RouteNotFound:
                raise refusal from None  # a 403 says more than this 404
        self._has_only_kafka_route = True
        return groups

    def _get(self, route: str, topic: Topic) -> dict[str, Any]:
        with self._address.failures("report its index lag"):
            path = route.format(topic=topic)
            return get_json(self._graph, path, skipCache="true", detailed="true")
