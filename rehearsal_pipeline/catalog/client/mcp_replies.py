"""The parts of the MCP server's replies that are read.

The server leaves out what is null or empty, so those have defaults. Any other field that is absent
fails validation, which is how a field that was dropped is noticed.
"""

from typing import Any

from pydantic import AliasPath, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class Reply(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Hit(Reply):
    """A result of a search, of a search for documents, or of lineage."""

    urn: str = Field(validation_alias=AliasPath("entity", "urn"))
    lineage_columns: list[str] = []
    title: str = Field("", validation_alias=AliasPath("entity", "info", "title"))
    sub_type: str | None = Field(None, validation_alias=AliasPath("entity", "subType"))


class Hits(Reply):
    total: int
    search_results: list[Hit] = []


class Query(Reply):
    urn: str
    name: str | None = Field(None, validation_alias=AliasPath("properties", "name"))
    sql: str | None = Field(None, validation_alias=AliasPath("properties", "statement", "value"))
    platform: str | None = Field(None, validation_alias=AliasPath("platform", "urn"))


class Queries(Reply):
    total: int
    queries: list[Query] = []


class Column(Reply):
    field_path: str
    native_data_type: str = ""
    nullable: bool
    is_part_of_key: bool = False


class Columns(Reply):
    total_fields: int
    fields: list[Column] = []


class Version(Reply):
    value_truncated: bool
    value: dict[str, Any] | None = None


class StoredAspect(Reply):
    urn: str
    aspect_name: str
    current: Version | None
    error: str | None


class StoredAspects(Reply):
    results: list[StoredAspect]


class RelatedDocument(Reply):
    urn: str
    title: str = Field("", validation_alias=AliasPath("info", "title"))


class RelatedDocuments(Reply):
    total: int
    documents: list[RelatedDocument] = []


class Health(Reply):
    type: str
    status: str
    causes: list[str] = []


class Described(Query):
    """What `get_entities` says of an entity of any type."""

    error: str | None = None
    active: bool | None = Field(None, validation_alias=AliasPath("properties", "active"))
    email: str | None = Field(None, validation_alias=AliasPath("properties", "email"))
    members: int | None = Field(None, validation_alias=AliasPath("memberCount", "total"))
    view_properties: dict[str, Any] | None = None
    sub_types: list[str] = Field([], validation_alias=AliasPath("subTypes", "typeNames"))
    related_documents: RelatedDocuments | None = None
    health: list[Health] = []
    description: str | None = Field(None, validation_alias=AliasPath("info", "description"))
    asserted_field: str | None = Field(
        None, validation_alias=AliasPath("info", "datasetAssertion", "fields", 0, "urn")
    )
