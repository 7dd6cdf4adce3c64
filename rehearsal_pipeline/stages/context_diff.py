"""Stage `context_diff`: collect the evidence again, recompile, and show what differs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.base import Record
from rehearsal_pipeline.model.errors import IncompleteDump, InvalidRequest
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.results import ENGINE_FIELD, Difference
from rehearsal_pipeline.model.snapshot import Rows, Snapshot
from rehearsal_pipeline.sql.tokens import opening
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.evidence.log_gaps import HIDDEN, INCOMPLETE, UNREAD
from rehearsal_pipeline.stages.evidence.sources import AlreadyRead, open_catalog, read_sources
from rehearsal_pipeline.stages.facts import facts_of
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet.compile import compile_packet
from rehearsal_pipeline.stages.restore import restored_operation
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange

if TYPE_CHECKING:
    from rehearsal_pipeline.catalog.client.interface import Catalog

# The fields that tell the items of a list apart, so that a difference names its item.
_IDENTITY = ("id", "urn", "role", "privilege", "column", "code", "rule")
_UNREADABLE, _NO_APPLICATION = "unreadable_tables", "no_application"
_MAY_CLOSE = ("catalog_unreadable", INCOMPLETE, UNREAD)
_FAILED_READS = ("catalog_unreadable", HIDDEN, INCOMPLETE, "no_query_log", _UNREADABLE)


@dataclass
class Drift:
    differences: tuple[Difference, ...]
    snapshot: Snapshot | None = None
    rows: Rows | None = None
    unread: tuple[str, ...] = ()  # what could be read for the packet, and cannot now


def find_drift(
    approved: Proof,
    settings: Settings,
    catalog: "Catalog | None" = None,
    stored: StoredChange | None = None,
) -> Drift:
    """`history` has the schema that the packet was planned on, which an older packet needs."""
    request = approved.request
    assert approved.evidence and approved.impact and approved.packet
    catalog = catalog or open_catalog(settings)
    try:
        with collect_evidence(request, settings, approved.evidence, catalog=catalog) as now:
            evidence = _in_terms_of(approved.evidence, now.evidence)
            is_older = not approved.evidence.is_of_this_engine
            if is_older and catalog:
                evidence = _with_approved_values(approved.evidence, evidence, now.experiment)
            compare = differences_in_facts if is_older else differences
            found = compare(approved.evidence, evidence)
            if not found:
                impact, _ = measure_impact(now.operation, evidence, now.notes)
                packet, _ = compile_packet(request, evidence, impact)
                found = compare(approved.impact, impact) or compare(approved.packet, packet)
                if is_older and not found:
                    found = _differences_in_scripts(approved, impact, stored)
            if is_older and found:
                was, is_now = str(approved.evidence.engine), str(evidence.engine)
                found += (Difference(field=ENGINE_FIELD, approved=was, now=is_now),)
            unread = tuple(_unread(approved.evidence, evidence, catalog))
            return Drift(found, now.experiment.sandbox.snapshot, now.experiment.rows, unread)
    except IncompleteDump as error:
        return Drift((), unread=(str(error),))
    except InvalidRequest as error:
        was = f"{approved.evidence.table.qualified}.{approved.evidence.column} could be changed"
        lacking = sorted(catalog.unreadable) if catalog and not settings.source else []
        unread = tuple(f"Cannot read {what}." for what in lacking)
        if settings.source and not _has_tables(settings):
            unread = ("The source holds no table at all, as after a dump that failed.",)
        return Drift((Difference(field="request", approved=was, now=str(error)),), unread=unread)


def _differences_in_scripts(
    approved: Proof, now: Impact, stored: StoredChange | None
) -> tuple[Difference, ...]:
    """Those that the database causes: this version plans on both the old schema and the new."""
    assert approved.evidence and approved.impact
    then = approved.impact
    if stored and _scripts(then) != _scripts(now):
        entry = stored.entry(Evidence)
        with restored_operation(stored, entry, stored.store.rows_of(entry) or Rows()) as operation:
            then, _ = measure_impact(operation, approved.evidence, approved.evidence_notes)
    return tuple(_compare("impact.plan", _scripts(then), _scripts(now)))


def _scripts(impact: Impact) -> dict[str, Any]:
    return impact.plan.model_dump(include={"migration", "validation", "rollback", "dbt_files"})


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
    if approved.is_of_this_engine and all(gap.code != _NO_APPLICATION for gap in approved.gaps):
        gaps = [gap for gap in gaps if gap.code != _NO_APPLICATION]  # the query log forgets
    if disclosed := [gap for gap in approved.gaps if gap.code == _UNREADABLE]:
        gaps = [gap for gap in gaps if gap.code != _UNREADABLE] + disclosed
    return now.model_copy(
        update={
            "consumers": tuple(sorted(consumers, key=lambda consumer: consumer.id)),
            "gaps": tuple(sorted(gaps, key=lambda gap: (gap.code, gap.text))),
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
            yield gap.text
    if catalog and approved.dataset and not now.dataset:
        stored = catalog.aspects([approved.dataset.urn], [])[approved.dataset.urn]
        if stored.exists and not stored.removed:
            yield f"The catalog holds {stored.urn}, and its search does not show it."


def _has_tables(settings: Settings) -> bool:
    dump = (settings.read if isinstance(settings, AlreadyRead) else read_sources(settings)).dump
    openings = (opening(step.sql) for step in (*dump.schema, *dump.rows))
    return any(keys[0] == "create" and "table" in keys for keys in openings)


def differences(approved: Record, now: Record) -> tuple[Difference, ...]:
    if approved.digest == now.digest:
        return ()
    found = tuple(_compare(approved.stage, approved.content(), now.content()))
    return found or (Difference(field=approved.stage, approved=approved.digest, now=now.digest),)


def differences_in_facts(approved: Record, now: Record) -> tuple[Difference, ...]:
    return tuple(_compare(approved.stage, facts_of(approved), facts_of(now)))


def _compare(path: str, was: Any, now: Any) -> Iterator[Difference]:
    if was == now:
        return
    if isinstance(was or now, list) and isinstance((was or now)[0], dict):
        old, new = _by_identity(was or []), _by_identity(now or [])
        for key in dict.fromkeys([*old, *new]):
            yield from _compare(f"{path}[{key}]", old.get(key), new.get(key))
        if old == new:
            yield Difference(field=f"{path} (order)", approved=", ".join(old), now=", ".join(new))
    elif isinstance(was, dict) and isinstance(now, dict):
        for key in dict.fromkeys([*was, *now]):
            yield from _compare(f"{path}.{key}", was.get(key), now.get(key))
    else:
        yield Difference(field=path, approved=_shown(was), now=_shown(now))


def _by_identity(items: list[dict[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for item in items:
        key = " ".join(str(item[f]) for f in _IDENTITY if f in item) or str(item.get("name", ""))
        found[key if key and key not in found else f"{key}#{len(found) + 1}"] = item
    return found


def _shown(value: Any) -> str | None:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_shown(part)}" for name, part in value.items())
    return (
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )
