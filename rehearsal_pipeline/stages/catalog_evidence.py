"""The catalog's part of the evidence, checked against the database."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rehearsal_pipeline.catalog import governance, lineage
from rehearsal_pipeline.catalog.interface import Catalog
from rehearsal_pipeline.impact.bench import Bench
from rehearsal_pipeline.model.evidence import Consumer, Dataset, Gap, Owner
from rehearsal_pipeline.sandbox.schema import Relation

# DataHub's kinds of type, and the categories of pg_type that each stands for.
_CATEGORIES = {"Number": "N", "String": "S", "Boolean": "B", "Date": "D", "Time": "D"}


@dataclass
class CatalogEvidence:
    dataset: Dataset | None = None
    owners: list[Owner] = field(default_factory=list)
    consumers: list[Consumer] = field(default_factory=list)
    view_owners: dict[str, tuple[str, ...]] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)


def read_catalog(
    catalog: Catalog, bench: Bench, *, database: str | None, given: str | None, rebuilt: bool
) -> CatalogEvidence:
    """`rebuilt`: the tables came from this catalog, so there is nothing to check it against."""
    table = bench.target.table
    urn = governance.find_dataset(catalog, table.schema, table.name, database=database, given=given)
    if urn is None:
        text = f"The catalog has no PostgreSQL dataset for {table.qualified}."
        return CatalogEvidence(gaps=[Gap(severity="missing", code="not_in_catalog", text=text)])
    dataset = governance.read_dataset(catalog, urn)
    found = CatalogEvidence(dataset, governance.read_owners(catalog, urn))
    found.gaps += [] if rebuilt else _disagreements(catalog, dataset, bench)

    relations = _relations_by_urn(catalog, urn, bench)
    views = {name: f"view:{r.qualified}" for name, r in relations.items() if r.is_view}
    downstream = lineage.walk_downstream(catalog, urn, bench.target.old)
    for asset in downstream.assets:
        if asset.id in views:  # the database's own view is judged in its place
            found.view_owners[views[asset.id]] = asset.owners
        else:
            fed_by = tuple(sorted(views.get(feeder, feeder) for feeder in asset.fed_by))
            found.consumers.append(asset.model_copy(update={"fed_by": fed_by}))
    builders = {query for asset in found.consumers for query in asset.built_by}
    reached = bench.reach.read | bench.reach.written
    subjects = {name for name, relation in relations.items() if relation.oid in reached}
    # A view is stored resolved. Its text would break if sent again, but nobody sends it.
    found.consumers += [
        query
        for query in lineage.read_queries(catalog, subjects | {urn}, builders)
        if query.id in builders or query.id not in downstream.view_queries
    ]
    found.gaps += [
        Gap(severity="missing", code="catalog_unreadable", text=f"Cannot read {what}.")
        for what in sorted(catalog.unreadable)
    ]
    return found


def _relations_by_urn(catalog: Catalog, urn: str, bench: Bench) -> dict[str, Relation]:
    datasets = governance.live_datasets(catalog)
    known = {(r.schema.lower(), r.name.lower()): r for r in bench.schema.relations.values()}
    known |= {(r.schema, r.name): r for r in bench.schema.relations.values()}
    return {
        other: known[name.table]
        for other, name in datasets.items()
        if name.database == datasets[urn].database and name.table in known
    }


def _disagreements(catalog: Catalog, dataset: Dataset, bench: Bench) -> Iterator[Gap]:
    table = bench.target.table
    if not dataset.columns:
        text = f"The catalog has no schema for {table.qualified}."
        yield Gap(severity="missing", code="no_catalog_schema", text=text)
        return
    families = governance.type_families(catalog, dataset.urn)
    listed = {column.name: column for column in dataset.columns}
    faults = []
    for attribute in table.attributes:
        column = listed.pop(attribute.name, None) or listed.pop(attribute.name.lower(), None)
        kind = bench.schema.types[attribute.type_oid]
        if column is None:
            faults.append(f"only the database has {attribute.name}")
        elif (
            kind.kind == "b"
            and kind.category in _CATEGORIES.values()
            and kind.name != "money"
            and _CATEGORIES.get(families[column.name], kind.category) != kind.category
        ):
            faults.append(
                f"{attribute.name} is {attribute.type} in the database "
                f"and {column.type} in the catalog"
            )
    faults += [f"only the catalog has {name}" for name in listed]
    if faults:
        text = f"The catalog and the database disagree on {table.qualified}: {'; '.join(faults)}."
        yield Gap(severity="inconsistent", code="schema_mismatch", text=text)


def personal_columns(catalog: Catalog, urn: str, bench: Bench) -> dict[int, set[str]]:
    """For each table that the catalog describes, the columns that it marks as personal data."""
    found = {}
    for other, relation in _relations_by_urn(catalog, urn, bench).items():
        dataset = governance.read_dataset(catalog, other)
        marked = {
            (label.column or "").lower()
            for label in (*dataset.tags, *dataset.terms)
            if label.marks_personal_data
        }
        described = {column.name.lower() for column in dataset.columns}
        # A mark on the table covers every column, and so does not knowing.
        found[relation.oid] = {
            attribute.name
            for attribute in relation.attributes
            if "" in marked
            or attribute.name.lower() in marked
            or attribute.name.lower() not in described
        }
    return {} if catalog.unreadable else found
