"""What the stages ask of an expand step, and of the contract step that completes it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.experiment import BeforeAndAfter
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.model.records.results import Check
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.rows.row_maker import NewRow
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session


@dataclass(frozen=True)
class ExpectedValue:
    """A value in the new shape, and the SQL over the table's row that it has to equal."""

    name: str
    relation: str
    value: str
    expected: str


class ExpandStep(ABC):
    """A migration that only adds: the new shape appears beside the old."""

    @abstractmethod
    def plan(self, sandbox: Sandbox) -> Plan:
        """Its scripts, and what the owner has to know about them."""

    @abstractmethod
    def insert(self, row: NewRow) -> tuple[str, str]:
        """Two INSERTs of this row: one as before, and one in the new shape."""

    @abstractmethod
    def readings(self) -> list[ExpectedValue]:
        """What the new shape has to show, once a row was written."""

    @abstractmethod
    def widened(self, session: Session, roles: list[str]) -> Iterator[Message]:
        """Each way in which one of these roles may do more than before."""

    def resets(self, session: Session) -> list[tuple[str, str]]:
        """For each default that it adds: SET ... = DEFAULT as before, and in the new shape."""
        return []

    def patching(self, script: str) -> PatchMethod | None:
        """How consumers are moved to the new shape, which `script` adds. None if they cannot be."""
        return None

    def tried(self, plan: Plan) -> Plan:
        """With what running its script shows now, so that the owner learns it before signing."""
        return plan

    def checks(self, databases: BeforeAndAfter, script: str) -> list[Check]:
        """Checks of its own, in addition to those of every expand step."""
        return []


class ContractStep(ABC):
    """How a contract makes the change, and how it is undone."""

    target: Target  # as the consumers experience it
    no_return: Message  # what the rollback cannot restore
    no_return_comment: str  # the same at the head of both scripts, where its bytes are signed
    # SQL over a row, before the contract and after it, for the values that survive.
    survives: tuple[str, str] | None = None
    limits: tuple[Message, ...] = ()
    analysis: type[CallAnalysis] = CallAnalysis  # which judges the consumers under it

    @abstractmethod
    def forward(self, rebuild: Rebuild) -> None:
        """Run the statements of `migration.sql`."""

    @abstractmethod
    def backward(self, rebuild: Rebuild) -> None:
        """Run the statements of `rollback.sql`."""

    @abstractmethod
    def faults(self) -> dict[str, str]:
        """For `validate.sql`: the text of each error, and the SQL condition that raises it."""

    def patching(self) -> PatchMethod | None:
        """How the functions that name the column are patched. None if they cannot be."""
        return None
