"""The plan that an owner signs, and the signature."""

from typing import ClassVar, Literal

from rehearsal_pipeline.model.base import Frozen, Record
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.policy import Level
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.model.records.results import Check

# The packet lists these by their digests, so a signature covers their bytes.
SIGNED = ("migration.sql", "validate.sql", "rollback.sql", "consumers.patch", "dbt.patch")
# These put the signed facts into words, and are written anew whenever they are asked for.
DOCUMENTS = ("impact.json", "decision.md")
ARTIFACTS = (*SIGNED, *DOCUMENTS)

Area = Literal[
    "data integrity", "privacy", "operations", "trust in decisions", "money", "organization"
]


class Factor(Frozen):
    area: Area
    name: Message
    points: int
    because: Message
    cites: tuple[str, ...]  # the ids of consumers and labels, or fields of the evidence


class Risk(Frozen):
    score: int
    level: Level
    factors: tuple[Factor, ...] = ()


class Signers(Frozen):
    """Who must sign."""

    owners: int = 1  # how many different people, among the table's owners
    downstream: tuple[tuple[str, ...], ...] = ()  # one owner from each of these


class PolicyStamp(Frozen):
    name: str
    version: str
    digest: str


class Decision(Frozen):
    policy: PolicyStamp
    risk: Risk
    signers: Signers = Signers()
    objections: tuple[Objection, ...] = ()


class Packet(Record):
    stage: ClassVar[str] = "packet"

    decision: Decision
    plan: Plan
    artifacts: dict[str, str]  # the digest of each
    checks: tuple[Check, ...] = ()  # of the artifacts, so that nobody signs a faulty one


class Signature(Record):
    stage: ClassVar[str] = "signature"

    owner: str
    principal: str
    key_fingerprint: str
    armored: str
    renewal: int = 0  # rises each time that this packet's signatures expire or are voided
    resolution: str | None = None  # why the packet may go on although it asks for review


REASON_MARK = "because="  # after a pasted signature, and followed by its resolution in Base64


def signed_text(digest: str, renewal: int = 0, resolution: str | None = None) -> str:
    """A signature holds no time, so one that renews an approval has to say that it does."""
    renews = f" renewal {renewal}" if renewal else ""
    return digest + renews + (f" resolved: {resolution}" if resolution else "")


class Approval(Record):
    stage: ClassVar[str] = "approval"

    signatures: tuple[Signature, ...]


class Rejection(Record):
    stage: ClassVar[str] = "rejection"

    reason: str
    recorded_by: str  # a login name, not authenticated: a rejection can only stop a change
