"""Stage `context_diff`: collect the evidence again, recompile, and show what differs."""

from collections.abc import Container, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rehearsal_pipeline.impact.consumers.assumed import rests_on_idleness
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.errors import IncompleteDump, InvalidRequest
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, in_order
from rehearsal_pipeline.model.records.impact import NOT_SAFE, Impact
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.results import ENGINE_FIELD, Difference
from rehearsal_pipeline.model.snapshot import EvidenceNotes, Rows, Snapshot
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.tokens import opening
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.evidence.queries.idle_queries import EMPTIED, RETIRED
from rehearsal_pipeline.stages.evidence.queries.log_gaps import HIDDEN, INCOMPLETE, UNREAD
from rehearsal_pipeline.stages.evidence.sources import AlreadyRead, open_catalog, read_sources
from rehearsal_pipeline.stages.facts import differences, differences_in_facts
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet.compile import plan_packet
from rehearsal_pipeline.stages.restore import restored_operation
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange

if TYPE_CHECKING:
    from rehearsal_pipeline.catalog.client.interface import Catalog

_UNREADABLE, _NO_APPLICATION = "unreadable_tables", "no_application"
_MAY_CLOSE = ("catalog_unreadable", INCOMPLETE, UNREAD)
_FAILED_READS = ("catalog_unreadable", HIDDEN, INCOMPLETE, "no_query_log", _UNREADABLE)


@dataclass
class Drift:
    differences: tuple[Difference, ...]
    snapshot: Snapshot | None = None
    rows: Rows | None = None
    unread: tuple[str, ...] = ()  # what could be read for the packet, and cannot now
    operation: Operation | Migration | None = None  # still open, and planned as the packet was


def find_drift(
    approved: Proof,
    settings: Settings,
    catalog: "Catalog | None" = None,
    stored: StoredChange | None = None,
    left_open: ExitStack | None = None,
) -> Drift:
    """`stored` has the schema that the packet was planned on, which tells drift from an upgrade.

    Given `left_open`, the sandbox lasts as long as that, if it can serve for the rehearsal.
    """
    request = approved.request
    assert approved.evidence and approved.impact and approved.packet
    catalog = catalog or open_catalog(settings)
    try:
        with ExitStack() as stack:
            now = stack.enter_context(
                collect_evidence(request, settings, approved.evidence, catalog=catalog)
            )
            operation, keeper = now.operation, stored.workspace.keeper if stored else None
            evidence = _in_terms_of(approved.evidence, now.evidence)
            is_older = not approved.evidence.is_of_this_engine
            if is_older and catalog and not evidence.is_of_migration:
                evidence = _with_approved_values(approved.evidence, evidence, now.experiment)
            compare = differences_in_facts if is_older else differences
            logged = _newly_logged(approved.evidence, evidence)
            found = compare(approved.evidence, _without(evidence, logged))
            found = found or _called_again(approved, now.notes)
            inputs = (approved.packet, evidence, operation.sandbox.snapshot, operation.rows)
            is_as_planned = False
            if not found and not (keeper and keeper.undrifted == inputs):
                # The query log forgets and learns, so whether it shows an application is no drift.
                seen = approved.evidence_notes.seen or now.notes.seen
                notes = now.notes.model_copy(update={"seen": seen})
                planned = _judge_and_plan(operation, evidence, notes)
                found = _affected(planned[0], logged)
                found = found or _differences_in_plan(stored, approved, evidence, planned)
                is_as_planned = planned[1].digest == approved.packet.digest
                if keeper and not found:
                    keeper.remember(inputs)
            if is_older and found:
                was, is_now = str(approved.evidence.engine), str(evidence.engine)
                found += (Difference(field=ENGINE_FIELD, approved=was, now=is_now),)
            unread = tuple(_unread(approved.evidence, evidence, catalog))
            drift = Drift(found, operation.sandbox.snapshot, operation.rows, unread)
            if left_open and is_as_planned:
                left_open.enter_context(stack.pop_all())
                drift.operation = operation
            return drift
    except IncompleteDump as error:
        return Drift((), unread=(str(error),))
    except InvalidRequest as error:
        was = "the migration could be judged"
        if not approved.evidence.is_of_migration:
            was = f"{approved.evidence.table.qualified}.{approved.evidence.column} could be changed"
        lacking = catalog.unreadable if catalog and not settings.source else ()
        unread = tuple(sorted(f"Cannot read {in_words(what)}." for what in lacking))
        if settings.source and not _has_tables(settings):
            unread = ("The source holds no table at all, as after a dump that failed.",)
        return Drift((Difference(field="request", approved=was, now=str(error)),), unread=unread)


def _newly_logged(approved: Evidence, now: Evidence) -> dict[str, Consumer]:
    """A busy database logs new statements all day, so these count only if they are affected."""
    known = {consumer.id for consumer in approved.consumers}
    return {c.id: c for c in now.consumers if c.origin == "query_log" and c.id not in known}


def _called_again(approved: Proof, now: EvidenceNotes) -> tuple[Difference, ...]:
    """The statements that would be affected, but were taken to be no longer called."""
    assert approved.evidence and approved.impact
    was = approved.evidence_notes.log_reading
    counters = now.log_reading.counters if now.log_reading else {}
    return tuple(
        Difference(field=f"impact.findings[{c.id}]", now=message("called_again", sql=c.definition))
        for c in approved.evidence.consumers
        if c.id in approved.evidence.idle
        and rests_on_idleness(approved.impact.finding_of(c.id))
        and counters.get(c.id) not in (None, was.counters.get(c.id) if was else None)
    )


def _without(evidence: Evidence, ids: Container[str]) -> Evidence:
    consumers = tuple(consumer for consumer in evidence.consumers if consumer.id not in ids)
    return evidence.model_copy(update={"consumers": consumers})


def _affected(impact: Impact, logged: dict[str, Consumer]) -> tuple[Difference, ...]:
    return tuple(
        Difference(
            field=f"impact.findings[{finding.id}]",
            now=message("newly_logged", effect=finding.effect, sql=logged[finding.id].definition),
        )
        for finding in impact.having(NOT_SAFE)
        if finding.id in logged and not finding.accepted
    )


def _judge_and_plan(
    operation: Operation | Migration, evidence: Evidence, notes: EvidenceNotes
) -> tuple[Impact, Packet]:
    impact, _ = measure_impact(operation, evidence, notes)
    packet, _ = plan_packet(operation, evidence, impact)
    return impact, packet


def _differences_in_plan(
    stored: StoredChange | None, approved: Proof, evidence: Evidence, now: tuple[Impact, Packet]
) -> tuple[Difference, ...]:
    """Those in the facts, or else those in details that the database causes and no upgrade."""
    assert approved.evidence and approved.impact and approved.packet
    impact, packet = now
    if packet.digest == approved.packet.digest:
        return ()
    logged = _newly_logged(approved.evidence, evidence)
    findings = tuple(finding for finding in impact.findings if finding.id not in logged)
    comparable = impact.model_copy(update={"findings": findings})
    found = differences_in_facts(approved.impact, comparable)
    if found := found or differences_in_facts(approved.packet, packet):
        return found
    if stored is None:
        return differences(approved.impact, comparable) or differences(approved.packet, packet)
    # This version plans on the approved schema too, so that only the schemas differ.
    entry = stored.entry(Evidence)
    with restored_operation(stored, entry, stored.store.rows_of(entry) or Rows()) as operation:
        impact_then, packet_then = _judge_and_plan(operation, evidence, approved.evidence_notes)
    return differences(impact_then, impact) or differences(packet_then, packet)


def _in_terms_of(approved: Evidence, now: Evidence) -> Evidence:
    """Without the differences that only other files, other tables or the reader's name make."""
    files: dict[str, list[Consumer]] = {}
    for consumer in (c for c in approved.consumers if c.origin == "query_file"):
        files.setdefault(consumer.definition, []).append(consumer)
    consumers = [
        _same_file(c, files.get(c.definition, [])) if c.origin == "query_file" else c
        for c in now.consumers
    ]
    if len({consumer.id for consumer in consumers}) < len(consumers):
        consumers = list(now.consumers)
    # What could not be read for the packet, and is no gap now, is drift only by what it shows.
    gaps = list({*now.gaps, *(gap for gap in approved.gaps if gap.code in _MAY_CLOSE)})
    if approved.is_of_this_engine:  # the query log forgets, and learns
        gaps = [gap for gap in gaps if gap.code != _NO_APPLICATION]
        gaps += [gap for gap in approved.gaps if gap.code == _NO_APPLICATION]
    if disclosed := [gap for gap in approved.gaps if gap.code == _UNREADABLE]:
        gaps = [gap for gap in gaps if gap.code != _UNREADABLE] + disclosed
    # Time passes, and harmless statements wake. `_called_again` looks at those that matter.
    gaps = [gap for gap in gaps if gap.code not in (RETIRED, EMPTIED)]
    gaps += [gap for gap in approved.gaps if gap.code in (RETIRED, EMPTIED)]
    return now.model_copy(
        update={
            "idle": approved.idle,
            "consumers": tuple(sorted(consumers, key=lambda consumer: consumer.id)),
            "gaps": in_order(gaps),
            # A table that has shrunk, or rows that were put right, make nothing worse.
            "small_tables": tuple(t for t in now.small_tables if t in approved.small_tables),
            "counted": {
                sql: has or approved.counted.get(sql, has) for sql, has in now.counted.items()
            },
        }
    )


def _with_approved_values(approved: Evidence, now: Evidence, experiment: Experiment) -> Evidence:
    """An older packet has the catalog's queries with their values, and was judged with those."""
    from rehearsal_pipeline.stages.evidence.catalog import without_recorded_values

    recorded = [consumer for consumer in approved.consumers if consumer.origin == "catalog"]
    cleaned = without_recorded_values(recorded, experiment)
    as_approved = {
        (c.id, c.definition): was.definition for c, was in zip(cleaned, recorded, strict=True)
    }
    consumers = (
        c.model_copy(update={"definition": as_approved.get((c.id, c.definition), c.definition)})
        for c in now.consumers
    )
    return now.model_copy(update={"consumers": tuple(consumers)})


def _same_file(now: Consumer, approved: list[Consumer]) -> Consumer:
    """Its id counts the files of its name, and its path starts where Rehearsal was run."""
    path = f"/{now.path}"
    fits = [c for c in approved if c.path == now.path] or [
        c for c in approved if path.endswith(f"/{c.path}") or f"/{c.path}".endswith(path)
    ]
    return next(iter(fits), now)


def _unread(approved: Evidence, now: Evidence, catalog: "Catalog | None") -> Iterator[str]:
    for gap in now.gaps:
        is_known = gap in approved.gaps
        if not approved.is_of_this_engine:  # which may have worded it otherwise
            is_known = any(known.code == gap.code for known in approved.gaps)
        if gap.code in _FAILED_READS and not is_known:
            yield in_words(gap.text)
    undescribed = {changed.table.qualified for changed in now.tables if not changed.dataset}
    for changed in approved.tables:
        if catalog and changed.dataset and changed.table.qualified in undescribed:
            stored = catalog.aspects([changed.dataset.urn], [])[changed.dataset.urn]
            if stored.exists and not stored.removed:
                yield f"The catalog holds {stored.urn}, and its search does not show it."


def _has_tables(settings: Settings) -> bool:
    dump = (settings.read if isinstance(settings, AlreadyRead) else read_sources(settings)).dump
    openings = (opening(step.sql) for step in (*dump.schema, *dump.rows))
    return any(keys[0] == "create" and "table" in keys for keys in openings)
