"""The catalog's part of the evidence, checked against the database."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rehearsal_pipeline.catalog import governance, lineage
from rehearsal_pipeline.catalog.client import urns
from rehearsal_pipeline.catalog.client.interface import LAG_UNKNOWN, Catalog
from rehearsal_pipeline.catalog.external_dataset import is_elsewhere
from rehearsal_pipeline.catalog.upstream import walk_upstream
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.records.evidence import Consumer, Dataset, Document, Gap, Owner
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sql.redaction.recorded import without_values

# DataHub's kinds of type, and the categories of pg_type that each stands for.
_CATEGORIES = {"Number": "N", "String": "S", "Boolean": "B", "Date": "D", "Time": "D"}

_MAX_NAMED = 20


@dataclass
class CatalogEvidence:
    dataset: Dataset | None = None
    owners: list[Owner] = field(default_factory=list)
    downstream_owners: list[Owner] = field(default_factory=list)
    consumers: list[Consumer] = field(default_factory=list)
    views: dict[str, dict[str, Any]] = field(default_factory=dict)  # their owners and lineage
    upstream: list[Consumer] = field(default_factory=list)
    decisions: list[Document] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


def read_catalog(
    catalog: Catalog,
    experiment: Experiment,
    *,
    database: str | None,
    given: str | None,
    rebuilt: bool,
) -> CatalogEvidence:
    """`rebuilt`: the tables came from this catalog, so there is nothing to check it against."""
    table = experiment.target.table
    urn = (
        given
        if rebuilt and is_elsewhere(given)
        else governance.find_dataset(
            catalog, table.schema, table.name, database=database, given=given
        )
    )
    if urn is None:
        text = f"The catalog has no PostgreSQL dataset for {table.qualified}."
        absent = Gap(severity="missing", code="not_in_catalog", text=text)
        return CatalogEvidence(gaps=[absent, *_unreadable(catalog)])
    dataset = governance.read_dataset(catalog, urn)
    found = CatalogEvidence(dataset, governance.read_owners(catalog, urn))
    found.gaps += [] if rebuilt else _disagreements(catalog, dataset, experiment)

    relations = _relations_by_urn(catalog, urn, experiment)
    views = {name: f"view:{r.qualified}" for name, r in relations.items() if r.is_view}
    siblings = governance.with_siblings(catalog, urn)
    roots = list(dict.fromkeys([*siblings, *_altered(catalog, relations, experiment)]))
    columns = (
        experiment.target.names if experiment.target.already_applied else {experiment.target.old}
    )
    downstream = lineage.walk_downstream(catalog, roots, columns)
    for asset in downstream.assets:
        links = {
            name: tuple(sorted(views.get(feeder, feeder) for feeder in feeders))
            for name, feeders in (("fed_by", asset.fed_by), ("by_column", asset.by_column))
        }
        if asset.id in views:  # the database's own view is judged in its place
            found.views[views[asset.id]] = (
                asset.model_dump(include={"owners", "precision", "hops"}) | links
            )
        else:
            found.consumers.append(asset.model_copy(update=links))
    found.upstream = walk_upstream(catalog, urn, columns)
    found.decisions = list(
        filter(governance.is_our_decision, governance.read_documents(catalog, siblings))
    )
    builders = {query for asset in found.consumers for query in asset.built_by}
    builders -= {text.id for text in downstream.view_texts}
    reached = experiment.reach.read | experiment.reach.written
    subjects = {name for name, relation in relations.items() if relation.oid in reached}
    # A view is stored resolved. Its text would break if sent again, but nobody sends it.
    found.consumers += [
        query
        for query in lineage.read_queries(catalog, subjects | set(roots), builders)
        if query.id in builders or query.id not in downstream.view_queries
    ]
    found.consumers += downstream.view_texts
    found.consumers = without_recorded_values(found.consumers, experiment)
    found.downstream_owners = governance.resolve_owners(
        catalog, {o for a in downstream.assets for o in a.owners}
    )
    catalog.check_index()
    found.gaps += _unreadable(catalog)
    return found


def without_recorded_values(consumers: list[Consumer], experiment: Experiment) -> list[Consumer]:
    """The catalog holds statements as people ran them."""
    relations, columns = experiment.schema.relations.values(), set(experiment.target.names)
    names = {name for relation in relations for name in (relation.name, relation.qualified)}
    names |= {attribute.name for attribute in experiment.target.table.attributes}
    texts = (without_values(c.definition, c.dialect, names, columns) for c in consumers)
    return [c.model_copy(update={"definition": t}) for c, t in zip(consumers, texts, strict=True)]


def _unreadable(catalog: Catalog) -> list[Gap]:
    what = sorted(catalog.unreadable)
    if len(what) > _MAX_NAMED:
        what[_MAX_NAMED:] = [f"{len(what) - _MAX_NAMED:,} more entities or pages"]
    return [
        Gap(severity="missing", code="catalog_unreadable", text=f"Cannot read {w}.") for w in what
    ]


def _relations_by_urn(catalog: Catalog, urn: str, experiment: Experiment) -> dict[str, Relation]:
    datasets, home = governance.live_datasets(catalog), urns.dataset_name(urn)
    known = {(r.schema.lower(), r.name.lower()): r for r in experiment.schema.relations.values()}
    known |= {(r.schema, r.name): r for r in experiment.schema.relations.values()}
    return {
        other: known[name.table]
        for other, name in datasets.items()
        if home and name.database == home.database and name.table in known
    }


def _altered(
    catalog: Catalog, relations: dict[str, Relation], experiment: Experiment
) -> Iterator[str]:
    """Each URN by which a consumer may know the table, or a partition or heir of it."""
    family = {relation.oid for relation in experiment.target.family}
    others = {
        (r.schema, r.name) for r in experiment.schema.relations.values() if r.oid not in family
    }
    for urn, relation in sorted(relations.items()):
        if relation.oid in family:
            yield from governance.with_siblings(catalog, urn)
            if (relation.schema.lower(), relation.name.lower()) not in others:
                yield urns.in_lower_case(urn)


def _disagreements(catalog: Catalog, dataset: Dataset, experiment: Experiment) -> Iterator[Gap]:
    table = experiment.target.table
    if not dataset.columns:
        text = f"The catalog has no schema for {table.qualified}."
        yield Gap(severity="missing", code="no_catalog_schema", text=text)
        return
    families = governance.type_families(catalog, dataset.urn)
    listed = {column.name: column for column in dataset.columns}
    target = experiment.target
    if target.already_applied:  # the catalog is ahead of the sandbox in this column
        listed = {name: column for name, column in listed.items() if name not in target.names}
    faults = []
    for attribute in table.attributes:
        column = listed.pop(attribute.name, None) or listed.pop(attribute.name.lower(), None)
        kind = experiment.schema.types[attribute.type_oid]
        if target.already_applied and attribute.name == target.old:
            continue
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
    # Whoever changed it unasked may have added columns too, and the source may be from before.
    faults += [f"only the catalog has {name}" for name in listed if not target.already_applied]
    if faults:
        text = f"The catalog and the database disagree on {table.qualified}: {'; '.join(faults)}."
        yield Gap(severity="inconsistent", code="schema_mismatch", text=text)


def personal_columns(catalog: Catalog, urn: str, experiment: Experiment) -> dict[int, set[str]]:
    """For each table that the catalog describes, the columns that it marks as personal data."""
    found = {}
    for other, relation in _relations_by_urn(catalog, urn, experiment).items():
        dataset = governance.read_stored_dataset(catalog, other)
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
    # Lag hides no mark, since marks are read from stored aspects.
    is_whole = all(what.startswith(LAG_UNKNOWN) for what in catalog.unreadable)
    return found if is_whole else {}
