"""The facts that a packet rests on.

Only what the change can reach is here, so an edit elsewhere in the database or the catalog
leaves the digest alone.
"""

from collections.abc import Iterable
from typing import ClassVar, Literal

from rehearsal_pipeline.model.base import ENGINE_VERSION, Frozen, Record
from rehearsal_pipeline.model.hazards import Acceptance
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.policy import Policy

Origin = Literal["database", "query_file", "query_log", "catalog", "dbt"]
ConsumerKind = Literal[
    "query",
    "view",
    "materialized_view",
    "function",
    "trigger",
    "policy",
    "rule",
    "index",
    "constraint",
    "generated_column",
    "default",
    "partition",
    "column",
    "publication",
    "dataset",
    "job",
    "chart",
    "dashboard",
    "model",
    "seed",
    "snapshot",
    "test",
    "exposure",
    "hook",
]


class Column(Frozen):
    name: str
    type: str
    not_null: bool = False
    default: str | None = None
    identity: Literal["always", "by_default"] | None = None
    generated: bool = False


class Grant(Frozen):
    role: str | None = None  # None is PUBLIC
    privilege: str
    column: str | None = None
    grantable: bool = False


class Table(Frozen):
    schema_name: str
    name: str
    owner: str | None = None  # None when the source does not say
    columns: tuple[Column, ...]
    row_security: bool = False
    grants: tuple[Grant, ...] = ()
    default_grantees: tuple[str, ...] = ()  # roles that default privileges give new views to

    @property
    def qualified(self) -> str:
        return f"{self.schema_name}.{self.name}"

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)


class Role(Frozen):
    name: str
    superuser: bool = False
    bypass_rls: bool = False
    inherit: bool = True
    member_of: tuple[str, ...] = ()


class Owner(Frozen):
    id: str
    origin: Origin
    principals: tuple[str, ...]  # the names under which this owner may sign
    aliases: dict[str, str] = {}  # those that are an address, each with its user's name

    def person(self, principal: str) -> str:
        return self.aliases.get(principal, principal)


class Label(Frozen):
    """A tag or glossary term, on the table or on one of its columns."""

    urn: str
    name: str
    column: str | None = None

    @property
    def marks_personal_data(self) -> bool:
        text = f"{self.urn} {self.name}".lower()
        return any(word in text for word in ("pii", "personal", "gdpr", "sensitive"))


class Assertion(Frozen):
    urn: str
    description: str = ""
    column: str | None = None
    last_result: str | None = None


class Document(Frozen):
    id: str
    kind: str  # such as Runbook or Decision
    title: str


class Dataset(Frozen):
    """The table as the catalog describes it."""

    urn: str
    columns: tuple[Column, ...] = ()
    tags: tuple[Label, ...] = ()
    terms: tuple[Label, ...] = ()
    assertions: tuple[Assertion, ...] = ()
    siblings: tuple[str, ...] = ()
    domains: tuple[Label, ...] = ()
    documents: tuple[Document, ...] = ()


class Consumer(Frozen):
    id: str
    kind: ConsumerKind
    origin: Origin
    name: str = ""
    definition: str = ""
    path: str | None = None  # of a query file or a dbt node, as `consumers.patch` names it
    is_patchable: bool = True  # not source code, or a file in UTF-16, which git takes for binary
    part_of: str | None = None  # for one of a file's named queries: its key in `shared_files`
    is_built: bool = False  # a program puts it together from pieces
    is_captured: bool = False  # so its parameters may have been literals, as in a log
    reads_by_position: bool = False  # its client takes the result's columns by their order
    roles: tuple[str, ...] = ()  # that a server's log shows it to run as
    dialect: str | None = None  # set when the SQL is not PostgreSQL's
    owners: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()  # the tables that dbt reads to build it, at any depth
    # The rest is lineage, for what the catalog knows.
    fed_by: tuple[str, ...] = ()
    by_column: tuple[str, ...] = ()  # those of `fed_by` from which a link carries the column
    built_by: tuple[str, ...] = ()
    partly_built: bool = False  # it also reads the table in a way that no query explains
    precision: Literal["column", "table"] | None = None
    hops: int | None = None

    @property
    def is_catalog_asset(self) -> bool:
        return self.origin == "catalog" and self.kind != "query"


class ExternalDataset(Frozen):
    """A dataset that is not in PostgreSQL. The sandbox holds a stand-in."""

    urn: str
    platform: str
    database: str | None = None
    is_dbt_model: bool = False


class DbtFacts(Frozen):
    adapter: str
    model_path: str
    test_path: str
    code: dict[str, str] = {}  # a digest of each node and macro that the consumers' builds run


class Gap(Frozen):
    """What the evidence does not show. A blind spot is disclosed; the others set the verdict."""

    severity: Literal["blind_spot", "missing", "inconsistent"]
    code: str
    text: Message


def in_order(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    """Each once, in an order that depends on nothing else."""
    return tuple(sorted(set(gaps), key=lambda gap: (gap.code, gap.text.canonical())))


# What a conversion does to the values that the column holds.
Values = Literal["harmless", "clean", "lossy", "failing", "unchecked"]


# Whether a logged statement has been without a call for long enough to count as retired.
Idle = Literal["retired", "too_soon"]


class ChangedTable(Frozen):
    """A table that the change touches, as the database and the catalog describe it."""

    table: Table
    owners: tuple[Owner, ...] = ()
    dataset: Dataset | None = None
    external: ExternalDataset | None = None


class ChangedObject(Frozen):
    """One entry of what a migration changes in the catalog, as PostgreSQL prints it."""

    kind: Literal["object"]
    type: str  # of the object: table, view, function, type, schema and so on
    name: str  # qualified, as before the migration unless the object is new
    part: str = ""  # such as `column total` or `index orders_pkey`. Empty for the object itself
    change: Literal["added", "dropped", "renamed", "altered"]
    before: str | None = None
    after: str | None = None
    column: str | None = None  # its name before the migration, if the part is an existing column
    line: int | None = None  # of the statement that names it

    @property
    def id(self) -> str:
        return f"{self.type} {self.name} {self.part}".strip()


class ChangedColumn(Frozen):
    kind: Literal["column"]
    table: str  # qualified
    name: str
    new_name: str  # the same, if the column keeps its name or has no successor
    view_name: str  # one that no schema uses, or the view of the change that a contract completes
    values: Values | None = None


class Evidence(Record):
    stage: ClassVar[str] = "evidence"

    engine: int  # the ENGINE_VERSION that collected it
    schema_origin: Origin
    postgres_major: int  # of the sandbox
    source_major: int  # that the migration is written for
    tables: tuple[ChangedTable, ...]
    objects: tuple[ChangedColumn | ChangedObject, ...]  # a request's column, or a migration's delta
    # The next three are for migrations. Sizes and counts are kept only as far as they decide.
    object_owners: tuple[Owner, ...] = ()  # who signs one that touches no existing table
    small_tables: tuple[str, ...] = ()  # those that are read whole, and under the policy's size
    counted: dict[str, bool] = {}  # for each count that ran on the source: whether it found rows
    application_role: str | None = None  # that runs the queries, if the settings say
    already_applied: bool = False  # the change was detected, and the sandbox has it undone
    roles: tuple[Role, ...] = ()
    downstream_owners: tuple[Owner, ...] = ()
    policy: Policy = Policy()
    dbt: DbtFacts | None = None
    idle: dict[str, Idle] = {}  # in a contract, the logged statements that are no longer called
    unread_sql: dict[str, Acceptance] = {}  # by the id of a function whose EXECUTE is not judged
    consumers: tuple[Consumer, ...] = ()
    shared_files: dict[str, str] = {}  # the text of each file of named queries, by its digest
    gaps: tuple[Gap, ...] = ()

    @property
    def is_of_migration(self) -> bool:
        return not any(isinstance(changed, ChangedColumn) for changed in self.objects)

    @property
    def changed_objects(self) -> list[ChangedObject]:
        return [changed for changed in self.objects if isinstance(changed, ChangedObject)]

    @property
    def owners(self) -> tuple[Owner, ...]:
        """Of all the tables, each once."""
        owners = (owner for changed in self.tables for owner in changed.owners)
        return tuple({owner.id: owner for owner in (*owners, *self.object_owners)}.values())

    @property
    def datasets(self) -> tuple[Dataset, ...]:
        return tuple(changed.dataset for changed in self.tables if changed.dataset)

    # A request changes one column of one table. The properties below are not for migrations.

    @property
    def changed_table(self) -> ChangedTable:
        [only] = self.tables
        return only

    @property
    def changed_column(self) -> ChangedColumn:
        [only] = self.objects
        assert isinstance(only, ChangedColumn)
        return only

    @property
    def table(self) -> Table:
        return self.changed_table.table

    @property
    def dataset(self) -> Dataset | None:
        return self.changed_table.dataset

    @property
    def external(self) -> ExternalDataset | None:
        return self.changed_table.external

    @property
    def column(self) -> str:
        return self.changed_column.name

    @property
    def new_name(self) -> str:
        return self.changed_column.new_name

    @property
    def view_name(self) -> str:
        return self.changed_column.view_name

    @property
    def values(self) -> Values | None:
        return self.changed_column.values

    @property
    def view(self) -> str:
        return f"{self.table.schema_name}.{self.view_name}"

    @property
    def is_of_this_engine(self) -> bool:
        return self.engine == ENGINE_VERSION

    @property
    def has_security_invoker(self) -> bool:
        return min(self.source_major, self.postgres_major) >= 15
