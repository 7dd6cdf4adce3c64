"""What a schema change in the catalog means for the changes in the store."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rehearsal_pipeline.catalog import change_log
from rehearsal_pipeline.catalog.change_log import SchemaChange
from rehearsal_pipeline.catalog.client import urns
from rehearsal_pipeline.catalog.rebuild import sql_type
from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.request import MODELS, Request
from rehearsal_pipeline.monitor.overview import overview
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.postgres.source import Source, is_dsn
from rehearsal_pipeline.sql.tokens import words
from rehearsal_pipeline.stages.evidence.sources import server_address
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

_STANDING = ("awaiting_approval", "review_required", "approved", "verified")


@dataclass
class WatchResult:
    cursor: str
    recheck: set[str] = field(default_factory=set)
    messages: list[str] = field(default_factory=list)


def watch(workspace: Workspace, cursor: str | None) -> WatchResult:
    """Handling an event twice does no harm, so the cursor is saved only afterwards."""
    settings = workspace.settings
    # A cursor is of one log only.
    log = f"{settings.catalog} {settings.kafka_topic if settings.kafka else 'events'} "
    position = cursor.removeprefix(log) if cursor and cursor.startswith(log) else None
    if settings.kafka:
        registry = settings.schema_registry or f"{settings.catalog}/schema-registry/api/"
        changes, position = change_log.poll_kafka(
            settings.kafka, registry, settings.kafka_topic, position
        )
    else:
        changes, position = change_log.poll_events(server_address(settings), position)
    result = WatchResult(log + position)
    proofs = _proofs(workspace) if changes else []
    for change in changes:
        _handle(workspace, change, proofs, result)
    return result


def _proofs(workspace: Workspace) -> list[Proof]:
    proofs = []
    for status in overview(workspace, fresh=True):
        if status.is_watched or status.was_verified:
            with suppress(Tampered):  # `verify` reports it
                proofs.append(StoredChange(workspace, status.change).proof())
    return proofs


def _handle(
    workspace: Workspace, change: SchemaChange, proofs: list[Proof], result: WatchResult
) -> None:
    detected = _requests(change)
    foreseen: set[str] = set()
    added = change.after.keys() - change.before.keys()
    for proof in proofs:
        evidence = proof.evidence
        if not (evidence and proof.change) or proof.request.detected:
            continue
        on_table = any(dataset.urn == change.dataset for dataset in evidence.datasets)
        if on_table and proof.was_verified:
            if evidence.is_of_migration:  # whose recheck takes its receipt
                foreseen |= _foreseen_by_migration(evidence, change.dataset, detected)
            elif _foresees(proof, detected.get(evidence.column)):
                foreseen.add(evidence.column)
                continue
            elif added == {evidence.new_name} and not detected:
                continue  # dual-write's second column
        # What happens to a table after the deployment is no drift from the packet.
        is_standing = proof.state in _STANDING and not proof.is_deployed
        if is_standing and evidence.datasets and (on_table or _is_used(change, proof)):
            result.recheck.add(proof.change)
    name = urns.dataset_name(change.dataset)
    surprises = [request for column, request in detected.items() if column not in foreseen]
    if not (surprises and name and _is_the_source(name, workspace.settings)):
        return
    for request in surprises:
        opened = submissions.submit(workspace, request)
        result.messages.append(f"Opened {opened.change}: {request.title}.")


def _requests(change: SchemaChange) -> dict[str, Request]:
    """What seems to have been done, by column."""
    name = urns.dataset_name(change.dataset)
    if not (name and change.after):
        return {}
    renames = dict(change.renames)
    requests = {}
    for column, was in change.before.items():
        now = change.after.get(column)
        fields: dict[str, Any] = {"operation": "drop_column", "was": sql_type(was)}
        if column in renames:
            fields = {"operation": "rename_column", "to": renames[column]}
        elif now:
            fields |= {"operation": "change_type", "to": sql_type(now)}
        if now != was:
            requests[column] = MODELS[fields["operation"]](
                schema_name=name.table[0],
                table=name.table[1],
                column=column,
                detected=change.dataset,
                **fields,
            )
    return requests


def _foresees(proof: Proof, detected: Request | None) -> bool:
    """Whether deploying the proven change explains what was detected in its column."""
    if detected is None:
        return False
    if proof.request.completes:  # a contract step can look like any operation
        return True
    is_same_name = (
        detected.operation != "rename_column" or detected.becomes == proof.request.becomes
    )
    return detected.operation == proof.request.operation and is_same_name


def _foreseen_by_migration(
    evidence: Evidence, dataset: str, detected: dict[str, Request]
) -> set[str]:
    """The columns in which deploying the migration explains what was detected."""
    tables = {c.table.qualified for c in evidence.tables if c.dataset and c.dataset.urn == dataset}
    changes = {(o.column, o.change) for o in evidence.changed_objects if o.name in tables}
    # A table that was replaced as a whole may differ in any column.
    is_replaced = any(
        o.name in tables and not o.part and o.change in ("dropped", "renamed")
        for o in evidence.changed_objects
    )
    return {
        column
        for column, request in detected.items()
        if is_replaced
        or changes & {(column, "dropped"), (column, "renamed")}
        or ((column, "altered") in changes and request.operation == "change_type")
    }


def _is_the_source(name: urns.DatasetName, settings: Settings) -> bool:
    """Whether the dataset is in our source database. The log covers every database."""
    if home := urns.dataset_name(settings.dataset or ""):
        return home.database == name.database
    dsn = next(filter(is_dsn, settings.source), None)
    return dsn is None or Source(dsn).facts().database.lower() == name.database[-1].lower()


def _is_used(change: SchemaChange, proof: Proof) -> bool:
    """Whether the dataset is a consumer, or a table that one names."""
    name = urns.dataset_name(change.dataset)
    consumers = proof.evidence.consumers if proof.evidence else ()
    return name is not None and any(
        consumer.id == change.dataset
        or name.table[1] in words(f"{consumer.name} {consumer.definition}")
        for consumer in consumers
    )
