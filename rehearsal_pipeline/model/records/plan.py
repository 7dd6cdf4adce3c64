"""What an operation compiles to."""

from typing import Literal

from rehearsal_pipeline.model.base import Frozen


class Objection(Frozen):
    rule: str
    verdict: Literal["review_required", "blocked"]
    text: str


class Plan(Frozen):
    # `view` leaves the table alone, `column` adds one to it, and `contract` alters it.
    kind: Literal["view", "column", "contract", "none"]
    migration: str
    validation: str
    rollback: str
    dbt_files: dict[str, str] = {}
    limits: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()  # the order in which a team deploys
    no_return: str | None = None  # the step after which a rollback cannot restore data
    unrestored: tuple[str, ...] = ()  # definitions that need that data
    objections: tuple[Objection, ...] = ()
