"""What it takes to rebuild the database in a sandbox. Attachments, outside every digest."""

from typing import ClassVar, Literal

from rehearsal_pipeline.model.base import Frozen
from rehearsal_pipeline.model.files import KIB
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.records.evidence import Consumer, Document, Role


class Step(Frozen):
    """One statement of the source, numbered so that schema and rows interleave as written."""

    position: int
    where: str
    sql: str
    copy_data: str | None = None


class Extension(Frozen):
    name: str
    schema_name: str | None = None


class Locale(Frozen):
    encoding: str = "UTF8"
    collate: str = "C"
    ctype: str = "C"
    icu: str | None = None
    time_zone: str = "UTC"
    search_path: str = '"$user", public'


class Omission(Frozen):
    """A statement that the sandbox could not take as written."""

    where: str
    sql: str
    reason: Message
    kind: Literal["skipped", "stand_in", "rows", "include"] = "skipped"


DbtAdapter = Literal["postgres", "duckdb"]


class DbtProject(Frozen):
    adapter: DbtAdapter = "postgres"
    files: dict[str, str]  # of a seed, only its header
    env: dict[str, str] = {}


class Snapshot(Frozen):
    """The schema, with no rows and no credentials."""

    postgres_major: int
    locale: Locale = Locale()
    roles: tuple[Role, ...] = ()
    extensions: tuple[Extension, ...] = ()
    steps: tuple[Step, ...] = ()
    omissions: tuple[Omission, ...] = ()
    dbt: DbtProject | None = None


class Sample(Frozen):
    """Rows read from the source. Columns that hold personal data are absent."""

    schema_name: str
    table: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str | None, ...], ...]
    is_partial: bool = False  # the table may have more


class Rows(Frozen):
    """The user's own rows. They are kept apart from the proofs."""

    steps: tuple[Step, ...] = ()
    samples: tuple[Sample, ...] = ()
    seeds: dict[str, str] = {}

    @property
    def are_short(self) -> bool:
        """As text. A short statement can still compute many rows."""
        size = sum(len(step.sql) + len(step.copy_data or "") for step in self.steps)
        return size < 256 * KIB and not self.samples

    @property
    def are_few(self) -> bool:
        is_computed = any(
            "select" in step.sql.lower().replace("select pg_catalog.setval", "")
            for step in self.steps
        )
        return self.are_short and not is_computed

    def __bool__(self) -> bool:
        return bool(self.steps or self.samples or self.seeds)


class ValueCounts(Frozen):
    """How the source's values fare under a conversion."""

    values: int  # that are not null
    failing: int
    lossy: int

    # A DO block returns nothing, so it leaves its counts in a setting.
    SETTING: ClassVar[str] = "rehearsal.counted"
    READ: ClassVar[str] = f"SELECT pg_catalog.current_setting('{SETTING}')"

    @classmethod
    def of(cls, counts: str) -> "ValueCounts":
        values, failing, lossy = map(int, counts.split())
        return cls(values=values, failing=failing, lossy=lossy)


class WarehouseCounts(Frozen):
    """A column on Snowflake, as far as the role can see it. What was not counted is None."""

    table: str
    column: str
    rows: int | None = None
    nulls: int | None = None
    failing: int | None = None
    lossy: int | None = None
    not_counted: Message | None = None  # why, if the request needs a number that is None


class StatementCounts(Frozen):
    """The applications' statements, from query files, the query log, dbt and the catalog."""

    statements: int
    on_table: int  # directly, or through a view, function or trigger


class LogReading(Frozen):
    """The query log's counters at one time."""

    at: int  # by the source's clock, in seconds since 1970
    all_calls: int  # of any application's statements
    # For each consumer its calls and their total time. After a reset or an eviction the calls
    # may come to the same number again, but the time does not.
    counters: dict[str, str] = {}


class EvidenceNotes(Frozen):
    seen: StatementCounts | None = None  # None in a proof from before they were counted
    sources: tuple[str, ...] = ()  # each says whether it was live or recorded
    remarks: tuple[str | Message, ...] = ()
    calls: dict[str, int] = {}
    callers: dict[str, tuple[str, ...]] = {}  # that the comments in a server's log name
    # The first and last line of each query that is a part of its file. Moving one is no drift.
    lines: dict[str, tuple[int, int]] = {}
    row_estimates: dict[str, int] = {}  # from the source's statistics
    counted: ValueCounts | None = None
    warehouse: WarehouseCounts | None = None
    log_reading: LogReading | None = None
    out_of_reach: tuple[Consumer, ...] = ()
    upstream: tuple[Consumer, ...] = ()  # a change cannot affect it
    decisions: tuple[Document, ...] = ()  # Rehearsal's own, earlier ones
