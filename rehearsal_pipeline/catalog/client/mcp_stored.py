"""The aspects that the MCP server gives as DataHub stores them, through `get_aspect_history`."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from datahub.emitter.serialization_helper import post_json_transform
from datahub.ingestion.source.sql.sql_types import POSTGRES_TYPES_MAP, resolve_sql_type
from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client.interface import Aspect
from rehearsal_pipeline.catalog.client.mcp_replies import StoredAspect
from rehearsal_pipeline.catalog.client.mcp_tools import Tools, at_once, batches, is_absence
from rehearsal_pipeline.catalog.client.urns import POSTGRES, dataset_name

STORED = frozenset(
    {
        "domains",
        "editableSchemaMetadata",
        "globalTags",
        "glossaryTerms",
        "ownership",
        "schemaMetadata",
        "status",
        "upstreamLineage",
    }
)
MAX_URNS, MAX_PAIRS = 10, 40  # in one call
# Ingestion writes native types as SQLAlchemy does.
_SPELLED_OUT = {
    "char": "character",
    "double_precision": "double precision",
    "time": "time without time zone",
    "timestamp": "timestamp without time zone",
    "varchar": "character varying",
}


class StoredAspects:
    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._values: dict[tuple[str, str], Aspect | None] = {}
        self._too_long: set[tuple[str, str]] = set()
        self.absent: set[str] = set()  # entities that do not exist

    def get(self, urn: str, name: str) -> Aspect | None:
        self.fetch([urn], [name])
        return self._values[urn, name]

    def is_too_long(self, urn: str, name: str) -> bool:
        """The server gives only the start of an aspect of over 12,000 characters."""
        self.fetch([urn], [name])
        return (urn, name) in self._too_long

    def fetch(self, urns: Iterable[str], names: Collection[str]) -> None:
        lacking: dict[tuple[str, ...], list[str]] = {}
        for urn in dict.fromkeys(urns):
            if unread := tuple(name for name in sorted(names) if (urn, name) not in self._values):
                lacking.setdefault(unread, []).append(urn)
        calls = [
            (batch, unread)
            for unread, listed in lacking.items()
            for batch in batches(listed, min(MAX_URNS, MAX_PAIRS // len(unread)))
        ]
        if calls:
            at_once(lambda call: self._read(*call), calls)

    def _read(self, urns: Sequence[str], names: Sequence[str]) -> None:
        given = {(pair.urn, pair.aspect_name): pair for pair in self._tools.stored(urns, names)}
        for urn in urns:
            for name in names:
                pair = given.get((urn, name))
                # The server drops what is over its budget, and one forbidden URN fails the others.
                if pair is None or (pair.error and not is_absence(pair.error, urn)):
                    pair = next(iter(self._tools.stored([urn], [name])), None)
                self._values[urn, name] = self._value(urn, name, pair)

    def _value(self, urn: str, name: str, pair: StoredAspect | None) -> Aspect | None:
        if pair and is_absence(pair.error, urn):
            self.absent.add(urn)
        elif pair is None or pair.error:
            self._tools.note("entity", urn, "error")
        elif pair.current and pair.current.value_truncated:
            self._too_long.add((urn, name))
        elif pair.current:
            try:
                return _parsed(urn, name, pair.current.value)
            except Exception:  # the SDK raises many kinds for a malformed aspect
                self._tools.note(name, urn, "incomplete")
        return None


def _parsed(urn: str, name: str, value: Any) -> Aspect:
    kind = dh.ASPECT_NAME_MAP[name]
    if name == "schemaMetadata":
        # These are unions of empty records, of which the server leaves nothing.
        value["platformSchema"] = {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}}
        for field in value.get("fields", []):
            field["type"] = {"type": {"com.linkedin.schema.NullType": {}}}
    aspect: Aspect = kind.from_obj(post_json_transform(_refilled(value, kind.RECORD_SCHEMA)))
    if isinstance(aspect, dh.SchemaMetadataClass):
        for column in aspect.fields:
            column.type = type_of(urn, column.nativeDataType)
    return aspect


def _refilled(value: Any, schema: Any) -> Any:
    """With the empty lists that its Avro schema requires, and that the server took out."""
    if schema.type == "union":
        options = [option for option in schema.schemas if option.type != "null"]
        return _refilled(value, options[0]) if len(options) == 1 else value
    if schema.type == "array":
        return [_refilled(item, schema.items) for item in value]
    if schema.type != "record":
        return value
    filled = dict(value)
    for field in schema.fields:
        if field.name in value:
            filled[field.name] = _refilled(value[field.name], field.type)
        elif field.type.type == "array":
            filled[field.name] = []
    return filled


def type_of(dataset: str, native: str) -> dh.SchemaFieldDataTypeClass:
    """The kind of type, as DataHub's own table of native names has it. Else it is left open."""
    name = dataset_name(dataset)
    bare = re.sub(r"\(.*?\)", "", native).lower()
    if name and name.platform != POSTGRES:
        known = resolve_sql_type(bare, name.platform)
    else:  # the table for all platforms has others' meanings for some of PostgreSQL's names
        kind = POSTGRES_TYPES_MAP.get(_SPELLED_OUT.get(bare, bare))
        known = kind() if kind else None
    return dh.SchemaFieldDataTypeClass(known or dh.NullTypeClass())  # type: ignore[no-untyped-call]
