"""How much of the application was seen. With none of it, nothing shows that a change is safe."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.static.queries import statements_of
from rehearsal_pipeline.impact.static.unresolved import hides_the_table
from rehearsal_pipeline.model.hazards import NO_APPLICATION, SHOWING_THE_APPLICATION
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Gap
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.model.snapshot import DbtProject, StatementCounts
from rehearsal_pipeline.model.verdict import sentences
from rehearsal_pipeline.policy.rules import NO_APPLICATION_RULE
from rehearsal_pipeline.postgres.query_log import QueryLog
from rehearsal_pipeline.sql.activity import VERSION_TABLES
from rehearsal_pipeline.sql.files.server_log import Shape
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.queries.templates import may_hide_a_table
from rehearsal_pipeline.sql.statements import inner_query, is_query
from rehearsal_pipeline.sql.tokens import identifiers, opening, words
from rehearsal_pipeline.stages.evidence.gaps import missing
from rehearsal_pipeline.stages.evidence.queries.query_log import logged_shapes
from rehearsal_pipeline.stages.evidence.sources import SourceContents

_USING_DATA = frozenset(
    {"call", "do", "copy", "\\", "truncate", "explain", "declare", "prepare", "{"}
)
# A dump and a migration tool send such statements, and neither is the application.
_HOUSEKEEPING = VERSION_TABLES | {"setval"}
_DBT_STATEMENTS = ("model", "snapshot", "test", "hook")


@dataclass(frozen=True)
class QueryFile:
    query: Consumer
    words: set[str]
    statements: list[str]  # those that an application would send

    _last: ClassVar[dict[Consumer, "QueryFile"]] = {}

    @classmethod
    def all_of(cls, queries: list[Consumer]) -> list["QueryFile"]:
        """A history of migrations asks about the same queries each time."""
        known = cls._last
        files = [
            known.get(query)
            or cls(query, words(query.definition), statements_sent(query.definition))
            for query in queries
        ]
        cls._last = {file.query: file for file in files}
        return files

    def may_use(self, reach: Reach) -> bool:
        text = self.query.definition
        if reach.reaches_query(text, self.words):
            return True
        if not may_hide_a_table(text):
            return False
        return any(hides_the_table(for_server(s.text), reach) for s in statements_of(text))


def statements_sent(text: str) -> list[str]:
    """Those of a file's statements that an application would send."""
    # Most files hold one statement, and need not be read twice to learn that.
    is_single = ";" not in text.rstrip().rstrip(";") and "name:" not in text and "\\" not in text
    texts = [text] if is_single else [statement.text for statement in statements_of(text)]
    return list(filter(_is_of_application, texts))


def statements_seen(
    files: list[QueryFile],
    shapes: list[Shape],
    evidence: Evidence,
    source: SourceContents,
    reach: Reach,
) -> StatementCounts:
    counts = (
        _in_files(files, evidence, reach),
        _in_catalog(evidence, reach),
        _in_query_log(evidence, source.query_log, shapes),
        _in_dbt(evidence, source.snapshot.dbt),
    )
    return StatementCounts(
        statements=sum(count.statements for count in counts),
        on_table=sum(count.on_table for count in counts),
    )


def _in_files(files: list[QueryFile], evidence: Evidence, reach: Reach) -> StatementCounts:
    in_reach = {consumer.id for consumer in evidence.consumers}
    on_table = sum(
        reach.reaches_query(text) or hides_the_table(for_server(text), reach)
        for file in files
        if file.query.id in in_reach
        for text in file.statements
    )
    total = sum(len(file.statements) for file in files)
    return StatementCounts(statements=total, on_table=on_table)


def _in_catalog(evidence: Evidence, reach: Reach) -> StatementCounts:
    queries = [c for c in evidence.consumers if c.origin == "catalog" and c.kind == "query"]
    on_table = sum(reach.reaches_query(query.definition) for query in queries)
    return StatementCounts(statements=len(queries), on_table=on_table)


def _in_query_log(
    evidence: Evidence, query_log: QueryLog | None, shapes: list[Shape]
) -> StatementCounts:
    # The consumers may include statements that the log has forgotten since the packet was made.
    on_table = len({c.id for c in evidence.consumers if c.origin == "query_log"})
    logged = sum(map(_is_of_application, logged_shapes(query_log))) if query_log else 0
    logged = max(logged, sum(_HOUSEKEEPING.isdisjoint(shape.words) for shape in shapes))
    return StatementCounts(statements=max(on_table, logged), on_table=on_table)


def _in_dbt(evidence: Evidence, project: DbtProject | None) -> StatementCounts:
    """The models of installed packages count too, which the project's own folders lack."""
    on_table = sum(c.origin == "dbt" and c.kind in _DBT_STATEMENTS for c in evidence.consumers)
    paths = project.files if project else {}
    in_project = sum(path.endswith(".sql") and "macros/" not in path for path in paths)
    return StatementCounts(statements=max(on_table, in_project), on_table=on_table)


def application_gaps(request: Request, seen: StatementCounts) -> Iterator[Gap]:
    """An expand step leaves the table alone, and needs no application to be safe."""
    if request.completes and not seen.statements:
        text = sentences(NO_APPLICATION, SHOWING_THE_APPLICATION)
        yield missing(NO_APPLICATION_RULE, text)


def _is_of_application(sql: str) -> bool:
    keys = opening(sql, 5)
    if keys[0] == "create":
        return inner_query(sql) is not None
    if not (is_query(sql) or keys[0] in _USING_DATA) or "set_config" in keys:
        return False
    return _HOUSEKEEPING.isdisjoint(identifiers(sql))
