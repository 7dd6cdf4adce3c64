"""The catalog's part of the evidence, checked against the database."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from rehearsal_pipeline.catalog import governance, lineage
from rehearsal_pipeline.catalog.client import urns
from rehearsal_pipeline.catalog.client.interface import Catalog
from rehearsal_pipeline.catalog.client.unreadable import has_read_everything_stored, list_unreadable
from rehearsal_pipeline.catalog.external_dataset import is_elsewhere
from rehearsal_pipeline.catalog.upstream import walk_upstream
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Consumer, Dataset, Document, Gap, Owner
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sql.redaction.recorded import without_values
from rehearsal_pipeline.stages.evidence.gaps import many_missing, missing

# DataHub's kinds of type, and the categories of pg_type that each stands for.
_CATEGORIES = {"Number": "N", "String": "S", "Boolean": "B", "Date": "D", "Time": "D"}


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
    target = experiment.target
    table = target.table
    urn = given
    if not (rebuilt and is_elsewhere(given)):
        urn = governance.find_dataset(
            catalog, table.schema, table.name, database=database, given=given
        )
    if urn is None:
        absent = missing("not_in_catalog", message("gap_not_in_catalog", table=table.qualified))
        return CatalogEvidence(gaps=[absent, *_unreadable(catalog)])
    dataset = governance.read_dataset(catalog, urn)
    evidence = CatalogEvidence(dataset, governance.read_owners(catalog, urn))
    if not rebuilt:
        evidence.gaps += _disagreements(catalog, dataset, experiment)

    relations = _relations_by_urn(catalog, urn, experiment)
    siblings = governance.with_siblings(catalog, urn)
    roots = list(dict.fromkeys([*siblings, *_urns_of_family(catalog, relations, experiment)]))
    columns = target.names if target.already_applied else {target.old}
    downstream = lineage.walk_downstream(catalog, roots, columns)
    _add_assets(evidence, downstream.assets, relations)
    evidence.upstream = walk_upstream(catalog, urn, columns)
    documents = governance.read_documents(catalog, siblings)
    evidence.decisions = list(filter(governance.is_our_decision, documents))

    builders = {query for asset in evidence.consumers for query in asset.built_by}
    builders -= {text.id for text in downstream.view_texts}
    reached = experiment.reach.read | experiment.reach.written
    subjects = {name for name, relation in relations.items() if relation.oid in reached}
    # A view is stored resolved. Its text would break if sent again, but nobody sends it.
    evidence.consumers += [
        query
        for query in lineage.read_queries(catalog, subjects | set(roots), builders)
        if query.id in builders or query.id not in downstream.view_queries
    ]
    evidence.consumers += downstream.view_texts
    evidence.consumers = without_recorded_values(evidence.consumers, experiment)
    owners = {owner for asset in downstream.assets for owner in asset.owners}
    evidence.downstream_owners = governance.resolve_owners(catalog, owners)
    catalog.check_index()
    evidence.gaps += _unreadable(catalog)
    return evidence


def _add_assets(
    evidence: CatalogEvidence, assets: Iterable[Consumer], relations: dict[str, Relation]
) -> None:
    """An asset that is a view of the database is judged as that view, and goes by its id."""
    views = {urn: f"view:{r.qualified}" for urn, r in relations.items() if r.is_view}
    for asset in assets:
        links = {
            "fed_by": tuple(sorted(views.get(urn, urn) for urn in asset.fed_by)),
            "by_column": tuple(sorted(views.get(urn, urn) for urn in asset.by_column)),
        }
        if asset.id in views:
            described = asset.model_dump(include={"owners", "precision", "hops"})
            evidence.views[views[asset.id]] = described | links
        else:
            evidence.consumers.append(asset.model_copy(update=links))


def without_recorded_values(consumers: list[Consumer], experiment: Experiment) -> list[Consumer]:
    """The catalog has statements as people ran them, so their values are taken out."""
    relations = experiment.schema.relations.values()
    columns = set(experiment.target.names)
    names = {name for relation in relations for name in (relation.name, relation.qualified)}
    names |= {attribute.name for attribute in experiment.target.table.attributes}
    texts = (without_values(c.definition, c.dialect, names, columns) for c in consumers)
    return [c.model_copy(update={"definition": t}) for c, t in zip(consumers, texts, strict=True)]


def _unreadable(catalog: Catalog) -> list[Gap]:
    texts = [message("gap_catalog_unreadable", what=what) for what in list_unreadable(catalog)]
    return many_missing(
        "catalog_unreadable", texts, lambda more: message("gap_more_unreadable", more=more)
    )


def _relations_by_urn(catalog: Catalog, urn: str, experiment: Experiment) -> dict[str, Relation]:
    """The catalog's datasets in the same database as `urn`, each with its relation."""
    datasets = governance.live_datasets(catalog)
    home = urns.dataset_name(urn)
    known = {(r.schema.lower(), r.name.lower()): r for r in experiment.schema.relations.values()}
    known |= {(r.schema, r.name): r for r in experiment.schema.relations.values()}
    return {
        other: known[name.table]
        for other, name in datasets.items()
        if home and name.database == home.database and name.table in known
    }


def _urns_of_family(
    catalog: Catalog, relations: dict[str, Relation], experiment: Experiment
) -> Iterator[str]:
    """Each URN by which a consumer may know the table, or a partition or child table."""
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
    table = experiment.target.table.qualified
    if not dataset.columns:
        yield missing("no_catalog_schema", message("gap_no_catalog_schema", table=table))
    elif faults := tuple(_column_disagreements(catalog, dataset, experiment)):
        text = message("gap_schema_mismatch", table=table, faults=faults)
        yield Gap(severity="inconsistent", code="schema_mismatch", text=text)


def _column_disagreements(
    catalog: Catalog, dataset: Dataset, experiment: Experiment
) -> Iterator[Message]:
    target = experiment.target
    families = governance.type_families(catalog, dataset.urn)
    unmatched = {column.name: column for column in dataset.columns}
    if target.already_applied:  # the catalog is ahead of the sandbox in this column
        unmatched = {name: c for name, c in unmatched.items() if name not in target.names}
    for attribute in target.table.attributes:
        column = unmatched.pop(attribute.name, None) or unmatched.pop(attribute.name.lower(), None)
        if target.already_applied and attribute.name == target.old:
            continue
        if column is None:
            yield message("only_database_has_column", column=attribute.name)
            continue
        kind = experiment.schema.types[attribute.type_oid]
        is_comparable = (
            kind.kind == "b" and kind.category in _CATEGORIES.values() and kind.name != "money"
        )
        if is_comparable and _CATEGORIES.get(families[column.name]) not in (None, kind.category):
            yield message(
                "catalog_has_other_type",
                column=attribute.name,
                database_type=attribute.type,
                catalog_type=column.type,
            )
    # Whoever changed it unasked may have added columns too, and the source may be from before.
    if not target.already_applied:
        for name in unmatched:
            yield message("only_catalog_has_column", column=name)


def personal_columns(catalog: Catalog, urn: str, experiment: Experiment) -> dict[int, set[str]]:
    """For each table that the catalog describes, the columns that it marks as personal data."""
    personal = {}
    for dataset_urn, relation in _relations_by_urn(catalog, urn, experiment).items():
        dataset = governance.read_stored_dataset(catalog, dataset_urn)
        marks = [label for label in (*dataset.tags, *dataset.terms) if label.marks_personal_data]
        # A mark on the table covers every column, and so does not knowing.
        cleared: set[str] = set()
        if all(label.column for label in marks):
            cleared = {column.name.lower() for column in dataset.columns}
            cleared -= {label.column.lower() for label in marks if label.column}
        names = (attribute.name for attribute in relation.attributes)
        personal[relation.oid] = {name for name in names if name.lower() not in cleared}
    # Lag hides no mark, since marks are read from stored aspects.
    return personal if has_read_everything_stored(catalog) else {}
