"""What a schema change in the catalog means for the changes in the store."""

from contextlib import suppress
from dataclasses import dataclass, field

from rehearsal_pipeline.catalog import change_log, urns
from rehearsal_pipeline.catalog.change_log import SchemaChange
from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.request import Request
from rehearsal_pipeline.postgres.source import Source, is_dsn
from rehearsal_pipeline.sql.tokens import words
from rehearsal_pipeline.stages import filing
from rehearsal_pipeline.stages.history import History
from rehearsal_pipeline.stages.settings import Settings
from rehearsal_pipeline.stages.sources import server_address
from rehearsal_pipeline.stages.workspace import Workspace

_STANDING = ("awaiting_approval", "review_required", "approved", "verified")


@dataclass
class Noticed:
    cursor: str
    recheck: set[str] = field(default_factory=set)
    messages: list[str] = field(default_factory=list)


def watch(workspace: Workspace, cursor: str | None) -> Noticed:
    """Handling an event twice does no harm, so the cursor is saved only afterwards."""
    settings = workspace.settings
    # A cursor is of one log only.
    log = f"{settings.catalog} {settings.kafka_topic if settings.kafka else 'events'} "
    position = cursor.removeprefix(log) if cursor and cursor.startswith(log) else None
    if settings.kafka:
        registry = settings.schema_registry or f"{settings.catalog}/schema-registry/api/"
        found, position = change_log.poll_kafka(
            settings.kafka, registry, settings.kafka_topic, position
        )
    else:
        found, position = change_log.poll_events(server_address(settings), position)
    noticed = Noticed(log + position)
    proofs = _proofs(workspace) if found else []
    for change in found:
        _handle(workspace, change, proofs, noticed)
    return noticed


def _proofs(workspace: Workspace) -> list[Proof]:
    found = []
    for change in workspace.store.journal.changes():
        with suppress(Tampered):  # `verify` reports it
            found.append(History(workspace, change).proof())
    return found


def _handle(
    workspace: Workspace, change: SchemaChange, proofs: list[Proof], noticed: Noticed
) -> None:
    rehearsed = set()
    for proof in proofs:
        evidence = proof.evidence
        if not (evidence and evidence.dataset and proof.change) or proof.request.detected:
            continue
        on_table, planned = (
            evidence.dataset.urn == change.dataset,
            (evidence.column, evidence.new_name),
        )
        if on_table and proof.state == "verified" and planned in change.renames:
            rehearsed.add(planned)
        elif proof.state in _STANDING and (on_table or _is_used(change, proof)):
            noticed.recheck.add(proof.change)
    name = urns.dataset_name(change.dataset)
    if name is None or not _is_the_source(name, workspace.settings):
        return
    schema, table = name.table
    for old, new in (rename for rename in change.renames if rename not in rehearsed):
        request = Request(
            operation="rename_column",
            schema_name=schema,
            table=table,
            column=old,
            to=new,
            detected=change.dataset,
        )
        filing.submit(workspace, request)
        noticed.messages.append(f"Opened {request.change_id}: {request.title}.")
    altered = {column for column, _ in change.before.items() - change.after.items()}
    if others := sorted(altered - {old for old, _ in change.renames}):
        noticed.messages.append(
            f"In {name.name}, {', '.join(others)} was dropped or retyped. Only renames are judged."
        )


def _is_the_source(name: urns.DatasetName, settings: Settings) -> bool:
    """The log covers every database in the catalog."""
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
