"""What the catalog says about one table: its columns, owners, tags, terms and assertions."""

from collections.abc import Iterable, Iterator

from datahub.emitter.mce_builder import make_schema_field_urn
from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client import urns
from rehearsal_pipeline.catalog.client.interface import Catalog, Entity
from rehearsal_pipeline.catalog.client.unreadable import dangling
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import (
    Assertion,
    Column,
    Dataset,
    Document,
    Label,
    Owner,
)
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

VERIFIED_TAG = "urn:li:tag:rehearsal-verified"
DECISION_PREFIX = "urn:li:document:rehearsal-"
_LABELS = (dh.GlobalTagsClass, dh.GlossaryTermsClass)
_MEMBERSHIP = ("IsMemberOfGroup", "IsMemberOfNativeGroup")


class AmbiguousDataset(InvalidInput):
    """Several datasets have the table's name."""


def live_datasets(catalog: Catalog) -> dict[str, urns.DatasetName]:
    entities = catalog.aspects(catalog.datasets(urns.POSTGRES), [])
    named = ((urn, urns.dataset_name(urn)) for urn, e in entities.items() if not e.removed)
    return {urn: name for urn, name in named if name}


def find_dataset(
    catalog: Catalog, schema: str | None, table: str, *, database: str | None, given: str | None
) -> str | None:
    """`given` is a dataset that the user named, which tells which database is meant."""
    datasets = live_datasets(catalog)
    if given:
        if given not in datasets and (name := urns.dataset_name(given)):
            stored = catalog.aspects([given], [])[given]
            if stored.exists and not stored.removed and name.platform == urns.POSTGRES:
                catalog.unreadable.add(message("unreadable_catalog_unindexed_dataset", urn=given))
                datasets[given] = name
        if given not in datasets:
            raise InvalidInput(f"The catalog has no PostgreSQL dataset {given}.")
        home = datasets[given].database
        datasets = {urn: name for urn, name in datasets.items() if name.database == home}
    wanted = f".{schema}.{table}" if schema else f".{table}"
    matching = _ending_in(wanted, datasets) or _ending_in(wanted.lower(), datasets)
    matching = [urn for urn in matching if datasets[urn].database[-1] == database] or matching
    if len(matching) > 1:
        raise AmbiguousDataset(
            f"Several datasets could be {wanted[1:]}. Choose one with --dataset, or `dataset` in "
            f"rehearsal.toml: {', '.join(matching)}"
        )
    return next(iter(matching), None)


def _ending_in(suffix: str, datasets: dict[str, urns.DatasetName]) -> list[str]:
    return [urn for urn, dataset in datasets.items() if f".{dataset.name}".endswith(suffix)]


def with_siblings(catalog: Catalog, urn: str) -> list[str]:
    siblings = catalog.aspects([urn], [dh.SiblingsClass])[urn].get(dh.SiblingsClass)
    others = catalog.aspects(sorted(siblings.siblings) if siblings else [], [])
    catalog.unreadable |= {dangling(other) for other, e in others.items() if not e.exists}
    return [urn, *(other for other, entity in others.items() if not entity.removed)]


def read_dataset(catalog: Catalog, urn: str) -> Dataset:
    dataset = read_stored_dataset(catalog, urn)
    family = [urn, *dataset.siblings]
    assertions = tuple(_assertions(catalog, family))
    documents = tuple(d for d in read_documents(catalog, family) if not is_our_decision(d))
    return dataset.model_copy(update={"assertions": assertions, "documents": documents})


def read_stored_dataset(catalog: Catalog, urn: str) -> Dataset:
    """The dataset without its assertions and documents, which only an index can find."""
    family = with_siblings(catalog, urn)
    kinds = (dh.SchemaMetadataClass, dh.EditableSchemaMetadataClass, dh.DomainsClass, *_LABELS)
    entities = catalog.aspects(family, kinds)
    schema = entities[urn].get(dh.SchemaMetadataClass)
    pairs = {pair for entity in entities.values() for pair in _labels(catalog, entity)}
    pairs = {(label, column) for label, column in pairs if label != VERIFIED_TAG}
    names = _display_names(catalog, {label for label, _ in pairs})
    homes = (entity.get(dh.DomainsClass) for entity in entities.values())
    domains = _display_names(catalog, {name for home in homes if home for name in home.domains})
    labels = [
        Label(urn=label, name=names[label], column=column or None)
        for label, column in sorted(pairs)
    ]
    return Dataset(
        urn=urn,
        columns=tuple(
            sorted(
                (
                    Column(name=urns.column_name(f.fieldPath), type=f.nativeDataType)
                    for f in (schema.fields if schema else [])
                ),
                key=lambda column: column.name,
            )
        ),
        tags=tuple(label for label in labels if urns.entity_type(label.urn) == "tag"),
        terms=tuple(label for label in labels if urns.entity_type(label.urn) != "tag"),
        siblings=tuple(family[1:]),
        domains=tuple(Label(urn=domain, name=name) for domain, name in sorted(domains.items())),
    )


def _labels(catalog: Catalog, entity: Entity) -> Iterator[tuple[str, str]]:
    """Pairs of label and column, from all three places where a column's labels live."""
    schema = entity.get(dh.SchemaMetadataClass)
    edited = entity.get(dh.EditableSchemaMetadataClass)
    fields = schema.fields if schema else []
    holders = [("", entity.get(dh.GlobalTagsClass), entity.get(dh.GlossaryTermsClass))]
    for field in fields:
        holders.append((field.fieldPath, field.globalTags, field.glossaryTerms))
    for edit in edited.editableSchemaFieldInfo if edited else []:
        holders.append((edit.fieldPath, edit.globalTags, edit.glossaryTerms))
    paths = {
        make_schema_field_urn(entity.urn, field.fieldPath): field.fieldPath for field in fields
    }
    for urn, own in catalog.aspects(paths, _LABELS).items():
        holders.append((paths[urn], own.get(dh.GlobalTagsClass), own.get(dh.GlossaryTermsClass)))
    for path, tags, terms in holders:
        column = urns.column_name(path)
        yield from ((tag.tag, column) for tag in (tags.tags if tags else []))
        yield from ((term.urn, column) for term in (terms.terms if terms else []))


def _display_names(catalog: Catalog, labels: Iterable[str]) -> dict[str, str]:
    names = {}
    kinds = (dh.TagPropertiesClass, dh.GlossaryTermInfoClass, dh.DomainPropertiesClass)
    for urn, entity in catalog.aspects(labels, kinds).items():
        described = (
            entity.get(dh.TagPropertiesClass)
            or entity.get(dh.GlossaryTermInfoClass)
            or entity.get(dh.DomainPropertiesClass)
        )
        names[urn] = described.name if described and described.name else urns.last_part(urn)
    return names


def _assertions(catalog: Catalog, datasets: list[str]) -> Iterator[Assertion]:
    sources = sorted({edge.source for edge in catalog.edges_into(datasets, ["Asserts"])})
    kinds = (dh.AssertionInfoClass, dh.AssertionRunEventClass)
    for urn, entity in catalog.aspects(sources, kinds).items():
        info, run = entity.get(dh.AssertionInfoClass), entity.get(dh.AssertionRunEventClass)
        if info and not entity.removed:
            yield Assertion(
                urn=urn,
                description=without_secrets(info.description or ""),
                column=_asserted_column(info),
                last_result=str(run.result.type) if run and run.result else None,
            )


def _asserted_column(info: dh.AssertionInfoClass) -> str | None:
    if info.datasetAssertion and info.datasetAssertion.fields:
        return urns.field_of(info.datasetAssertion.fields[0])[1]
    if not info.fieldAssertion:
        return None
    part = info.fieldAssertion.fieldValuesAssertion or info.fieldAssertion.fieldMetricAssertion
    return urns.column_name(part.field.path).lower() if part else None


def read_documents(catalog: Catalog, datasets: list[str]) -> list[Document]:
    """Runbooks, decisions and linked pages."""
    sources = {edge.source for edge in catalog.edges_into(datasets, ["RelatedAsset"])}
    documents = []
    for urn, entity in catalog.aspects(sources, [dh.DocumentInfoClass, dh.SubTypesClass]).items():
        info, types = entity.get(dh.DocumentInfoClass), entity.get(dh.SubTypesClass)
        if info and not entity.removed:
            kind = next(iter(types.typeNames), "Document") if types else "Document"
            documents.append(Document(id=urn, kind=kind, title=without_secrets(info.title or "")))
    for entity in catalog.aspects(datasets, [dh.InstitutionalMemoryClass]).values():
        memory = entity.get(dh.InstitutionalMemoryClass)
        for link in memory.elements if memory else []:
            url, title = without_secrets(link.url), without_secrets(link.description)
            documents.append(Document(id=url, kind="Link", title=title))
    return sorted(set(documents), key=lambda document: document.id)


def is_our_decision(document: Document) -> bool:
    return document.id.startswith(DECISION_PREFIX)


def owner_urns(entity: Entity) -> tuple[str, ...]:
    ownership = entity.get(dh.OwnershipClass)
    return tuple(sorted({owner.owner for owner in ownership.owners})) if ownership else ()


def read_owners(catalog: Catalog, urn: str) -> list[Owner]:
    """Each owner with the names it may sign under. A group stands for its members."""
    entities = catalog.aspects(with_siblings(catalog, urn), [dh.OwnershipClass])
    return resolve_owners(
        catalog, {owner for entity in entities.values() for owner in owner_urns(entity)}
    )


def resolve_owners(catalog: Catalog, named: set[str]) -> list[Owner]:
    standing = {
        owner for owner, entity in catalog.aspects(sorted(named), []).items() if not entity.removed
    }
    groups = sorted(owner for owner in standing if urns.entity_type(owner) == "corpGroup")
    people = {owner: [] if owner in groups else [owner] for owner in standing}
    if groups:
        for edge in catalog.edges_into(groups, _MEMBERSHIP):
            people[edge.destination].append(edge.source)
    everyone = catalog.aspects(
        sorted({p for members in people.values() for p in members}),
        [dh.CorpUserInfoClass, dh.CorpUserStatusClass],
    )
    owners = []
    for owner, members in sorted(people.items()):
        names = [_principals(everyone[member]) for member in members]
        principals = tuple(sorted({name for own in names for name in own}))
        aliases = {alias: own[0] for own in names for alias in own[1:]}
        owners.append(Owner(id=owner, origin="catalog", principals=principals, aliases=aliases))
    return owners


def _principals(person: Entity) -> list[str]:
    # Not the address in the editable profile: people set that themselves.
    info = person.get(dh.CorpUserInfoClass)
    status = person.get(dh.CorpUserStatusClass)
    is_suspended = status is not None and status.status == "SUSPENDED"
    if person.removed or is_suspended or (info and info.active is False):
        return []
    return [urns.last_part(person.urn), *([info.email] if info and info.email else [])]


def type_families(catalog: Catalog, urn: str) -> dict[str, str]:
    """Each column's kind of type. Native type names are too loosely spelled to compare."""
    schema = catalog.aspects([urn], [dh.SchemaMetadataClass])[urn].get(dh.SchemaMetadataClass)
    return {
        urns.column_name(field.fieldPath): type(field.type.type).__name__.removesuffix("TypeClass")
        for field in (schema.fields if schema else [])
    }
