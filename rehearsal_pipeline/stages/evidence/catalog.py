"""The catalog's part of the evidence, checked against the database."""

from collections.abc import Iterable, Iterator, Sequence, Set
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
from rehearsal_pipeline.sandbox.schema import Relation, Schema
from rehearsal_pipeline.sql.redaction.recorded import without_values
from rehearsal_pipeline.stages.evidence.gaps import many_missing, missing

# DataHub's kinds of type, and the categories of pg_type that each stands for.
_CATEGORIES = {"Number": "N", "String": "S", "Boolean": "B", "Date": "D", "Time": "D"}


@dataclass(frozen=True)
class TouchedTable:
    relation: Relation
    columns: Set[str]  # those whose readers are at risk. Empty if the table only gains things
    is_ahead: bool = False  # the catalog already shows the change to those columns


@dataclass
class CatalogEvidence:
    datasets: dict[str, Dataset] = field(default_factory=dict)  # by the table's qualified name
    owners: dict[str, list[Owner]] = field(default_factory=dict)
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
    """For a request on one column."""
    target = experiment.target
    columns = target.names if target.already_applied else {target.old}
    found = read_catalog_for_tables(
        catalog,
        experiment.schema,
        [TouchedTable(target.table, columns, target.already_applied)],
        experiment.reach.read | experiment.reach.written,
        database=database,
        given=given,
        rebuilt=rebuilt,
    )
    found.consumers = without_recorded_values(found.consumers, experiment)
    return found


def read_catalog_for_tables(
    catalog: Catalog,
    schema: Schema,
    tables: Sequence[TouchedTable],
    reached: Set[int],
    *,
    database: str | None,
    given: str | None,
    rebuilt: bool = False,
) -> CatalogEvidence:
    """The queries on the `reached` relations are read too, and still hold their values.

    `rebuilt`: the tables came from this catalog, so there is nothing to check it against.
    """
    evidence, walk = CatalogEvidence(), _Walk()
    for touched in tables:
        table = touched.relation
        urn = given
        if not (rebuilt and is_elsewhere(given)):
            urn = governance.find_dataset(
                catalog, table.schema, table.name, database=database, given=given
            )
        if urn is None:
            absent = message("gap_not_in_catalog", table=table.qualified)
            evidence.gaps.append(missing("not_in_catalog", absent))
            continue
        dataset = evidence.datasets[table.qualified] = governance.read_dataset(catalog, urn)
        evidence.owners[table.qualified] = governance.read_owners(catalog, urn)
        if not rebuilt:
            evidence.gaps += _disagreements(catalog, dataset, schema, touched)
        walk.add(catalog, urn, schema, touched)
        if touched.columns:
            evidence.upstream += walk_upstream(catalog, urn, set(touched.columns))
        documents = governance.read_documents(catalog, governance.with_siblings(catalog, urn))
        evidence.decisions += filter(governance.is_our_decision, documents)
    if evidence.datasets:
        evidence.upstream = list({asset.id: asset for asset in evidence.upstream}.values())
        evidence.decisions = list(dict.fromkeys(evidence.decisions))
        _add_assets(evidence, walk.assets.values(), walk.relations)
        evidence.consumers += walk.queries(catalog, evidence.consumers, reached)
        owners = {owner for asset in walk.assets.values() for owner in asset.owners}
        evidence.downstream_owners = governance.resolve_owners(catalog, owners)
        catalog.check_index()
    evidence.gaps += _unreadable(catalog)
    return evidence


@dataclass
class _Walk:
    """What lies downstream of several tables."""

    relations: dict[str, Relation] = field(default_factory=dict)  # by URN
    roots: set[str] = field(default_factory=set)
    assets: dict[str, Consumer] = field(default_factory=dict)  # those at risk
    view_queries: set[str] = field(default_factory=set)
    view_texts: dict[str, Consumer] = field(default_factory=dict)

    def add(self, catalog: Catalog, urn: str, schema: Schema, touched: TouchedTable) -> None:
        relations = _relations_by_urn(catalog, urn, schema)
        family = _urns_of_family(catalog, relations, schema, touched.relation)
        roots = list(dict.fromkeys([*governance.with_siblings(catalog, urn), *family]))
        downstream = lineage.walk_downstream(catalog, roots, set(touched.columns))
        self.relations |= relations
        self.roots.update(roots)
        self.view_queries |= downstream.view_queries
        if touched.columns:
            self.view_texts |= {text.id: text for text in downstream.view_texts}
            for asset in downstream.assets:
                known = self.assets.get(asset.id)
                self.assets[asset.id] = _merged(known, asset) if known else asset

    def queries(
        self, catalog: Catalog, assets: Iterable[Consumer], reached: Set[int]
    ) -> list[Consumer]:
        builders = {query for asset in assets for query in asset.built_by} - self.view_texts.keys()
        subjects = {urn for urn, relation in self.relations.items() if relation.oid in reached}
        recorded = lineage.read_queries(catalog, subjects | self.roots, builders)
        # A view is stored resolved. Its text would break if sent again, but nobody sends it.
        sent = (q for q in recorded if q.id in builders or q.id not in self.view_queries)
        return [*sent, *self.view_texts.values()]


def _merged(first: Consumer, second: Consumer) -> Consumer:
    """One asset, as the walks from two tables found it."""
    both = (first, second)
    links = {
        name: tuple(sorted({*getattr(first, name), *getattr(second, name)}))
        for name in ("fed_by", "by_column", "built_by")
    }
    # A query that explains how it reads one table says nothing of the other.
    lacks_query = any(asset.hops == 1 and not asset.built_by for asset in both)
    is_partial = first.partly_built or second.partly_built or (lacks_query and links["built_by"])
    return first.model_copy(
        update={
            **links,
            "partly_built": bool(is_partial),
            "precision": "column" if "column" in (first.precision, second.precision) else "table",
            "hops": min(asset.hops or 0 for asset in both),
        }
    )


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
    target = experiment.target
    return without_values_of(
        consumers, experiment.schema, [TouchedTable(target.table, target.names)]
    )


def without_values_of(
    consumers: list[Consumer], schema: Schema, tables: Sequence[TouchedTable]
) -> list[Consumer]:
    """The catalog has statements as people ran them, so their values are taken out."""
    columns = {column for touched in tables for column in touched.columns}
    names = {name for r in schema.relations.values() for name in (r.name, r.qualified)}
    names |= {a.name for touched in tables for a in touched.relation.attributes}
    texts = (without_values(c.definition, c.dialect, names, columns) for c in consumers)
    return [c.model_copy(update={"definition": t}) for c, t in zip(consumers, texts, strict=True)]


def _unreadable(catalog: Catalog) -> list[Gap]:
    texts = [message("gap_catalog_unreadable", what=what) for what in list_unreadable(catalog)]
    return many_missing(
        "catalog_unreadable", texts, lambda more: message("gap_more_unreadable", more=more)
    )


def _relations_by_urn(catalog: Catalog, urn: str, schema: Schema) -> dict[str, Relation]:
    """The catalog's datasets in the same database as `urn`, each with its relation."""
    datasets = governance.live_datasets(catalog)
    home = urns.dataset_name(urn)
    known = {(r.schema.lower(), r.name.lower()): r for r in schema.relations.values()}
    known |= {(r.schema, r.name): r for r in schema.relations.values()}
    return {
        other: known[name.table]
        for other, name in datasets.items()
        if home and name.database == home.database and name.table in known
    }


def _urns_of_family(
    catalog: Catalog, relations: dict[str, Relation], schema: Schema, table: Relation
) -> Iterator[str]:
    """Each URN by which a consumer may know the table, or a partition or child table."""
    family = set(schema.descendants(table.oid))
    others = {(r.schema, r.name) for r in schema.relations.values() if r.oid not in family}
    for urn, relation in sorted(relations.items()):
        if relation.oid in family:
            yield from governance.with_siblings(catalog, urn)
            if (relation.schema.lower(), relation.name.lower()) not in others:
                yield urns.in_lower_case(urn)


def _disagreements(
    catalog: Catalog, dataset: Dataset, schema: Schema, touched: TouchedTable
) -> Iterator[Gap]:
    table = touched.relation.qualified
    if not dataset.columns:
        yield missing("no_catalog_schema", message("gap_no_catalog_schema", table=table))
    elif faults := tuple(_column_disagreements(catalog, dataset, schema, touched)):
        text = message("gap_schema_mismatch", table=table, faults=faults)
        yield Gap(severity="inconsistent", code="schema_mismatch", text=text)


def _column_disagreements(
    catalog: Catalog, dataset: Dataset, schema: Schema, touched: TouchedTable
) -> Iterator[Message]:
    families = governance.type_families(catalog, dataset.urn)
    unmatched = {column.name: column for column in dataset.columns}
    for attribute in touched.relation.attributes:
        column = unmatched.pop(attribute.name, None) or unmatched.pop(attribute.name.lower(), None)
        if touched.is_ahead and attribute.name in touched.columns:
            continue
        if column is None:
            yield message("only_database_has_column", column=attribute.name)
            continue
        # The name outranks the kind: ingestion calls an oid a string, and PostgreSQL a number.
        if column.type.lower() == attribute.type.lower():
            continue
        kind = schema.types[attribute.type_oid]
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
    if not touched.is_ahead:
        for name in unmatched:
            yield message("only_catalog_has_column", column=name)


def personal_columns(catalog: Catalog, urn: str, schema: Schema) -> dict[int, set[str]]:
    """For each table that the catalog describes, the columns that it marks as personal data."""
    personal = {}
    for dataset_urn, relation in _relations_by_urn(catalog, urn, schema).items():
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
