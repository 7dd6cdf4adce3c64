"""The ways in which the query log may lack a statement on the changed table."""

from collections.abc import Iterable, Iterator

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.static.queries import statements_of
from rehearsal_pipeline.model.records.evidence import Consumer, Gap
from rehearsal_pipeline.postgres.query_log import SWITCHES, QueryLog
from rehearsal_pipeline.postgres.source import Facts
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.redaction.logged import names_in_unread, outline_of, schemas_named
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.sql.tokens import opening
from rehearsal_pipeline.stages.evidence.query_log import logged_shapes, unread_statements

HIDDEN, INCOMPLETE, UNREAD = "query_log_hidden", "query_log_incomplete", "logged_unread"
_RECENT_RESET_HOURS = 7 * 24
_FIRST_TO_MERGE_BY_NAME = 18
_WITHOUT_LOG = "Or give a dump as the source, and the statements with --queries."


def of_log(facts: Facts, reach: Reach, queries: Iterable[Consumer]) -> Iterator[Gap]:
    """No text holds a count or a time, since a gap that differs is drift."""
    if log := facts.query_log:
        kinds = {
            HIDDEN: _hidden(log),
            INCOMPLETE: [*_never_logged(log, reach), *_lost(log)],
            UNREAD: [*_unread(log, reach, queries), *_merged(facts.major, log, reach)],
        }
        for code, texts in kinds.items():
            yield from (Gap(severity="missing", code=code, text=text) for text in texts)
    if any(relation.qualified in facts.subscribed for relation in reach.target.family):
        text = (
            f"{reach.target.table.qualified} is filled by a subscription, so its writers were not "
            "seen, and replication matches its columns by name. Check the change on the publisher."
        )
        yield Gap(severity="missing", code="subscribed_table", text=text)


def _hidden(log: QueryLog) -> Iterator[str]:
    if grant := log.lacks_grant:
        yield f"Other roles' statements in pg_stat_statements are hidden. It needs: {grant}."


def _never_logged(log: QueryLog, reach: Reach) -> Iterator[str]:
    if log.is_standby:
        yield (
            "The source is a standby, whose query log has none of the primary's statements. "
            f"Give the primary as the source. {_WITHOUT_LOG}"
        )
    for found in log.untracked:
        if found.role and (reach.read_names | reach.written_names).isdisjoint(found.may_use):
            continue
        default, stopping = SWITCHES[found.setting]
        whose = f"the role {quote(found.role)}" if found.role else "this database"
        what = "COPY, CALL, cursors and DO" if "utility" in found.setting else "statements"
        yield (
            f"{found.setting} is {stopping[0]} for {whose}, so its {what} are not logged. "
            f"Set it to {default}, and let the applications run. {_WITHOUT_LOG}"
        )


def _lost(log: QueryLog) -> Iterator[str]:
    again = "run pg_stat_statements_reset(), and let the applications run."
    if log.evicted:
        yield (
            "The query log has filled up, and then it drops its rarest statements. "
            f"Raise pg_stat_statements.max, {again} {_WITHOUT_LOG}"
        )
    if log.lost_texts:
        yield f"The server has discarded the text of some logged statements. To renew them, {again}"


def _unread(log: QueryLog, reach: Reach, queries: Iterable[Consumer]) -> Iterator[str]:
    def may_reach(text: str) -> bool:
        names = names_in_unread(text)
        return reach.is_named_in(names) or {"execute", reach.target.old} <= names

    unread = list(filter(may_reach, unread_statements(log)))
    files = (query for query in queries if unread and query.origin == "query_file")
    given = {outline_of(s.text) for query in files for s in statements_of(query.definition)}
    kinds = {
        "a DO block" if opening(text)[0] == "do" else "a statement that does not parse"
        for text in unread
        if outline_of(without_secrets(text)) not in given
    }
    for kind in sorted(kinds):
        yield (
            f"The query log has {kind}, which may use {reach.target.table.qualified} and was not "
            "read, because its values cannot be taken out. Find it in pg_stat_statements and give "
            "it with --queries, or, if it no longer runs, reset its entry."
        )


def _merged(major: int, log: QueryLog, reach: Reach) -> Iterator[str]:
    table = reach.target.table
    if major < _FIRST_TO_MERGE_BY_NAME:
        return
    shapes = (shape for shape in logged_shapes(log) if table.name.lower() in shape.lower())
    if any(schemas_named(shape, table.name) - {table.schema} for shape in shapes):
        yield (
            f"The query log has statements on another schema's {table.name}, and this version of "
            f"PostgreSQL counts like statements on {table.qualified} under their text. "
            "Give a dump as the source, and the statements with --queries."
        )


def remarks(facts: Facts) -> Iterator[str]:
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
