"""The ways in which the query log may lack a statement on the changed table."""

from collections.abc import Iterable, Iterator

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.static.queries import statements_of
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Consumer, Gap
from rehearsal_pipeline.postgres.query_log import SWITCHES, QueryLog
from rehearsal_pipeline.postgres.source import SourceFacts
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.redaction.logged import names_in_unread, outline_of, schemas_named
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.sql.tokens import opening
from rehearsal_pipeline.stages.evidence.gaps import missing
from rehearsal_pipeline.stages.evidence.queries.query_log import logged_shapes, unread_statements

HIDDEN = "query_log_hidden"
INCOMPLETE = "query_log_incomplete"
UNREAD = "logged_unread"

_RECENT_RESET_HOURS = 7 * 24
_FIRST_TO_MERGE_BY_NAME = 18


def of_log(facts: SourceFacts, reach: Reach, queries: Iterable[Consumer]) -> Iterator[Gap]:
    """No gap has a count or a time in it, since a gap that differs is drift."""
    if log := facts.query_log:
        if log.lacks_grant:
            yield missing(HIDDEN, message("gap_log_hidden", grant=log.lacks_grant))
        for text in (*_never_logged(log, reach), *_lost(log)):
            yield missing(INCOMPLETE, text)
        for text in (*_unread(log, reach, queries), *_merged(facts.major, log, reach)):
            yield missing(UNREAD, text)
    if any(relation.qualified in facts.subscribed for relation in reach.changed_tables):
        text = message("gap_subscribed_table", table=reach.target.table_in_words)
        yield missing("subscribed_table", text)


def _never_logged(log: QueryLog, reach: Reach) -> Iterator[Message]:
    if log.is_standby:
        yield message("gap_log_of_standby")
    for switch in log.untracked:
        if switch.role and (reach.read_names | reach.written_names).isdisjoint(switch.may_use):
            continue
        default, stopping = SWITCHES[switch.setting]
        yield message(
            "gap_log_switched_off",
            setting=switch.setting,
            value=stopping[0],
            default=default,
            role=quote(switch.role) if switch.role else None,
        )


def _lost(log: QueryLog) -> Iterator[Message]:
    if log.evicted:
        yield message("gap_log_full")
    if log.lost_texts:
        yield message("gap_log_lost_texts")


def _unread(log: QueryLog, reach: Reach, queries: Iterable[Consumer]) -> Iterator[Message]:
    """Statements whose values cannot be taken out, unless a query file has them too."""

    def may_reach(text: str) -> bool:
        names = names_in_unread(text)
        return reach.is_named_in(names) or {"execute", reach.target.old} <= names

    unread = list(filter(may_reach, unread_statements(log)))
    if not unread:
        return
    files = (query for query in queries if query.origin == "query_file")
    given = {outline_of(s.text) for query in files for s in statements_of(query.definition)}
    kinds = {
        "do_block" if opening(text)[0] == "do" else "unparsed"
        for text in unread
        if outline_of(without_secrets(text)) not in given
    }
    for kind in sorted(kinds):
        yield message("gap_log_unread", kind=kind, table=reach.target.table_in_words)


def _merged(major: int, log: QueryLog, reach: Reach) -> Iterator[Message]:
    """PostgreSQL 18 keeps one text for like statements on tables of one name in two schemas."""
    if major < _FIRST_TO_MERGE_BY_NAME:
        return
    for table in (
        table for table in reach.changed_tables if table is reach.target.table or not table.parents
    ):
        shapes = (shape for shape in logged_shapes(log) if table.name.lower() in shape.lower())
        if any(schemas_named(shape, table.name) - {table.schema} for shape in shapes):
            yield message("gap_log_merged", name=table.name, table=table.qualified)


def remarks(facts: SourceFacts) -> Iterator[str]:
    if not (log := facts.query_log):
        return
    hours = log.reset_hours_ago
    if hours is not None and hours < _RECENT_RESET_HOURS:
        yield (
            f"The query log's statistics were reset {hours:.0f} hours ago, "
            "so it lacks queries that run less often."
        )
    if log.has_standbys:
        yield "The source has replicas. What runs on them is not in its query log."
    if facts.major >= _FIRST_TO_MERGE_BY_NAME and log.calls:
        yield (
            "This version of PostgreSQL logs one text for like statements whose tables have the "
            "same alias, so a statement on another table may stand for one on this table."
        )
