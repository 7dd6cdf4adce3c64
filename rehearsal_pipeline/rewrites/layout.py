"""Arrange statements and slow steps into steps, keeping together all that can stay together."""

from dataclasses import dataclass, field

from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.progress import Facts
from rehearsal_pipeline.rewrites.safeguards import Safeguards
from rehearsal_pipeline.sql.tokens import identifiers, opening, words

_UNMAKING = frozenset({"drop", "rename", "type", "schema", "attach", "detach", "execute"})
_KEYWORDS = frozenset(
    """alter table validate constraint create index concurrently if not exists on using btree
    where is null and or public""".split()  # noqa: SIM905
)


@dataclass
class Layout:
    """Of one transaction of the script as written."""

    steps: list[Step] = field(default_factory=list)
    is_early: bool = False  # it goes ahead of a transaction that is still open
    open: list[Statement] = field(default_factory=list)  # the next transaction, so far
    waiting: list[Step] = field(default_factory=list)  # until that one has committed
    unfinished: set[str] = field(default_factory=set)  # the names of what those will finish
    # If it ends in drops of keys or indexes: how many statements precede them, and the state there.
    before_drops: tuple[int, Facts, Safeguards] | None = None

    def add(self, statement: Statement) -> None:
        self.open.append(statement)

    def add_step(self, step: Step) -> None:
        self.commit()
        self.steps.append(step)

    def put_off(self, steps: list[Step], names: frozenset[str]) -> None:
        self.waiting += steps
        self.unfinished |= names

    def commit(self) -> None:
        if self.open:
            self.steps.append(Step("transaction", tuple(self.open)))
        self.steps += self.waiting
        self.open, self.waiting, self.unfinished = [], [], set()
        self.before_drops = None

    def has_to_wait(self, statement: Statement) -> bool:
        """Whether it needs something that was put off, or takes away what that needs."""
        named = words(statement.sql)
        if named & self.unfinished:
            return True
        waiting = {
            name
            for step in self.waiting
            for each in step.statements
            for name in identifiers(each.sql)
        }
        # A validated check spares these their scan.
        requires = " set not null " in " ".join(["", *opening(statement.sql, 200), ""])
        may_use_a_check = (requires or "primary" in named) and "validate" in waiting
        return bool((may_use_a_check or named & _UNMAKING) and named & (waiting - _KEYWORDS))
