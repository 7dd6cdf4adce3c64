"""What two versions of Rehearsal have to agree on, and how two records differ.

One version gives the same digest for the same inputs. Another may explain a finding by other
codes, or write better SQL, so only ids, effects, SQLSTATEs, outcomes and patches are compared.
"""

import json
from collections.abc import Iterator
from typing import Any

from rehearsal_pipeline.model.base import Record
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.results import CheckResults, Difference

_EACH = "__all__"
# Without the scripts. A later version may write better ones, but the signed ones are what runs.
_OF_IMPACT: dict[str, Any] = {
    **dict.fromkeys(("script", "rewrites", "rebuilds_indexes", "vanishes"), True),
    "findings": {_EACH: {"id", "effect", "sqlstate", "passes_on", "accepted"}},
    "hazards": {_EACH: {"rule", "table", "accepted"}},
    "unjudged": {_EACH: {"line"}},
}
_OF_PACKET: dict[str, Any] = {
    "plan": {"kind": True},
    "decision": {"policy": True, "signers": True, "objections": {_EACH: {"rule", "verdict"}}},
    "checks": {_EACH: {"name", "outcome"}},
}
# The fields that tell apart the items that have no id, so that a difference names its item.
_IDENTITY = ("urn", "role", "privilege", "column", "code", "rule", "table")


def facts_of(record: Record) -> dict[str, Any]:
    if isinstance(record, Evidence):
        # Blind spots lower no verdict, and each version discloses its own.
        gaps = (gap for gap in record.gaps if gap.severity != "blind_spot")
        return content_of(record) | {
            "engine": None,
            "gaps": [{"code": gap.code, "severity": gap.severity} for gap in gaps],
        }
    if isinstance(record, Impact):
        facts = record.model_dump(mode="json", exclude_defaults=True, include=_OF_IMPACT)
        return facts | {"direct_change": record.direct_change}
    if isinstance(record, Packet):
        facts = record.model_dump(mode="json", exclude_defaults=True, include=_OF_PACKET)
        facts["plan"]["patches"] = [
            patch.model_dump(mode="json", exclude_defaults=True, exclude={"note", "mended_by"})
            for patch in record.plan.patches
            if patch.has_edit
        ]
        return facts
    assert isinstance(record, CheckResults)
    return {"checks": {check.name: check.outcome for check in record.checks}}


def content_of(record: Record) -> dict[str, Any]:
    """All that it says, without the digests, which only repeat that."""
    content = record.content()
    if isinstance(record, Evidence) and record.is_of_migration:
        return content | _by_table(record)
    if isinstance(record, Evidence):
        # With one table and one column, a difference is `evidence.owners` or `evidence.new_name`.
        [table], [column] = content.pop("tables"), content.pop("objects")
        own = {name: column.get(name) for name in ("new_name", "view_name", "values")}
        return {**content, **table, **own, "column": column["name"]}
    return {name: value for name, value in content.items() if name not in ("parents", "artifacts")}


def _by_table(evidence: Evidence) -> dict[str, list[dict[str, Any]]]:
    """So that a difference reads `evidence.tables[shop.orders].columns[total]`, for instance."""
    tables = {changed.table.qualified: changed for changed in evidence.tables}
    return {
        "tables": [{**c.table.content(), "id": name} for name, c in tables.items()],
        "owners": [
            {**owner.content(), "id": f"{name} {owner.id}"}
            for name, changed in tables.items()
            for owner in changed.owners
        ],
        "datasets": [
            {**c.dataset.content(), "id": name} for name, c in tables.items() if c.dataset
        ],
        "objects": [
            {
                "id": changed.id,
                "change": changed.change,
                "from": changed.before,
                "to": changed.after,
            }
            for changed in evidence.changed_objects
        ],
    }


def differences(approved: Record, now: Record) -> tuple[Difference, ...]:
    return tuple(_compare(approved.stage, content_of(approved), content_of(now)))


def differences_in_facts(approved: Record, now: Record) -> tuple[Difference, ...]:
    return tuple(_compare(approved.stage, facts_of(approved), facts_of(now)))


def _compare(path: str, was: Any, now: Any) -> Iterator[Difference]:
    if was == now:
        return
    if _is_list_of_items(was or now):
        old, new = _by_identity(was or []), _by_identity(now or [])
        for key in dict.fromkeys([*old, *new]):
            yield from _compare(f"{path}[{key}]", old.get(key), new.get(key))
        if old == new:
            yield Difference(field=f"{path} (order)", approved=", ".join(old), now=", ".join(new))
    elif isinstance(was, dict) and isinstance(now, dict) and not _is_message(was):
        for key in dict.fromkeys([*was, *now]):
            yield from _compare(f"{path}.{key}", was.get(key), now.get(key))
    else:
        yield Difference(field=path, approved=_shown(was), now=_shown(now))


def _is_list_of_items(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "code" in value and value.keys() <= {"code", "params"}


def _by_identity(items: list[dict[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for item in items:
        key = item.get("id") or " ".join(str(item[field]) for field in _IDENTITY if field in item)
        name = item.get("name", "")
        key = key or (name["code"] if _is_message(name) else str(name))
        found[key if key and key not in found else f"{key}#{len(found) + 1}"] = item
    return found


def _shown(value: Any) -> str | Message | None:
    if value is None or isinstance(value, str):
        return value
    if _is_message(value):
        return Message.model_validate(value)
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    if _is_message(value.get("text")):  # a gap, an objection or a check
        return _shown(value["text"])
    facts = (
        (name, part) for name, part in value.items() if part is not None and not _is_message(part)
    )
    return ", ".join(f"{name}: {_shown(part)}" for name, part in facts)
