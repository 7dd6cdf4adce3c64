"""Follow DataHub's change log for schema changes, through its events API or Kafka."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from rehearsal_pipeline.catalog.client import urns
from rehearsal_pipeline.catalog.client.connection import Address, get_json
from rehearsal_pipeline.model.errors import EnvironmentFailure

TOPIC = "MetadataChangeLog_Versioned_v1"
LIMIT = 2000
WAIT_SECONDS = 2
_KAFKA_SECONDS = 15


@dataclass(frozen=True)
class SchemaChange:
    dataset: str
    before: dict[str, str]  # each column's type
    after: dict[str, str]

    @property
    def renames(self) -> list[tuple[str, str]]:
        """Nothing in the log says "rename", so these are guesses.

        A column that went is paired with the new one of its type that took its place, or else with
        the only new one of its type.
        """
        gone = [name for name in self.before if name not in self.after]
        places = dict(zip(self.before, self.after, strict=False))
        pairs = []
        for old in gone:
            kind = self.before[old]
            alike = [n for n, its in self.after.items() if n not in self.before and its == kind]
            rivals = [name for name in gone if self.before[name] == kind]
            if places.get(old) in alike:
                pairs.append((old, places[old]))
            elif len(alike) == len(rivals) == 1:
                pairs.append((old, alike[0]))
        return pairs


def poll_events(address: Address, cursor: str | None) -> tuple[list[SchemaChange], str]:
    """With no cursor it starts at the end of the log."""
    graph = address.connect()
    with address.failures("give its change log", privilege="Get Metadata Change Log Events"):
        reply = get_json(
            graph,
            "/openapi/v1/events/poll",
            topic=TOPIC,
            offsetId=cursor,
            limit=LIMIT,
            pollTimeoutSeconds=WAIT_SECONDS,
        )
    events = (json.loads(event["value"]) for event in reply.get("events") or [])
    return [change for event in events for change in _schema_change(event)], str(reply["offsetId"])


def poll_kafka(
    settings: dict[str, str], registry: str, topic: str, cursor: str | None
) -> tuple[list[SchemaChange], str]:
    """The offsets live in the sensor's cursor, and not in a consumer group."""
    try:
        from confluent_kafka import Consumer, KafkaException, TopicPartition
        from confluent_kafka.schema_registry import SchemaRegistryClient
        from confluent_kafka.schema_registry.avro import AvroDeserializer
        from confluent_kafka.serialization import MessageField, SerializationContext
    except ImportError as error:
        raise EnvironmentFailure("Following Kafka needs Rehearsal's `kafka` extra.") from error
    decode = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    offsets: dict[str, int] = json.loads(cursor or "{}")
    fixed = {"enable.auto.commit": "false", "auto.offset.reset": "earliest", "log_level": "0"}
    changes: list[SchemaChange] = []
    try:
        with closing(Consumer({"group.id": "rehearsal", **settings, **fixed})) as consumer:
            partitions = consumer.list_topics(topic, _KAFKA_SECONDS).topics[topic].partitions
            if not partitions:
                raise EnvironmentFailure(f"Kafka has no topic {topic}.")
            for number in partitions:
                place = TopicPartition(topic, number)
                first, end = consumer.get_watermark_offsets(place, _KAFKA_SECONDS)
                offsets.setdefault(str(number), first if cursor else end)
            consumer.assign([TopicPartition(topic, n, offsets[str(n)]) for n in partitions])
            for message in consumer.consume(LIMIT, WAIT_SECONDS):
                if message.error():
                    raise KafkaException(message.error())
                event = decode(message.value(), SerializationContext(topic, MessageField.VALUE))
                changes += _schema_change(event)
                offsets[str(message.partition())] = (message.offset() or 0) + 1
    except KafkaException as error:
        raise EnvironmentFailure(f"Cannot read {topic} from Kafka: {error.args[0].str()}") from None
    return changes, json.dumps(offsets, sort_keys=True)


def _unwrapped(value: Any) -> Any:
    """Avro's JSON wraps an optional value in an object that names its type."""
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value


def _schema_change(event: Any) -> Iterator[SchemaChange]:
    urn = _unwrapped(event.get("entityUrn")) or ""
    name = urns.dataset_name(urn)
    sides = [_unwrapped(event.get(side)) for side in ("previousAspectValue", "aspect")]
    is_schema = _unwrapped(event.get("aspectName")) == "schemaMetadata"
    if is_schema and name and name.platform == urns.POSTGRES and sides[0]:
        before, after = (_columns(side["value"]) if side else {} for side in sides)
        if before != after:  # ingestion rewrites the aspect for its stamps alone
            yield SchemaChange(urn, before, after)


def _columns(value: str | bytes) -> dict[str, str]:
    # In Avro's JSON, bytes are one character each.
    schema = json.loads(value.encode("latin-1") if isinstance(value, str) else value)
    return {urns.column_name(f["fieldPath"]): f["nativeDataType"] for f in schema["fields"]}
