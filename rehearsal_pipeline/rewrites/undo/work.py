"""A copy of the migrated database, in one open transaction, that is led back to its old schema."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from rehearsal_pipeline.execution.run import run_step
from rehearsal_pipeline.execution.steps import steps_of
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.rewrites.undo.items import Address, Item, Key
from rehearsal_pipeline.rewrites.undo.read_items import Items, read_items
from rehearsal_pipeline.rewrites.undo.read_settings import Setting, Settings, read_settings
from rehearsal_pipeline.rewrites.undo.written import Written
from rehearsal_pipeline.sandbox.schema import Attribute, Schema
from rehearsal_pipeline.sandbox.session import Failure, Session


@dataclass
class Goal:
    """The database from before the migration."""

    items: Items
    settings: Settings
    dump: list[str]
    schema: Schema

    @cached_property
    def by_address(self) -> dict[Address, Item]:
        return {item.address: item for item in self.items.values()}

    def table(self, oid: int) -> Item:
        return self.by_address[Address("pg_class", oid, 0)]

    def column(self, table: int, number: int) -> Item:
        return self.by_address[Address("pg_class", table, number)]

    def attribute(self, column: Item) -> Attribute:
        return self.schema.relations[column.parent].numbered(column.columns)[0]

    def rules_on(self, column: Item) -> Iterator[Item]:
        """Its constraints and indexes, those of partitions and child tables too."""
        for oid in self.schema.descendants(column.parent):
            own = self.schema.relations[oid].attribute(column.name)
            for item in self.items.values():
                is_rule = item.kind in ("key", "check", "foreign key", "index", "identity")
                if is_rule and own and item.parent == oid and own.number in item.columns:
                    yield item


@dataclass
class Done:
    """What the statements so far have done. Lists only, so that it can be cut back."""

    statements: list[str] = field(default_factory=list)
    loses: list[Message] = field(default_factory=list)
    made: list[Item] = field(default_factory=list)  # as the goal has them
    copied: list[int] = field(default_factory=list)  # the tables whose rows another has by now
    rounded: list[Item] = field(default_factory=list)  # the columns that may have lost precision
    # Only a trial shows that the statements work for these, and only if it has values in them.
    to_try: list[Item] = field(default_factory=list)


class Work:
    def __init__(self, session: Session, major: int, goal: Goal, written: Written) -> None:
        self.session, self.major, self.goal, self.written = session, major, goal, written
        self.done = Done()
        self.failures: list[Failure] = []
        self.heirs: dict[Key, Address] = {}  # the column that took the name of a dropped one
        self.holding_rows: dict[Key, Item] = {}  # the table that has the rows of one to be made
        self.met: Items = {}  # all that the migration left, under the old names
        self._items: Items | None = None
        self._settings: Settings | None = None
        self.restored: list[Setting] = []
        self.held: set[int] = set()  # such tables and their partitions, which have to wait
        session.begin()
        self._names = {item.address: item.label for item in self.items.values()}

    def name_of(self, item: Item) -> str:
        """As the migration left it."""
        return self._names.get(item.address, item.label)

    @property
    def items(self) -> Items:
        if self._items is None:
            self._items = read_items(self.session, self.major)
        return self._items

    @property
    def settings(self) -> Settings:
        if self._settings is None:
            self._settings = read_settings(self.session, self.major)
        return self._settings

    def current(self, address: Address) -> Item | None:
        """Under the name that it has by now. This is quicker than reading them all."""
        items = self._items or read_items(self.session, self.major, f"oid = {address.oid}")
        return next((item for item in items.values() if item.address == address), None)

    def has_made(self, item: Item) -> bool:
        return any(made.key == item.key for made in self.done.made)

    def has_values(self, column: Item) -> bool:
        """Whether the migration has kept them, under the column's name."""
        return column.key in self.met or column.key in self.heirs

    def attempt(self, sql: str) -> bool:
        """Only a statement that works goes into the script."""
        if failure := self._run(sql):
            self.failures.append(failure)
            return False
        self.done.statements.append(sql)
        self._items = self._settings = None
        return True

    def _run(self, sql: str) -> Failure | None:
        if " OWNER TO " not in sql or not sql.startswith("ALTER "):
            return self.session.attempt(sql).failure
        [step] = steps_of(Script(sql))  # it may need what only a superuser has
        self.session.execute("SAVEPOINT owner")
        if failure := run_step(self.session, step):
            self.session.execute("ROLLBACK TO owner")
        self.session.execute("RELEASE owner")
        return failure

    def all_or_nothing(self, steps: Callable[[], bool]) -> bool:
        lengths = [(each, len(each)) for each in vars(self.done).values()]
        known = self._items, self._settings
        self.session.execute("SAVEPOINT tentative")
        has_worked = steps()
        if not has_worked:
            self.session.execute("ROLLBACK TO tentative")
            self._items, self._settings = known
            for each, length in lengths:
                del each[length:]
        self.session.execute("RELEASE tentative")
        return has_worked
