"""Write a Decision document and the verified tag, and confirm both through a new client."""

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.metadata import schema_classes as dh
from datahub.specific.dataset import DatasetPatchBuilder

from rehearsal_pipeline.catalog.governance import VERIFIED_TAG
from rehearsal_pipeline.catalog.interface import Catalog, Proposal
from rehearsal_pipeline.model.errors import EnvironmentFailure

_ACTOR = "urn:li:corpuser:rehearsal"


def record_decision(
    catalog: Catalog, *, key: str, dataset: str, title: str, text: str, at_millis: int
) -> tuple[str, str]:
    """Returns the URNs of the document and the tag. Repeating it writes nothing new."""
    urn = f"urn:li:document:rehearsal-{key}"
    stamp = dh.AuditStampClass(time=at_millis, actor=_ACTOR)
    document = dh.DocumentInfoClass(
        title=title,
        status=dh.DocumentStatusClass(state=dh.DocumentStateClass.PUBLISHED),
        contents=dh.DocumentContentsClass(text=text),
        created=stamp,
        lastModified=stamp,
        relatedAssets=[dh.RelatedAssetClass(asset=dataset)],
    )
    if not _holds(catalog, urn, text, dataset):
        tag = dh.TagPropertiesClass(
            name="rehearsal-verified",
            description="Rehearsal proved a change to this dataset. See its Decision documents.",
        )
        proposals: list[Proposal] = [
            MetadataChangeProposalWrapper(entityUrn=entity, aspect=aspect)
            for entity, aspect in (
                (urn, document),
                (urn, dh.SubTypesClass(typeNames=["Decision"])),
                (VERIFIED_TAG, tag),
            )
        ]
        # A patch, so that other people's tags stay.
        proposals += (
            DatasetPatchBuilder(dataset).add_tag(dh.TagAssociationClass(VERIFIED_TAG)).build()
        )
        catalog.emit(proposals)
        if not _holds(catalog.reopened(), urn, text, dataset):
            raise EnvironmentFailure(
                "The catalog took the write-back, but a fresh read does not show it."
            )
    return urn, VERIFIED_TAG


def _holds(catalog: Catalog, urn: str, text: str, dataset: str) -> bool:
    kinds = (dh.DocumentInfoClass, dh.SubTypesClass, dh.GlobalTagsClass)
    found = catalog.aspects([urn, dataset], kinds)
    document, types = found[urn].get(dh.DocumentInfoClass), found[urn].get(dh.SubTypesClass)
    tags = found[dataset].get(dh.GlobalTagsClass)
    return bool(
        document
        and document.contents.text == text
        and types
        and "Decision" in types.typeNames
        and tags
        and any(tag.tag == VERIFIED_TAG for tag in tags.tags)
    )
