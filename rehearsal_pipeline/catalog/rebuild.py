"""Write a schema from the catalog alone, for when there is no source to read."""

import re
from collections.abc import Iterator

from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client import urns
from rehearsal_pipeline.catalog.client.interface import Catalog, Entity
from rehearsal_pipeline.catalog.governance import live_datasets
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.syntax import is_type_name, try_parse
from rehearsal_pipeline.sql.tokens import identifiers

_UNKNOWN_TYPE = "a_type_that_the_catalog_does_not_name"  # the loader discloses it and uses text
# Ingestion writes a column's collation as a part of its type.
_COLLATE = re.compile(r' COLLATE "[^"]+"\Z')


def schema_statements(catalog: Catalog, urn: str | None) -> Iterator[str]:
    """Every table and view of the database that `urn` is in, or of all if there is none."""
    datasets = live_datasets(catalog)
    home = urns.dataset_name(urn or "")
    if urn and home:  # the search index may not show it yet
        datasets[urn] = home
    names = {u: d for u, d in datasets.items() if not home or d.database == home.database}
    entities = catalog.aspects(names, [dh.SchemaMetadataClass, dh.ViewPropertiesClass])
    for schema in sorted({name.table[0] for name in names.values()}):
        yield f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}"
    views: dict[tuple[str, str], str] = {}
    for dataset, entity in entities.items():
        if view := entity.get(dh.ViewPropertiesClass):
            views[names[dataset].table] = view.viewLogic.strip().rstrip(";")
        elif columns := _columns(entity):
            yield f"CREATE TABLE {quote(*names[dataset].table)} ({', '.join(columns)})"
    while views:  # a view comes after those that it names
        waiting = {name for _, name in views}
        ready = [v for v, logic in views.items() if not identifiers(logic) & (waiting - {v[1]})]
        for name in ready or list(views):
            logic = views.pop(name)
            if is_query(logic) and try_parse(logic):
                yield f"SET search_path = public, {quote(name[0])}"
                yield f"CREATE VIEW {quote(*name)} AS {logic}"


def _columns(entity: Entity) -> list[str]:
    schema = entity.get(dh.SchemaMetadataClass)
    fields = schema.fields if schema else []
    columns = [
        f"{quote(urns.column_name(field.fieldPath))} {sql_type(field.nativeDataType)}"
        + _collate_clause(field.nativeDataType)
        + ("" if field.nullable else " NOT NULL")
        for field in fields
    ]
    if key := [quote(urns.column_name(field.fieldPath)) for field in fields if field.isPartOfKey]:
        columns.append(f"PRIMARY KEY ({', '.join(key)})")
    return columns


def _collate_clause(native: str) -> str:
    clause = _COLLATE.search(native)
    return clause[0] if clause and sql_type(native) != _UNKNOWN_TYPE else ""


def sql_type(native: str) -> str:
    """The type's name, without any collation."""
    native = _COLLATE.sub("", native)
    native = native.replace("DOUBLE_PRECISION", "DOUBLE PRECISION")  # as SQLAlchemy spells it
    return native if is_type_name(native) else _UNKNOWN_TYPE
