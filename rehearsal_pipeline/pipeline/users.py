"""Who uses a table or a column: whatever would notice if it were dropped in the sandbox."""

from typing import Any

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.pipeline.history.route import with_schema
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.summary import consumers_of, seen_in_words
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.code.expressions import name_parts
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.workspace.settings import Settings

_SHOWN = ("id", "kind", "label", "location", "origin", "owners", "calls", "uses", "reason")


def users_of(table: str, column: str | None, settings: Settings) -> dict[str, Any]:
    name = _as_in_sql(table, 2)
    sql = f"DROP TABLE {name} CASCADE"
    if column:
        sql = f"ALTER TABLE {name} DROP COLUMN {_as_in_sql(column, 1)} CASCADE"
    request = MigrationRequest(operation="migration", name="users.sql", up=sql)
    no_rows = settings.model_copy(update={"sample_rows": 0, "count_values_in": ()})
    with collect_evidence(request, with_schema(no_rows)) as found:
        impact, notes = measure_impact(found.operation, found.evidence, found.notes)
    if impact.refusal:
        what = f"table {table}" + (f" with a column {column}" if column else "")
        raise InvalidInput(
            f"Found no {what} ({in_words(impact.refusal)}). "
            "A name with capitals needs double quotes."
        )
    proof = Proof(
        request,
        evidence=found.evidence,
        impact=impact,
        evidence_notes=found.notes,
        impact_notes=notes,
    )
    names = ConsumerNames(proof)
    return {
        "users": [
            {field: consumer[field] for field in _SHOWN} | {"if_dropped": consumer["effect"]}
            for consumer in consumers_of(proof)
            if consumer["effect"] in NOT_SAFE
        ],
        "owners": [owner.id for owner in found.evidence.owners],
        "seen": seen_in_words(proof),
        "not_seen": [names.in_words(gap.text) for gap in found.evidence.gaps],
    }


def _as_in_sql(name: str, most: int) -> str:
    return quote(*name_parts(name if '"' in name else name.lower(), most))
