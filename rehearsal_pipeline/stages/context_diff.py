"""Stage `context_diff`: collect the evidence again, recompile, and show what differs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rehearsal_pipeline.model.base import Record
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.results import Difference
from rehearsal_pipeline.model.snapshot import Rows, Snapshot
from rehearsal_pipeline.stages.evidence import collect_evidence
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet import compile_packet
from rehearsal_pipeline.stages.settings import Settings
from rehearsal_pipeline.stages.sources import open_catalog

if TYPE_CHECKING:
    from rehearsal_pipeline.catalog.interface import Catalog

# The fields that tell the items of a list apart, so that a difference names its item.
_IDENTITY = ("id", "urn", "role", "privilege", "column", "code", "rule")
_FAILED_READS = ("catalog_unreadable", "query_log_hidden")


@dataclass
class Drift:
    differences: tuple[Difference, ...]
    snapshot: Snapshot | None = None
    rows: Rows | None = None
    unread: tuple[str, ...] = ()  # what could be read for the packet, and cannot now


def find_drift(approved: Proof, settings: Settings, catalog: "Catalog | None" = None) -> Drift:
    request = approved.request
    assert approved.evidence and approved.impact and approved.packet
    catalog = catalog or open_catalog(settings)
    try:
        with collect_evidence(request, settings, approved.evidence, catalog=catalog) as now:
            found = differences(approved.evidence, now.evidence)
            if not found:
                impact, _ = measure_impact(now.operation, now.evidence, now.notes)
                packet, _ = compile_packet(request, now.evidence, impact)
                found = differences(approved.impact, impact) or differences(approved.packet, packet)
            gaps = (gap for gap in now.evidence.gaps if gap not in approved.evidence.gaps)
            unread = tuple(gap.text for gap in gaps if gap.code in _FAILED_READS)
            return Drift(found, now.bench.sandbox.snapshot, now.bench.rows, unread)
    except InvalidRequest as error:
        was = f"{approved.evidence.table.qualified}.{approved.evidence.column} could be changed"
        lacking = sorted(catalog.unreadable) if catalog and not settings.source else []
        return Drift(
            (Difference(field="request", approved=was, now=str(error)),),
            unread=tuple(f"Cannot read {what}." for what in lacking),
        )


def differences(approved: Record, now: Record) -> tuple[Difference, ...]:
    if approved.digest == now.digest:
        return ()
    found = tuple(_compare(approved.stage, approved.content(), now.content()))
    return found or (Difference(field=approved.stage, approved=approved.digest, now=now.digest),)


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
