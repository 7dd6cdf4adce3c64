"""Risk from 0 to 100: a ledger of factors in six areas, each citing its evidence."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rehearsal_pipeline.model.hazards import Hazard, Rule
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Label
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE, Effect, Impact, needs_review
from rehearsal_pipeline.model.records.packet import Area, Factor, Risk
from rehearsal_pipeline.model.records.plan import Plan

_MONEY = re.compile(
    r"(?<![a-z])(amount|balance|billing|cents|cost|fee|financ[a-z]*|invoice|money|payment|price|"
    r"refund|revenue|salary|tax|total)s?(?![a-z])"
)
_GAP_POINTS = 10

Entry = tuple[str, int, Sequence[str]]  # a factor's name, its points, and what it cites


@dataclass
class _Facts:
    evidence: Evidence
    impact: Impact
    plan: Plan
    hazards: Sequence[Hazard]

    def harming(self, *rules: Rule) -> list[str]:
        return [f"findings.{hazard.rule}" for hazard in self.hazards if hazard.rule in rules]

    def having(self, *effects: Effect) -> list[Consumer]:
        consumers = {consumer.id: consumer for consumer in self.evidence.consumers}
        return [consumers[finding.id] for finding in self.impact.having(effects)]

    def ids(self, *effects: Effect) -> list[str]:
        return [consumer.id for consumer in self.having(*effects)]

    def vanishing(self, *kinds: str) -> list[str]:
        gone = {found.id for found in self.impact.vanishes}
        return [c.id for c in self.having(*AFFECTED) if c.id in gone and c.kind in kinds]

    @property
    def labels(self) -> list[Label]:
        """On the column or on its whole table."""
        dataset, column = self.evidence.dataset, self.evidence.column.lower()
        found = (*dataset.tags, *dataset.terms, *dataset.domains) if dataset else ()
        return [label for label in found if (label.column or column).lower() == column]

    @property
    def column(self) -> str:
        return f"column:{self.evidence.table.qualified}.{self.evidence.column}"


def _each(name: str, points: int, most: int, cites: Sequence[str]) -> Entry:
    return name, min(most, points * len(cites)), cites


def _integrity(facts: _Facts) -> Iterator[Entry]:
    plan, evidence = facts.plan, facts.evidence
    keeps_values = evidence.values in ("harmless", "clean") or evidence.new_name != evidence.column
    if plan.kind == "contract" and not keeps_values:
        yield "Data that a rollback cannot restore", 15, ["packet.plan.no_return"]
    yield "Data that a rollback cannot restore", 15, facts.harming("destroys_data")
    if evidence.values in ("lossy", "failing"):
        yield "Values that do not convert exactly", 12, [facts.column]
    yield _each("Constraints that vanish", 8, 8, facts.vanishing("constraint", "index"))
    yield _each("Consumers that change silently", 6, 18, facts.ids("changes"))
    keys = [f.id for f in facts.impact.having(AFFECTED) if needs_review(f.uses)]
    yield _each("A join key or an aggregate", 6, 6, keys)


def _privacy(facts: _Facts) -> Iterator[Entry]:
    yield _each("Row-level security policies that vanish", 15, 15, facts.vanishing("policy"))
    yield _each(
        "Personal data", 12, 12, [label.urn for label in facts.labels if label.marks_personal_data]
    )
    table = facts.evidence.table
    if table.row_security or any(grant.column for grant in table.grants):
        yield (
            "Restricted access",
            3,
            ["evidence.table.row_security" if table.row_security else "evidence.table.grants"],
        )


def _operations(facts: _Facts) -> Iterator[Entry]:
    kind = facts.plan.kind
    if kind == "contract" and facts.impact.rewrites:
        yield "The table is rewritten under an exclusive lock", 10, ["impact.rewrites"]
    yield "A table is read whole under a lock", 10, facts.harming("stalls_reads", "stalls_writes")
    if kind in ("column", "contract"):
        yield "The migration alters the table", 6, ["packet.plan.kind"]
    yield _each("Consumers that break", 3, 12, facts.ids("breaks"))
    yield _each(
        "Replication", 6, 6, [c.id for c in facts.having(*NOT_SAFE) if c.kind == "publication"]
    )
    yield _each("Consumers that could not be judged", 2, 6, facts.ids("unknown"))


def _trust(facts: _Facts) -> Iterator[Entry]:
    shown = [c.id for c in facts.having(*NOT_SAFE) if c.kind in ("chart", "dashboard", "model")]
    yield _each("Charts, dashboards and models at risk", 4, 12, shown)
    assertions = facts.evidence.dataset.assertions if facts.evidence.dataset else ()
    yield _each(
        "Failing assertions", 6, 6, [a.urn for a in assertions if a.last_result == "FAILURE"]
    )


def _money(facts: _Facts) -> Iterator[Entry]:
    column = facts.evidence.table.column(facts.evidence.column)
    cites = [label.urn for label in facts.labels if _MONEY.search(label.name.lower())]
    cites += [facts.column] * bool(_MONEY.search(f"{column.name} {column.type}".lower()))
    if cites:
        yield "Its name, type or labels suggest money", 6, cites
        sums = [
            f.id
            for f in facts.impact.having(AFFECTED)
            if any(u.how == "aggregated" for u in f.uses)
        ]
        yield _each("Affected sums of it", 4, 4, sums)


def _organization(facts: _Facts) -> Iterator[Entry]:
    at_risk, own = facts.having(*NOT_SAFE), {owner.id for owner in facts.evidence.owners}
    others = sorted({owner for consumer in at_risk for owner in consumer.owners} - own)
    yield _each("Other owners who have to act", 3, 6, others)
    yield _each(
        "Assets at risk that nobody owns",
        4,
        4,
        [c.id for c in at_risk if c.is_catalog_asset and not c.owners],
    )


# The most that each area adds. Together they are 100.
_AREAS: dict[Area, tuple[int, Callable[[_Facts], Iterator[Entry]]]] = {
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
    names = {c.id: c.name for c in evidence.consumers if c.origin == "catalog" and c.name}
    facts, factors = _Facts(evidence, impact, plan, hazards), []
    names |= {label.urn: label.name for label in facts.labels}

    def enter(area: Area, name: str, points: int, cites: Sequence[str]) -> None:
        cited = tuple(dict.fromkeys(cites))
        more = f" and {len(cited) - 3} more" if len(cited) > 3 else ""
        because = ", ".join(names.get(item, item) for item in cited[:3]) + more
        factors.append(Factor(area=area, name=name, points=points, because=because, cites=cited))

    for area, (room, entries) in _AREAS.items():
        left = room
        for name, points, cites in (entry for entry in entries(facts) if entry[2]):
            enter(area, name, min(points, left), cites)
            left -= min(points, left)
    thresholds, score = evidence.policy.risk, sum(factor.points for factor in factors)
    if lacking:
        points = min(max(_GAP_POINTS, thresholds.medium - score), 100 - score)
        enter("trust in decisions", "Incomplete evidence", points, lacking)
        score += points
    level = (
        "high" if score >= thresholds.high else "medium" if score >= thresholds.medium else "low"
    )
    return Risk.model_validate({"score": score, "level": level, "factors": factors})
