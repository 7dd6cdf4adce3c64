"""What the engineer asks for: one model for each operation."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import SerializeAsAny, field_validator

from rehearsal_pipeline.model.base import Frozen, Record, short
from rehearsal_pipeline.model.hazards import Acceptance
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.sending import Batches, Script

CHANGE_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")
MODELS: dict[str, type["Request"]] = {}  # by operation

Strategy = Literal["view", "dual_write"]


class ExpandChange(Frozen):
    """The verified change that a contract completes."""

    change: str
    packet: str
    request: SerializeAsAny["Request"]
    view_name: str
    new_name: str
    validation: str

    @field_validator("request", mode="before")
    @classmethod
    def _by_operation(cls, value: object) -> object:
        return Request.model_for(value).model_validate(value) if isinstance(value, dict) else value


class Request(Record):
    """The fields that all operations share. Stored, a request has its own model's fields only."""

    stage: ClassVar[str] = "request"
    to_is_name: ClassVar[bool] = True  # and so is read as SQL reads a name

    operation: str
    schema_name: str | None = None
    table: str
    column: str
    completes: ExpandChange | None = None
    detected: str | None = None  # the dataset whose schema showed it, if it has already happened
    accepts: tuple[Acceptance, ...] = ()  # from a migration's comments, and from the settings

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for operation in get_args(cls.__annotations__.get("operation")):
            MODELS[operation] = cls

    @classmethod
    def model_for(cls, content: Mapping[str, Any]) -> type[Self]:
        model = MODELS[content["operation"]]
        assert issubclass(model, cls)
        return model

    @property
    def relation(self) -> str:
        return f"{self.schema_name}.{self.table}" if self.schema_name else self.table

    @property
    def becomes(self) -> str:
        """The new name, type or key, for the operations that have one."""
        return getattr(self, "to", "")

    @property
    def title(self) -> str:
        subject = f"{self.relation}.{self.column}"
        if self.completes:
            return f"Contract: {self.completes.request.title}"
        if self.detected:
            outcome = f"become {self.becomes}" if self.becomes else "been dropped"
            return f"Detected: {subject} seems to have {outcome}"
        if self.operation.endswith("_column"):
            verb = self.operation.removesuffix("_column")
        else:
            verb = f"{self.operation} of"
        title = f"{verb.replace('_', ' ').capitalize()} {subject}"
        if self.becomes:
            title += f" {'with' if verb == 'replace' else 'to'} {self.becomes}"
        return title

    @property
    def change_id(self) -> str:
        """A name that is safe as a folder and as a partition key."""
        prefix = "contract " if self.completes else ""
        return f"{id_stem(f'{prefix}{self.table} {self.column}')}-{short(self.digest, 8)}"


def id_stem(names: str) -> str:
    """The readable start of a change's id."""
    return "-".join(re.findall(r"[a-z0-9][a-z0-9_]*", names.lower()))[:60] or "change"


class RenameRequest(Request):
    operation: Literal["rename_column"]
    to: str
    strategy: Strategy = "view"


class DropRequest(Request):
    operation: Literal["drop_column"]
    was: str | None = None  # the column's type, for a detected change


class ChangeTypeRequest(Request):
    to_is_name: ClassVar[bool] = False

    operation: Literal["change_type"]
    to: str
    using: str | None = None
    reverse: str | None = None
    strategy: Literal[Strategy, "swap"] = "view"  # a swap is never stored, but its safe form is
    new_column: str | None = None
    was: str | None = None  # the column's type, for a detected change


class KeyMapping(Frozen):
    """The table that pairs the old key with the new. Its columns default to their names."""

    table: str
    old: str | None = None
    new: str | None = None


class ReplaceRequest(Request):
    operation: Literal["replace_column"]
    to: str
    mapping: KeyMapping
    invariants: dict[str, str]  # a SELECT under each name

    @field_validator("mapping", mode="before")
    @classmethod
    def _table_alone(cls, value: object) -> object:
        return {"table": value} if isinstance(value, str) else value


class MigrationRequest(Request):
    """A team's own migration, to be judged and signed as it is written."""

    operation: Literal["migration"]
    table: str = ""
    column: str = ""
    name: str  # of its file, without the folder
    up: str
    down: str | None = None
    doubt: Message | None = None  # about which part of its file a deployment runs
    tool: str | None = None  # the title of the migration tool that sends it
    batches: Batches = ()
    down_batches: Batches = ()
    gives_up: tuple[Message, ...] = ()  # if it is the safe form of what the team wrote

    @property
    def up_script(self) -> Script:
        return Script(self.up, self.batches)

    @property
    def down_script(self) -> Script | None:
        return None if self.down is None else Script(self.down, self.down_batches)

    @property
    def title(self) -> str:
        return self.name if "migration" in self.name.lower() else f"Migration {self.name}"

    @property
    def change_id(self) -> str:
        stem = re.sub(r"(?i)(\.up)?\.sql$", "", self.name)
        return f"{id_stem(f'migration {stem}')}-{short(self.digest, 8)}"


class ContractRequest(Request):
    """It names the change that it completes by `change`, or else by table and column."""

    to_is_name: ClassVar[bool] = False

    operation: Literal["contract"]
    change: str | None = None
    table: str = ""
    column: str = ""
    to: str = ""
    reverse: str | None = None
