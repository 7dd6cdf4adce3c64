"""Risk from 0 to 100: a sum of factors in six areas, each citing its evidence."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from rehearsal_pipeline.model.hazards import Hazard, Rule
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.policy import Level, Thresholds
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Label
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE, Effect, Impact, needs_review
from rehearsal_pipeline.model.records.packet import Area, Factor, Risk
from rehearsal_pipeline.model.records.plan import Plan

_MONEY = re.compile(
    r"(?<![a-z])(amount|balance|billing|cents|cost|fee|financ[a-z]*|invoice|money|payment|price|"
    r"refund|revenue|salary|tax|total)s?(?![a-z])"
)
_STALLS: tuple[Rule, ...] = ("stalls_reads", "stalls_writes")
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
    def labels(self) -> list[Label]:
        """The catalog's tags, terms and domains on the column or on its whole table."""
        dataset = self.evidence.dataset
        if dataset is None:
            return []
        column = self.evidence.column.lower()
        labels = (*dataset.tags, *dataset.terms, *dataset.domains)
        return [label for label in labels if not label.column or label.column.lower() == column]

    @property
    def table(self) -> str:
        return self.evidence.table.qualified

    @property
    def column(self) -> str:
        return f"{self.table}.{self.evidence.column}"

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
        return names | {label.urn: label.name for label in self.labels}


def _for_each(name: Message, cites: Sequence[str], *, points: int, most: int) -> _Candidate:
    return _Candidate(name, min(most, points * len(cites)), cites)


def _integrity(change: _Change) -> Iterator[_Candidate]:
    evidence, column = change.evidence, change.column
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
    constraints = change.dropped_ids("constraint", "index")
    yield _Candidate(message("risk_dropped_constraints", column=column), 8, constraints)
    yield _for_each(message("risk_silent_changes"), change.ids("changes"), points=6, most=18)
    joining = [f.id for f in change.impact.having(AFFECTED) if needs_review(f.uses)]
    yield _Candidate(message("risk_join_or_aggregate", column=column), 6, joining)


def _privacy(change: _Change) -> Iterator[_Candidate]:
    policies = change.dropped_ids("policy")
    yield _Candidate(message("risk_dropped_policies", column=change.column), 15, policies)
    personal = [label.urn for label in change.labels if label.marks_personal_data]
    yield _Candidate(message("risk_personal_data", column=change.column), 12, personal)
    table = change.evidence.table
    restricted = message("risk_restricted_access", table=change.table)
    if table.row_security:
        because = message("risk_because_row_security")
        yield _Candidate(restricted, 3, ["evidence.table.row_security"], because)
    elif any(grant.column for grant in table.grants):
        because = message("risk_because_column_grants")
        yield _Candidate(restricted, 3, ["evidence.table.grants"], because)


def _operations(change: _Change) -> Iterator[_Candidate]:
    kind = change.plan.kind
    if kind == "contract" and change.impact.rewrites:
        because = message("risk_because_rewrite")
        name = message("risk_table_rewritten", table=change.table)
        yield _Candidate(name, 10, ["impact.rewrites"], because)
    if cites := change.cite_hazards(*_STALLS):
        tables = [hazard.table for hazard in change.hazards if hazard.rule in _STALLS]
        yield _Candidate(message("risk_read_under_lock"), 10, cites, change.names_of(tables))
    if kind in ("column", "contract"):
        because = message("risk_because_plan", kind=kind)
        name = message("risk_table_altered", table=change.table)
        yield _Candidate(name, 6, ["packet.plan.kind"], because)
    yield _for_each(message("risk_broken_consumers"), change.ids("breaks"), points=3, most=12)
    publications = [c.id for c in change.consumers(*NOT_SAFE) if c.kind == "publication"]
    yield _Candidate(message("risk_replication", table=change.table), 6, publications)
    yield _for_each(message("risk_unknown_consumers"), change.ids("unknown"), points=2, most=6)


def _trust(change: _Change) -> Iterator[_Candidate]:
    at_risk = change.consumers(*NOT_SAFE)
    reports = [c.id for c in at_risk if c.kind in ("chart", "dashboard", "model")]
    yield _for_each(message("risk_reports"), reports, points=4, most=12)
    if dataset := change.evidence.dataset:
        failing = [a.urn for a in dataset.assertions if a.last_result == "FAILURE"]
        yield _Candidate(message("risk_failing_assertions", table=change.table), 6, failing)


def _money(change: _Change) -> Iterator[_Candidate]:
    column = change.evidence.table.column(change.evidence.column)
    cites = [label.urn for label in change.labels if _MONEY.search(label.name.lower())]
    labels = change.names_of(list(dict.fromkeys(cites))) if cites else None
    by_name = bool(_MONEY.search(f"{column.name} {column.type}".lower()))
    if by_name:
        cites.append(f"column:{change.column}")
    if not cites:
        return
    definition = f"{column.name} {column.type}" if by_name else None
    because = message("risk_because_money", definition=definition, labels=labels)
    yield _Candidate(message("risk_money", column=change.column), 6, cites, because)
    affected = change.impact.having(AFFECTED)
    summing = [f.id for f in affected if any(use.how == "aggregated" for use in f.uses)]
    yield _Candidate(message("risk_money_aggregated", column=change.column), 4, summing)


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
    for candidate in candidates(change):
        if not candidate.cites:
            continue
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
