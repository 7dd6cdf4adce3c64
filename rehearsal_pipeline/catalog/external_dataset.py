"""A dataset in another warehouse, and a PostgreSQL table to stand in for it."""

from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client import urns
from rehearsal_pipeline.catalog.client.interface import Catalog
from rehearsal_pipeline.catalog.governance import with_siblings
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.records.evidence import ExternalDataset
from rehearsal_pipeline.sql.names import quote

_PLATFORMS = ("dbt", "snowflake", "bigquery", "redshift", "databricks")
_STAND_INS = {
    "NumberTypeClass": "numeric",
    "BooleanTypeClass": "boolean",
    "DateTypeClass": "date",
    "TimeTypeClass": "timestamptz",
}


def is_elsewhere(urn: str | None) -> bool:
    return bool((name := urns.dataset_name(urn or "")) and name.platform != urns.POSTGRES)


def find_elsewhere(
    catalog: Catalog, schema: str | None, table: str, given: str | None
) -> ExternalDataset | None:
    """A dbt model and the table that it builds are siblings, and count as one."""
    wanted = (f".{schema}.{table}" if schema else f".{table}").lower()
    listed = [given] if given else [urn for name in _PLATFORMS for urn in catalog.datasets(name)]
    named = [urn for urn in listed if f".{urns.last_part(urn).lower()}".endswith(wanted)]
    entities = catalog.aspects(named, [dh.SchemaMetadataClass])
    found = [
        u for u in named if entities[u].get(dh.SchemaMetadataClass) and not entities[u].removed
    ]
    if not found:
        if given:
            raise InvalidInput(f"The catalog has no dataset {given} with the columns of {table}.")
        return None
    family = with_siblings(catalog, found[0])
    if not set(found) <= set(family):
        raise InvalidInput(
            f"Several datasets could be {wanted[1:]}. Choose one with --dataset: {', '.join(found)}"
        )
    names = {urn: name for urn in family if (name := urns.dataset_name(urn))}
    kinds = catalog.aspects([u for u in names if names[u].platform == "dbt"], [dh.SubTypesClass])
    subtypes = (entity.get(dh.SubTypesClass) for entity in kinds.values())
    home = next((name for name in names.values() if name.platform != "dbt"), names[found[0]])
    return ExternalDataset(
        urn=found[0],
        platform=home.platform,
        database=".".join(home.name.split(".")[-3:-2]) or None,
        is_dbt_model=any(found and "Source" not in found.typeNames for found in subtypes),
    )


def stand_in(catalog: Catalog, dataset: ExternalDataset) -> list[str]:
    """In lower case: such warehouses fold names too, and a request's are folded that way."""
    name = urns.dataset_name(dataset.urn)
    metadata = catalog.aspects([dataset.urn], [dh.SchemaMetadataClass])[dataset.urn]
    described = metadata.get(dh.SchemaMetadataClass)
    assert name and described
    schema, table = (part.lower() for part in name.table)
    kinds = {
        urns.column_name(field.fieldPath).lower(): type(field.type.type).__name__
        for field in described.fields
    }
    columns = (
        f"{quote(column)} {_STAND_INS.get(kind, 'text')}"
        for column, kind in kinds.items()
        if "." not in column  # a part of a nested column
    )
    return [
        f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}",
        f"CREATE TABLE {quote(schema, table)} ({', '.join(columns)})",
    ]
