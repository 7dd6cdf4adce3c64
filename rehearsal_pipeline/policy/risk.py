"""Risk from 0 to 100: a sum of factors in six areas, each citing its evidence."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from rehearsal_pipeline.model.hazards import STALLS, Hazard, Rule
from rehearsal_pipeline.model.message import Message, first_few, message
from rehearsal_pipeline.model.policy import Level, Thresholds
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE, Effect, Impact, needs_review
from rehearsal_pipeline.model.records.packet import Area, Factor, Risk
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.policy.subjects import Subject, subjects_of

_MONEY = re.compile(
    r"(?<![a-z])(amount|balance|billing|cents|cost|fee|financ[a-z]*|invoice|money|payment|price|"
    r"refund|revenue|salary|tax|total)s?(?![a-z])"
)
_GAP_POINTS = 10
_MAX_NAMED = 3  # of what a factor cites


@dataclass(frozen=True)
class _Candidate:
    """A factor before its area's limit is applied. It counts only if it cites something."""

    name: Message
    points: int
    cites: Sequence[str]
    because: Message | None = None  # without one, the cited consumers or labels are named


@dataclass
class _Change:
    """The records that the risk is read from."""

    evidence: Evidence
    impact: Impact
    plan: Plan
    hazards: Sequence[Hazard]

    def cite_hazards(self, *rules: Rule) -> list[str]:
        return [f"findings.{hazard.rule}" for hazard in self.hazards if hazard.rule in rules]

    def consumers(self, *effects: Effect) -> list[Consumer]:
        return [self._by_id[finding.id] for finding in self.impact.having(effects)]

    def ids(self, *effects: Effect) -> list[str]:
        return [finding.id for finding in self.impact.having(effects)]

    def dropped_ids(self, *kinds: str) -> list[str]:
        dropped = {item.id for item in self.impact.vanishes}
        return [c.id for c in self.consumers(*AFFECTED) if c.id in dropped and c.kind in kinds]

    @cached_property
    def subjects(self) -> list[Subject]:
        return subjects_of(self.evidence, self.impact)

    @property
    def altered(self) -> str | Message:
        """What the change alters, for a factor that does not know which part is the cause."""
        names = [subject.name for subject in self.subjects]
        names = names or [entry.name for entry in self.evidence.changed_objects]
        return names[0] if len(names) == 1 else first_few(names)

    def by_hazards(self, name: Message, points: int, *rules: Rule) -> _Candidate:
        tables = [hazard.table or hazard.rule for hazard in self.hazards if hazard.rule in rules]
        return _Candidate(name, points, self.cite_hazards(*rules), self.names_of(tables))

    def names_of(self, cites: Sequence[str]) -> Message:
        """The first few, by the names that people know them by."""
        names = tuple(self._names.get(cite, cite) for cite in cites[:_MAX_NAMED])
        return message("risk_cites", names=names, more=len(cites) - len(names))

    @cached_property
    def _by_id(self) -> dict[str, Consumer]:
        return {consumer.id: consumer for consumer in self.evidence.consumers}

    @cached_property
    def _names(self) -> dict[str, str]:
        names = {c.id: c.name for c in self.evidence.consumers if c.origin == "catalog" and c.name}
        return names | {label.urn: label.name for s in self.subjects for label in s.labels}


def _for_each(name: Message, cites: Sequence[str], *, points: int, most: int) -> _Candidate:
    return _Candidate(name, min(most, points * len(cites)), cites)


def _integrity(change: _Change) -> Iterator[_Candidate]:
    if change.evidence.is_of_migration:
        yield change.by_hazards(message("risk_destroys_data"), 15, "destroys_data")
        yield change.by_hazards(message("risk_faulty_down"), 6, "down_fails", "down_differs")
    else:
        yield from _column_values(change)
    constraints = change.dropped_ids("constraint", "index")
    yield _Candidate(message("risk_dropped_constraints", column=change.altered), 8, constraints)
    yield _for_each(message("risk_silent_changes"), change.ids("changes"), points=6, most=18)
    joining = [f.id for f in change.impact.having(AFFECTED) if needs_review(f.uses)]
    yield _Candidate(message("risk_join_or_aggregate", column=change.altered), 6, joining)


def _column_values(change: _Change) -> Iterator[_Candidate]:
    evidence, column = change.evidence, change.altered
    unrestorable = message("risk_unrestorable", column=column)
    keeps_values = evidence.values in ("harmless", "clean") or evidence.new_name != evidence.column
    if change.plan.kind == "contract" and not keeps_values:
        because = message("risk_because_contract_removes")
        yield _Candidate(unrestorable, 15, ["packet.plan.no_return"], because)
    because = message("risk_because_statement_drops")
    yield _Candidate(unrestorable, 15, change.cite_hazards("destroys_data"), because)
    if evidence.values in ("lossy", "failing"):
        because = message("risk_because_values", values=evidence.values)
        yield _Candidate(message("risk_inexact", column=column), 12, [f"column:{column}"], because)


def _privacy(change: _Change) -> Iterator[_Candidate]:
    yield change.by_hazards(message("risk_widens_access"), 15, "widens_access")
    policies = change.dropped_ids("policy")
    yield _Candidate(message("risk_dropped_policies", column=change.altered), 15, policies)
    for subject in change.subjects:
        personal = [label.urn for label in subject.labels if label.marks_personal_data]
        yield _Candidate(message("risk_personal_data", column=subject.name), 12, personal)
    for subject in change.subjects:
        table = subject.changed.table
        restricted = message("risk_restricted_access", table=subject.table)
        if table.row_security:
            because = message("risk_because_row_security")
            yield _Candidate(restricted, 3, ["evidence.table.row_security"], because)
        elif any(grant.column for grant in table.grants):
            because = message("risk_because_column_grants")
            yield _Candidate(restricted, 3, ["evidence.table.grants"], because)


def _operations(change: _Change) -> Iterator[_Candidate]:
    kind, names = change.plan.kind, [changed.table.qualified for changed in change.evidence.tables]
    tables = names[0] if len(names) == 1 else first_few(names)
    if kind == "contract" and change.impact.rewrites:
        because = message("risk_because_rewrite")
        name = message("risk_table_rewritten", table=tables)
        yield _Candidate(name, 10, ["impact.rewrites"], because)
    yield change.by_hazards(message("risk_read_under_lock"), 10, *STALLS)
    yield change.by_hazards(message("risk_depends_on_rows"), 6, "depends_on_rows")
    if kind in ("column", "contract"):
        because = message("risk_because_plan", kind=kind)
        name = message("risk_table_altered", table=tables)
        yield _Candidate(name, 6, ["packet.plan.kind"], because)
    elif kind == "migration":
        altered = [subject.name for subject in change.subjects]
        yield _Candidate(message("risk_alters_existing"), 6, altered)
    yield _for_each(message("risk_broken_consumers"), change.ids("breaks"), points=3, most=12)
    publications = [c.id for c in change.consumers(*NOT_SAFE) if c.kind == "publication"]
    yield _Candidate(message("risk_replication", table=tables), 6, publications)
    yield _for_each(message("risk_unknown_consumers"), change.ids("unknown"), points=2, most=6)


def _trust(change: _Change) -> Iterator[_Candidate]:
    at_risk = change.consumers(*NOT_SAFE)
    reports = [c.id for c in at_risk if c.kind in ("chart", "dashboard", "model")]
    yield _for_each(message("risk_reports"), reports, points=4, most=12)
    for subject in change.subjects:
        if dataset := subject.changed.dataset:
            failing = [a.urn for a in dataset.assertions if a.last_result == "FAILURE"]
            yield _Candidate(message("risk_failing_assertions", table=subject.table), 6, failing)


def _money(change: _Change) -> Iterator[_Candidate]:
    for subject in change.subjects:
        cites = [label.urn for label in subject.labels if _MONEY.search(label.name.lower())]
        labels = change.names_of(list(dict.fromkeys(cites))) if cites else None
        definition = f"{subject.column.name} {subject.column.type}" if subject.column else ""
        by_name = definition if _MONEY.search(definition.lower()) else None
        if by_name:
            cites.append(f"column:{subject.name}")
        if not cites:
            continue
        because = message("risk_because_money", definition=by_name, labels=labels)
        yield _Candidate(message("risk_money", column=subject.name), 6, cites, because)
        affected = change.impact.having(AFFECTED)
        summing = [f.id for f in affected if any(use.how == "aggregated" for use in f.uses)]
        yield _Candidate(message("risk_money_aggregated", column=subject.name), 4, summing)


def _organization(change: _Change) -> Iterator[_Candidate]:
    at_risk = change.consumers(*NOT_SAFE)
    table_owners = {owner.id for owner in change.evidence.owners}
    others = sorted({owner for consumer in at_risk for owner in consumer.owners} - table_owners)
    yield _for_each(message("risk_other_owners"), others, points=3, most=6)
    unowned = [c.id for c in at_risk if c.is_catalog_asset and not c.owners]
    yield _Candidate(message("risk_unowned_assets"), 4, unowned)


# The most that each area adds. Together they are 100.
_AREAS: dict[Area, tuple[int, Callable[[_Change], Iterator[_Candidate]]]] = {
    "data integrity": (25, _integrity),
    "privacy": (15, _privacy),
    "operations": (25, _operations),
    "trust in decisions": (15, _trust),
    "money": (10, _money),
    "organization": (10, _organization),
}


def assess_risk(
    evidence: Evidence,
    impact: Impact,
    plan: Plan,
    lacking: Sequence[str],
    hazards: Sequence[Hazard] = (),
) -> Risk:
    """`lacking` cites the evidence that is missing, which is never read as low risk."""
    change = _Change(evidence, impact, plan, hazards)
    factors = [factor for area in _AREAS for factor in _factors_in(area, change)]
    thresholds = evidence.policy.risk
    score = sum(factor.points for factor in factors)
    if lacking:
        points = min(max(_GAP_POINTS, thresholds.medium - score), 100 - score)
        factors.append(_incomplete_evidence(points, lacking))
        score += points
    return Risk(score=score, level=_level(score, thresholds), factors=tuple(factors))


def _factors_in(area: Area, change: _Change) -> Iterator[Factor]:
    points_left, candidates = _AREAS[area]
    counted = set()  # a factor counts once, however many tables and columns have it
    for candidate in candidates(change):
        if not candidate.cites or candidate.name.code in counted:
            continue
        counted.add(candidate.name.code)
        points = min(candidate.points, points_left)
        points_left -= points
        cites = tuple(dict.fromkeys(candidate.cites))
        because = candidate.because or change.names_of(cites)
        yield Factor(area=area, name=candidate.name, points=points, because=because, cites=cites)


def _incomplete_evidence(points: int, lacking: Sequence[str]) -> Factor:
    cites = tuple(dict.fromkeys(lacking))
    codes = tuple(dict.fromkeys(cite.rpartition(".")[2] for cite in cites))
    return Factor(
        area="trust in decisions",
        name=message("risk_incomplete_evidence"),
        points=points,
        because=message("risk_because_lacking", codes=codes),
        cites=cites,
    )


def _level(score: int, thresholds: Thresholds) -> Level:
    if score >= thresholds.high:
        return "high"
    return "medium" if score >= thresholds.medium else "low"
