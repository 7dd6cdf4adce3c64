"""A policy pack: what an organization asks of a change. The defaults are the default pack."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

import rfc8785
from pydantic import Field, model_validator

from rehearsal_pipeline.model.base import Frozen, digest_of

Level = Literal["low", "medium", "high"]
LEVELS: tuple[Level, ...] = ("low", "medium", "high")
Required = Literal["source", "catalog", "queries", "query_log", "lineage", "assertions"]
Score = Annotated[int, Field(ge=1, le=100, strict=True)]
People = Annotated[int, Field(ge=1, le=20, strict=True)]


def _listed(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


class Tables(Frozen):
    allow: tuple[str, ...] = ("*",)
    deny: tuple[str, ...] = ()

    def allows(self, qualified: str) -> bool:
        return _listed(qualified, self.allow) and not _listed(qualified, self.deny)


class EvidenceRules(Frozen):
    require: tuple[Required, ...] = ()
    resolvable: bool = Field(default=True, strict=True)
    idle_days: int = Field(default=7, ge=0, strict=True)  # without a call, and a query is retired


class FindingRules(Frozen):
    small_table_rows: int = Field(default=10_000, ge=0, strict=True)  # fewer, and no stall counts
    never_accept: tuple[str, ...] = ()  # rules, and `consumers` for any consumer's effect
    review_advice: tuple[str, ...] = ()  # the rules of advice that ask for review


class Thresholds(Frozen):
    medium: Score = 25
    high: Score = 70
    review: Score | None = None
    block: Score | None = None

    @model_validator(mode="after")
    def _ascend(self) -> Self:
        if self.medium > self.high:
            raise ValueError("medium must not be above high")
        return self


class Signing(Frozen):
    low: People = 1
    medium: People = 1
    high: People = 1
    downstream_from: Literal[Level, "never"] = "high"
    lasts_hours: float = Field(default=168, gt=0, le=24 * 366, strict=True)

    @model_validator(mode="after")
    def _ascend(self) -> Self:
        # Asking for two at medium risk must not leave high risk with the default of one.
        if not self.low <= self.medium <= self.high:
            raise ValueError("a higher risk must not need fewer signers; set low, medium and high")
        return self


class PullRequestRules(Frozen):
    repositories: tuple[str, ...] = ()
    merge_fixes: bool = Field(default=False, strict=True)
    merge_up_to: Level = "medium"  # the packet's risk

    def allows(self, repository: str) -> bool:
        return _listed(repository, self.repositories)


class Policy(Frozen):
    format: Literal[1] = 1
    name: str = Field(default="default", min_length=1, max_length=200)
    version: str = Field(default="1", min_length=1, max_length=200, coerce_numbers_to_str=True)
    tables: Tables = Tables()
    evidence: EvidenceRules = EvidenceRules()
    findings: FindingRules = FindingRules()
    risk: Thresholds = Thresholds()
    signers: Signing = Signing()
    pull_requests: PullRequestRules = PullRequestRules()

    @property
    def digest(self) -> str:
        """Of every value in force, so that neither layout nor an omitted default matters."""
        # Stored packets name the digests of packs that had no such tables or keys.
        later = {"pull_requests": PullRequestRules(), "findings": FindingRules()}
        unused: dict[str, Any] = {
            name: True for name, default in later.items() if getattr(self, name) == default
        }
        if self.evidence.idle_days == EvidenceRules().idle_days:
            unused["evidence"] = {"idle_days"}
        return digest_of(rfc8785.dumps(self.model_dump(mode="json", exclude=unused)))
