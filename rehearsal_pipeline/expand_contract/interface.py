"""What the stages ask of a migration, and of the contract that ends it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.experiment import BeforeAndAfter
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.model.records.results import Check
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.rows.row_maker import NewRow
from rehearsal_pipeline.sandbox.session import Session


@dataclass(frozen=True)
class Reading:
    """A value in the new shape, and the SQL over the table's row that it has to equal."""

    name: str
    relation: str
    value: str
    expected: str


class ExpandStep(ABC):
    """One that only adds."""

    @abstractmethod
    def plan(self) -> Plan: ...

    @abstractmethod
    def insert(self, row: NewRow) -> tuple[str, str]:
        """The row written as before, and written in the new shape."""

    @abstractmethod
    def readings(self) -> list[Reading]: ...

    @abstractmethod
    def widened(self, session: Session, roles: list[str]) -> Iterator[str]:
        """How any role may do more than before."""

    def resets(self, session: Session) -> list[tuple[str, str]]:
        """For each default that it adds: SET ... = DEFAULT as before, and in the new shape."""
        return []

    def patching(self, script: str) -> PatchMethod | None:
        return None

    def objections_on_trial(self, script: str) -> list[Objection]:
        """What the signer should learn before the rehearsal would."""
        return []

    def checks(self, databases: BeforeAndAfter, script: str) -> list[Check]:
        """Beyond those that every migration passes."""
        return []


class ContractStep(ABC):
    """How a contract makes the change, and how it is undone."""

    target: Target  # as the consumers experience it
    no_return: str
    # SQL over a row, before the contract and after it, for the values that survive.
    survives: tuple[str, str] | None = None

    @abstractmethod
    def forward(self, rebuild: Rebuild) -> None: ...

    @abstractmethod
    def backward(self, rebuild: Rebuild) -> None: ...

    @abstractmethod
    def faults(self) -> dict[str, str]:
        """For `validate.sql`: each message with its condition."""

    def patching(self) -> PatchMethod | None:
        """For the functions that name the column."""
        return None
