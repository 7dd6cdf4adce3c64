"""Write documents and the verified tag, and confirm them through a new client."""

from collections.abc import Sequence

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.metadata import schema_classes as dh
from datahub.specific.dataset import DatasetPatchBuilder

from rehearsal_pipeline.catalog.client.interface import Catalog, Proposal
from rehearsal_pipeline.catalog.client.unreadable import is_aspect_unreadable
from rehearsal_pipeline.catalog.governance import DECISION_PREFIX, VERIFIED_TAG
from rehearsal_pipeline.model.errors import EnvironmentFailure

_ACTOR = "urn:li:corpuser:rehearsal"


class WriteNotConfirmed(EnvironmentFailure):
    """The catalog accepted a write, and a new client does not see it."""


class DocumentConflict(EnvironmentFailure):
    """A document with our URN has another text."""


def record_decision(
    catalog: Catalog, *, key: str, datasets: Sequence[str], title: str, text: str, at_millis: int
) -> tuple[str, str]:
    """Returns the URNs of the document and the tag. Repeating it writes nothing new."""
    document = _document(datasets, title, text, at_millis)
    _record(catalog, DECISION_PREFIX + key, datasets, document, "Decision")
    return DECISION_PREFIX + key, VERIFIED_TAG


def record_receipt(
    catalog: Catalog, *, key: str, datasets: Sequence[str], title: str, text: str, at_millis: int
) -> str:
    """Returns the document's URN. Repeating it writes nothing new, and it sets no tag."""
    document = _document(datasets, title, text, at_millis)
    _record(catalog, DECISION_PREFIX + key, datasets, document, "Receipt")
    return DECISION_PREFIX + key


def set_tag(catalog: Catalog, dataset: str, *, present: bool) -> None:
    """Add or remove the verified tag by a patch, so that other people's tags stay."""
    if _is_tagged(catalog, dataset) == present:
        return
    patch = DatasetPatchBuilder(dataset)
    if present:
        patch.add_tag(dh.TagAssociationClass(VERIFIED_TAG))
    else:
        patch.remove_tag(VERIFIED_TAG)
    catalog.emit(patch.build())
    if _is_tagged(catalog.reopened(), dataset) != present:
        shows = "lacks" if present else "still shows"
        raise WriteNotConfirmed(f"The catalog took the write, but a fresh read {shows} the tag.")


def _is_tagged(catalog: Catalog, dataset: str) -> bool:
    tags = catalog.aspects([dataset], [dh.GlobalTagsClass])[dataset].get(dh.GlobalTagsClass)
    if is_aspect_unreadable(catalog, dataset, "globalTags"):  # it would pass for having no tag
        raise EnvironmentFailure(f"The tags of {dataset} cannot be read.")
    return _has_verified_tag(tags)


def _untagged(catalog: Catalog, datasets: Sequence[str]) -> list[str]:
    entities = catalog.aspects(datasets, [dh.GlobalTagsClass])
    return [urn for urn in datasets if not _has_verified_tag(entities[urn].get(dh.GlobalTagsClass))]


def _has_verified_tag(tags: dh.GlobalTagsClass | None) -> bool:
    return tags is not None and any(tag.tag == VERIFIED_TAG for tag in tags.tags)


def _document(
    datasets: Sequence[str], title: str, text: str, at_millis: int
) -> dh.DocumentInfoClass:
    stamp = dh.AuditStampClass(time=at_millis, actor=_ACTOR)
    return dh.DocumentInfoClass(
        title=title,
        status=dh.DocumentStatusClass(state=dh.DocumentStateClass.PUBLISHED),
        contents=dh.DocumentContentsClass(text=text),
        created=stamp,
        lastModified=stamp,
        relatedAssets=[dh.RelatedAssetClass(asset=dataset) for dataset in datasets],
    )


def _record(
    catalog: Catalog, urn: str, datasets: Sequence[str], document: dh.DocumentInfoClass, kind: str
) -> None:
    text = document.contents.text
    tag = dh.TagPropertiesClass(
        name="rehearsal-verified",
        description="Rehearsal proved a change to this dataset. See its Decision documents.",
    )
    upserts = {
        "document": (urn, document),
        "type": (urn, dh.SubTypesClass(typeNames=[kind])),
        "tag definition": (VERIFIED_TAG, tag),
    }
    # Only what is lacking, so that a run after a crash finishes the job and rewrites nothing.
    lacking = _lacking(catalog, urn, text, datasets, kind)
    proposals: list[Proposal] = [
        MetadataChangeProposalWrapper(entityUrn=entity, aspect=aspect)
        for name, (entity, aspect) in upserts.items()
        if name in lacking
    ]
    if "tag" in lacking:  # a patch, so that other people's tags stay
        association = dh.TagAssociationClass(VERIFIED_TAG)
        for dataset in _untagged(catalog, datasets):
            proposals += DatasetPatchBuilder(dataset).add_tag(association).build()
    if proposals:
        catalog.emit(proposals)
        if lacking := _lacking(catalog.reopened(), urn, text, datasets, kind):
            raise WriteNotConfirmed(
                f"The catalog took the write-back, but a fresh read lacks the {lacking[0]}."
            )


def _lacking(
    catalog: Catalog, urn: str, text: str, datasets: Sequence[str], kind: str
) -> list[str]:
    """Which parts of a write-back the catalog does not have yet."""
    kinds = (dh.DocumentInfoClass, dh.SubTypesClass, dh.TagPropertiesClass)
    entities = catalog.aspects([urn, VERIFIED_TAG], kinds)
    document = entities[urn].get(dh.DocumentInfoClass)
    types = entities[urn].get(dh.SubTypesClass)
    if document and document.contents.text != text:
        raise DocumentConflict(f"{urn} exists with other contents, and was left as it is.")
    lacking = []
    if not document:
        lacking.append("document")
    if not (types and kind in types.typeNames):
        lacking.append("type")
    if kind == "Decision":
        if not entities[VERIFIED_TAG].get(dh.TagPropertiesClass):
            lacking.append("tag definition")
        if _untagged(catalog, datasets):
            lacking.append("tag")
    return lacking
