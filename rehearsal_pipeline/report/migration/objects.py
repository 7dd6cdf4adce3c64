"""What a migration changes in the catalog, and its column changes one by one."""

import re
from typing import Any

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import ChangedObject, Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

_AFTER_THE_TYPE = re.compile(r" (?:DEFAULT|GENERATED|NOT NULL|STATISTICS|STORAGE|WITH \()")


def objects_of(proof: Proof) -> list[dict[str, Any]]:
    return [_shown(changed) for changed in proof.evidence.changed_objects] if proof.evidence else []


def _shown(changed: ChangedObject) -> dict[str, Any]:
    sides = {"before": changed.before, "after": changed.after}
    return changed.model_dump(exclude={"kind"}) | {
        side: without_secrets(text) for side, text in sides.items() if text
    }


def object_in_words(changed: dict[str, Any]) -> str:
    """Its name, without its definition."""
    name = f"{changed['type']} {changed['name']}"
    return f"{changed['part']} of {name}" if changed["part"] else name


def column_changes(evidence: Evidence, shown: dict[str, Any]) -> list[dict[str, Any]]:
    """The summary once for each renamed, dropped or retyped column, cut down to that line."""
    changes = []
    for changed in evidence.changed_objects:
        if described := _as_request(changed, evidence):
            own = {
                name: [item for item in shown[name] if item["line"] == changed.line]
                for name in ("consumers", "findings", "advice")
            }
            verdict = _verdict(shown["verdict"], own["consumers"])
            changes.append(
                {**shown, **own, **described, "verdict": verdict, "state": verdict}
                | {"line": changed.line, "objects": [_shown(changed)], "transactions": []}
            )
    return sorted(changes, key=lambda change: change["line"] or 0)


def _as_request(changed: ChangedObject, evidence: Evidence) -> dict[str, str] | None:
    if changed.column is None:
        return None
    column = f"{changed.name}.{changed.column}"
    if changed.change == "dropped":
        return {"operation": "drop_column", "title": f"Drop {column}"}
    if changed.change == "renamed":
        return {"operation": "rename_column", "title": f"Rename {column} to {changed.after}"}
    tables = (each.table for each in evidence.tables if each.table.qualified == changed.name)
    types = [c.type for table in tables for c in table.columns if c.name == changed.column]
    if any(not f"{changed.after} ".startswith(f"{old} ") for old in types):
        new = _AFTER_THE_TYPE.split(changed.after or "")[0]
        return {"operation": "change_type", "title": f"Change type of {column} to {new}"}
    return None


def _verdict(of_migration: str, consumers: list[dict[str, Any]]) -> str:
    """A consumer has one line, though several may harm it, so no change is verified alone."""
    if of_migration != "blocked":
        return of_migration
    harms = any(c["effect"] in AFFECTED and not c["accepted"] for c in consumers)
    return "blocked" if harms else "review_required"
