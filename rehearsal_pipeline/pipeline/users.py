"""Who uses a table or a column: whatever would notice if it were dropped in the sandbox."""

from typing import Any

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.pipeline.history.unsaved import before_the_next
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.summary import consumers_of, seen_in_words
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.code.expressions import name_parts
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.sqlstates import INVALID_SCHEMA_NAME, UNDEFINED_COLUMN, UNDEFINED_TABLE
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.workspace.settings import Settings

_SHOWN = ("id", "kind", "label", "location", "origin", "owners", "calls", "uses", "reason")
_NOT_FOUND = (UNDEFINED_TABLE, UNDEFINED_COLUMN, INVALID_SCHEMA_NAME)
_KINDS = ("TABLE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE")


def users_of(table: str, column: str | None, settings: Settings) -> dict[str, Any]:
    name = _as_in_sql(table, 2)
    # The column of a view, of a partition or of a partition key cannot be dropped alone.
    of_column = [f"ALTER TABLE {name} DROP COLUMN {_as_in_sql(column, 1)}"] if column else []
    no_rows = settings.model_copy(update={"sample_rows": 0, "count_values_in": ()})
    settings, refusals = before_the_next(no_rows), []
    for sql in (*of_column, *(f"DROP {kind} {name}" for kind in _KINDS)):
        request = MigrationRequest(operation="migration", name="users.sql", up=f"{sql} CASCADE")
        with collect_evidence(request, settings) as found:
            impact, notes = measure_impact(found.operation, found.evidence, found.notes)
        if not impact.refusal:
            proof = Proof(
                request,
                evidence=found.evidence,
                impact=impact,
                evidence_notes=found.notes,
                impact_notes=notes,
            )
            return {"of": "column" if sql in of_column else "table"} | _users_in(proof)
        refusals.append(in_words(impact.refusal))
        if str(impact.refusal.params.get("condition")).endswith(_NOT_FOUND):
            what = f"table {table}" + (f" with a column {column}" if column else "")
            raise InvalidInput(
                f"Found no {what} ({refusals[-1]}). A name with capitals needs double quotes."
            )
    raise InvalidInput(f"The users of {table} cannot be found by dropping it ({refusals[0]}).")


def _users_in(proof: Proof) -> dict[str, Any]:
    assert proof.evidence
    users = {
        consumer["id"]: {field: consumer[field] for field in _SHOWN}
        | {"if_dropped": consumer["effect"]}
        for consumer in consumers_of(proof)
        if consumer["effect"] in NOT_SAFE
    }
    for each in proof.evidence.changed_objects:
        kind, _, name = each.part.partition(" ")
        if kind == "constraint" and (each.before or "").startswith("FOREIGN KEY"):
            id = f"constraint:{each.name}.{name}"
            known = {"id": id, "kind": kind, "label": name, "reason": each.before}
            users.setdefault(id, dict.fromkeys(_SHOWN) | known | {"if_dropped": "changes"})
    names = ConsumerNames(proof)
    return {
        "users": list(users.values()),
        "owners": [owner.id for owner in proof.evidence.owners],
        "seen": seen_in_words(proof),
        "not_seen": [names.in_words(gap.text) for gap in proof.evidence.gaps],
    }


def _as_in_sql(name: str, most: int) -> str:
    return quote(*name_parts(name if '"' in name else name.lower(), most))
