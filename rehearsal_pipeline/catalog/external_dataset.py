"""A dataset in another warehouse, and a PostgreSQL table to stand in for it."""

from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client import urns
from rehearsal_pipeline.catalog.client.interface import Catalog
from rehearsal_pipeline.catalog.governance import AmbiguousDataset, with_siblings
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
    """Whether it names a dataset that is not in PostgreSQL."""
    name = urns.dataset_name(urn or "")
    return name is not None and name.platform != urns.POSTGRES


def find_elsewhere(
    catalog: Catalog, schema: str | None, table: str, given: str | None
) -> ExternalDataset | None:
    """Look for the table in other warehouses. A dbt model and its table count as one."""
    wanted = (f".{schema}.{table}" if schema else f".{table}").lower()
    listed = [given] if given else [urn for name in _PLATFORMS for urn in catalog.datasets(name)]
    named = [urn for urn in listed if f".{urns.last_part(urn).lower()}".endswith(wanted)]
    entities = catalog.aspects(named, [dh.SchemaMetadataClass])
    matching = [
        u for u in named if entities[u].get(dh.SchemaMetadataClass) and not entities[u].removed
    ]
    if not matching:
        if given:
            raise InvalidInput(f"The catalog has no dataset {given} with the columns of {table}.")
        return None
    family = with_siblings(catalog, matching[0])
    if not set(matching) <= set(family):
        raise AmbiguousDataset(
            f"Several datasets could be {wanted[1:]}. Choose one with --dataset: "
            + ", ".join(matching)
        )
    names = {urn: name for urn in family if (name := urns.dataset_name(urn))}
    kinds = catalog.aspects([u for u in names if names[u].platform == "dbt"], [dh.SubTypesClass])
    subtypes = (entity.get(dh.SubTypesClass) for entity in kinds.values())
    home = next((name for name in names.values() if name.platform != "dbt"), names[matching[0]])
    return ExternalDataset(
        urn=matching[0],
        platform=home.platform,
        database=".".join(home.name.split(".")[-3:-2]) or None,
        is_dbt_model=any(types and "Source" not in types.typeNames for types in subtypes),
    )


def stand_in(catalog: Catalog, dataset: ExternalDataset) -> list[str]:
    """The SQL that makes a table with the dataset's columns.

    Names are in lower case: such warehouses fold names too, and a request's are folded that way.
    """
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
