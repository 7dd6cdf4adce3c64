"""What must hold on any DataHub: the loopback server, or the one that `make test-live` names."""

import json
import os
import re
import time
import uuid

import pytest
from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.metadata import schema_classes as dh
from support.project import PROVE, rename

from rehearsal_pipeline.catalog import change_log, governance
from rehearsal_pipeline.catalog.client.connection import Address
from rehearsal_pipeline.catalog.client.server import ServerCatalog
from rehearsal_pipeline.stages.context_diff import find_drift
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.facts import differences


def evidence_from(shop, catalog):
    settings = shop.workspace.settings.model_copy(update={"catalog": catalog})
    with collect_evidence(rename(), settings) as found:
        return found.evidence


def eventually(condition):
    """A real server's indexes trail its writes."""
    deadline = time.monotonic() + 120
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(2)
    return result


@pytest.fixture
def address(request):
    if url := request.config.getoption("--datahub"):
        return Address(url, os.environ.get("DATAHUB_GMS_TOKEN"))
    hub = request.getfixturevalue("hub")
    return Address(hub.url, hub.token)


@pytest.fixture
def orders(shop, address):
    """The sample catalog on the server, under names that no real entity has. Yields the table."""
    mark, proposals = f"rehearsal_test_{uuid.uuid4().hex[:8]}", []
    for path in sorted(shop.root.glob("catalog/*.json")):
        named = r"(dataPlatform:\w+,|\(looker,|li:(?:query|assertion|corp\w+):(?!unknown))"
        path.write_text(re.sub(named, rf"\1{mark}.", path.read_text()))
        proposals += map(MetadataChangeProposalWrapper.from_obj, json.loads(path.read_text()))
    urn = f"urn:li:dataset:(urn:li:dataPlatform:postgres,{mark}.store.shop.orders,PROD)"
    shop.edit(
        "rehearsal.toml", 'catalog = "catalog"', f'catalog = "{address.url}"\ndataset = "{urn}"'
    )
    ServerCatalog(address).emit(proposals)
    assert eventually(lambda: ServerCatalog(address).queries([urn])[2:])
    yield urn
    catalog = ServerCatalog(address)
    ours = {p.entityUrn for p in proposals} | {
        d.id for d in governance.read_documents(catalog, [urn])
    }
    catalog.emit(
        [MetadataChangeProposalWrapper(entityUrn=u, aspect=dh.StatusClass(True)) for u in ours]
    )


def test_the_server_and_the_files_give_the_same_evidence_digest(shop, address, orders):
    from_files = evidence_from(shop, "catalog")
    assert differences(from_files, evidence_from(shop, address.url)) == ()
    assert len([consumer for consumer in from_files.consumers if consumer.hops]) == 5


def test_the_whole_pipeline_writes_back_once_and_keeps_other_tags(shop, address, orders):
    assert "(live)" in shop.plan().evidence_notes.sources[-1]
    shop.sign()
    proof = shop.run(*PROVE)
    assert (proof.state, proof.write_back.outcome) == ("verified", "confirmed")
    tags = (
        ServerCatalog(address)
        .aspects([orders], [dh.GlobalTagsClass])[orders]
        .get(dh.GlobalTagsClass)
    )
    assert {tag.tag for tag in tags.tags} == {"urn:li:tag:tier-1", governance.VERIFIED_TAG}
    stored = eventually(lambda: governance.read_documents(ServerCatalog(address), [orders]))
    assert [(document.id, document.kind) for document in stored] == [
        (proof.write_back.document, "Decision")
    ]
    assert find_drift(proof, shop.workspace.settings).differences == ()


def test_the_events_api_reports_a_schema_change(address, orders):
    catalog = ServerCatalog(address)
    schema = catalog.aspects([orders], [dh.SchemaMetadataClass])[orders].get(dh.SchemaMetadataClass)
    _, cursor = change_log.poll_events(address, None)
    next(field for field in schema.fields if field.fieldPath == "total").fieldPath = "größe"
    catalog.emit([MetadataChangeProposalWrapper(entityUrn=orders, aspect=schema)])
    found = eventually(
        lambda: [c for c in change_log.poll_events(address, cursor)[0] if c.dataset == orders]
    )
    assert [change.renames for change in found] == [[("total", "größe")]]
