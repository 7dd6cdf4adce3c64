"""The plan that an owner signs, and the signature."""

from typing import ClassVar, Literal

from rehearsal_pipeline.model.base import Frozen, Record

Verdict = Literal["verified", "review_required", "blocked", "failed"]

ARTIFACTS = (
    "migration.sql",
    "validate.sql",
    "rollback.sql",
    "consumers.patch",
    "dbt.patch",
    "impact.json",
    "decision.md",
)


class Factor(Frozen):
    name: str
    points: int
    because: str


class Risk(Frozen):
    score: int
    level: Literal["low", "medium", "high"]
    factors: tuple[Factor, ...] = ()


class Objection(Frozen):
    rule: str
    verdict: Literal["review_required", "blocked"]
    text: str


class Decision(Frozen):
    risk: Risk
    objections: tuple[Objection, ...] = ()


class Packet(Record):
    stage: ClassVar[str] = "packet"

    decision: Decision
    plain_statement: str
    limits: tuple[str, ...] = ()  # of the migration, where they apply to this table
    steps: tuple[str, ...] = ()  # the order in which to deploy
    artifacts: dict[str, str]


class Signature(Record):
    stage: ClassVar[str] = "signature"

    owner: str
    principal: str
    key_fingerprint: str
    armored: str


class Approval(Record):
    stage: ClassVar[str] = "approval"

    signatures: tuple[Signature, ...]


class Rejection(Record):
    stage: ClassVar[str] = "rejection"

    reason: str
    recorded_by: str  # a login name, not authenticated: a rejection can only stop a change
