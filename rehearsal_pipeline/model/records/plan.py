"""The remedy: the scripts to deploy, the steps around them, and the consumers' patches."""

from typing import Literal

from rehearsal_pipeline.model.base import Frozen
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.records.impact import Advice, StatementLocks


class Objection(Frozen):
    rule: str
    verdict: Literal["review_required", "blocked"]
    text: Message


class FileEdit(Frozen):
    path: str
    before: str | None = None  # None for a new file
    after: str


class Patch(Frozen):
    """The proven edits of one consumer, or why there are none."""

    id: str  # of the consumer
    patched_sql: str | None = None  # against the table, once the change is made
    view_sql: str | None = None  # for the time between the migration and its contract
    note: Message | None = None  # why a form of the patch is not offered
    edits: tuple[FileEdit, ...] = ()  # of a dbt project, in place of `view_sql`
    mended_by: tuple[str, ...] = ()  # the consumers whose patches fix it

    @property
    def has_edit(self) -> bool:
        return bool(self.patched_sql or self.view_sql or self.edits)


class Plan(Frozen):
    # `view` leaves the table alone, `column` adds one to it, and `contract` alters it.
    # `migration` is a team's own script, whose `rollback` is its down script or only a comment.
    kind: Literal["view", "column", "contract", "migration", "none"]
    migration: str
    validation: str
    rollback: str
    patches: tuple[Patch, ...] = ()  # in the order of the findings
    dbt_files: dict[str, str] = {}
    limits: tuple[Message, ...] = ()
    steps: tuple[Message, ...] = ()  # the order in which a team deploys
    no_return: Message | None = None  # the step after which a rollback cannot restore data
    unrestored: tuple[str, ...] = ()  # definitions that need that data
    objections: tuple[Objection, ...] = ()
    widens: tuple[str, ...] = ()  # the consumers to which its migration gives more result columns
    advice: tuple[Advice, ...] = ()

    def patch_of(self, consumer: str) -> Patch:
        """An empty one, if the consumer has none."""
        return next((patch for patch in self.patches if patch.id == consumer), Patch(id=consumer))


class Figure(Frozen):
    """One invariant of a replacement, computed from rows."""

    name: str
    baseline: str
    direct: str
    bridged: str


class PlanNotes(Frozen):
    """What depends on the rows at hand, and so is outside the digest."""

    locks: tuple[StatementLocks, ...] = ()  # of the migration
    figures: tuple[Figure, ...] = ()
    patches_run: tuple[str, ...] = ()  # consumers whose patch gave the same rows, and gave some
