"""Match a migration's `accept` comments, and the standing ones, with what was found."""

from collections.abc import Iterator, Sequence

from rehearsal_pipeline.model.hazards import Acceptance, Hazard
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.policy import Policy
from rehearsal_pipeline.model.records.impact import NOT_SAFE, Advice, Finding
from rehearsal_pipeline.sandbox.schema import Schema

DYNAMIC_SQL = "dynamic_sql"


def accepted_dynamic_sql(
    function: str, acceptances: Sequence[Acceptance], policy: Policy
) -> Acceptance | None:
    """What accepts the SQL that this function executes. Accepting the whole function does too."""
    if {DYNAMIC_SQL, "consumers"}.intersection(policy.findings.never_accept):
        return None
    fitting = (
        a
        for a in acceptances
        if (a.table and a.covers(DYNAMIC_SQL, function)) or a.covers(f"function:{function}", None)
    )
    return next(fitting, None)


class Accepting:
    def __init__(self, acceptances: Sequence[Acceptance], policy: Policy, schema: Schema) -> None:
        self._acceptances = acceptances
        self._forbidden = {"refused", *policy.findings.never_accept}
        self._relations = {relation.qualified: relation for relation in schema.relations.values()}
        self._schema = schema
        self._matched: dict[Acceptance, bool] = {}  # each with whether it was allowed

    def hazard(self, hazard: Hazard) -> Hazard:
        """One for a table covers its partitions too."""
        tables = [hazard.table]
        if table := self._relations.get(hazard.table or ""):
            tables += [
                self._schema.relations[o].qualified for o in self._schema.ancestors(table.oid)
            ]
        fitting = [a for a in self._acceptances if any(a.covers(hazard.rule, t) for t in tables)]
        return hazard.model_copy(update={"accepted": self._first(fitting, hazard.rule)})

    def finding(self, finding: Finding) -> Finding:
        if finding.effect not in NOT_SAFE:
            return finding
        fitting = [
            a for a in self._acceptances if a.covers(finding.id, None) or a == finding.accepted
        ]
        return finding.model_copy(update={"accepted": self._first(fitting, "consumers")})

    def _first(self, fitting: list[Acceptance], kind: str) -> Acceptance | None:
        is_allowed = kind not in self._forbidden
        self._matched |= dict.fromkeys(fitting, is_allowed)
        return fitting[0] if fitting and is_allowed else None

    def advice(self) -> Iterator[Advice]:
        """On the comments that have had no effect. A standing one need not fit every migration."""
        for acceptance in self._acceptances:
            is_allowed = self._matched.get(acceptance)
            if acceptance.rule == DYNAMIC_SQL and self._forbidden & {DYNAMIC_SQL, "consumers"}:
                is_allowed = False
            if is_allowed is False or (is_allowed is None and acceptance.line):
                reason = message(
                    "advice_unused_accept", rule=acceptance.rule, is_forbidden=is_allowed is False
                )
                yield Advice(rule="unused_accept", reason=reason, line=acceptance.line)
