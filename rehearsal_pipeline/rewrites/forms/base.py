"""What a form is told about a statement that stalls, and what it gives in its place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.made import Made, Table, table_named
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.ddl import Action, RowWrite, one_action
from rehearsal_pipeline.sql.names import derived_name

Piece = (
    Statement | Step
)  # a statement joins the open transaction, and is itself rewritten if need be


@dataclass(frozen=True)
class Stalling:
    statement: Statement
    session: Session  # on the database as it is just before the statement
    made: Made  # when it was tried
    rewrites_table: bool
    # Whether `before` may run ahead of the statements that precede it in its transaction.
    can_go_early: bool
    given_up_names: frozenset[str]  # which those statements free, and so are not free before them
    backfills: Sequence[RowWrite] = ()  # of its transaction, so far
    follows_drops: bool = False  # those statements are there, and only drop things

    @property
    def sql(self) -> str:
        return self.statement.sql

    @property
    def action(self) -> Action | None:
        return one_action(self.sql)

    def table(self, spelled: str) -> Table:
        return table_named(self.session, spelled)

    def ours(self, sql: str) -> Statement:
        return Statement(sql, self.statement.line)

    def name_meanwhile(self, name: str) -> str:
        """For an index that is built while an older one still has its name."""
        is_taken = self.can_go_early and name in self.given_up_names
        return derived_name(name, "new") if is_taken else name


@dataclass(frozen=True)
class Replacement:
    before: Sequence[Piece] = ()
    instead: Sequence[Piece] = ()
    after: Sequence[Step] = ()  # these may wait until the rest of the transaction has committed
    names: frozenset[str] = field(default_factory=frozenset)  # what `after` finishes


Form = Callable[[Stalling], Replacement | None]  # None if it is not of its kind
