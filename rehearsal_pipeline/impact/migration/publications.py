"""Subscribers are out of sight, and match a published table and its columns by their names."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import Finding
from rehearsal_pipeline.sandbox.session import Session

_Published = dict[tuple[str, str], list[str] | None]  # by publication and table: its columns


def publication(name: str) -> Consumer:
    return Consumer(id=f"publication:{name}", kind="publication", origin="database", name=name)


def judge_publications(change: Change) -> Iterator[tuple[Consumer, Finding]]:
    """For a table that leaves one or gains a column. Other changes to columns have their passes."""
    delta, was = change.delta, _published(change.before)
    now = _published(change.after) if was else {}
    relations = {relation.qualified: relation for relation in delta.before.relations.values()}
    for name, qualified in sorted(was):
        table, consumer = relations[qualified], publication(name)
        causes = (e for e in delta.entries if e.oid == table.oid or e.part_name == table.name)
        line = next(map(change.lines.of, causes), None) or change.lines.naming(name)
        if (name, qualified) not in now:
            reason = message("no_longer_published", table=qualified)
            yield consumer, Finding(id=consumer.id, effect="unknown", reason=reason, line=line)
            continue
        if name == "supabase_realtime":  # its one subscriber passes each row on as JSON
            continue
        sent = now[name, qualified]
        added = (column.name for column in delta.added_columns(table) if not column.generated)
        if columns := tuple(column for column in added if sent is None or column in sent):
            reason = message("publishes_new_columns", table=qualified, columns=columns)
            yield consumer, Finding(id=consumer.id, effect="unknown", reason=reason, line=line)


def _published(session: Session) -> _Published:
    return {
        (row["pubname"], f"{row['schemaname']}.{row['tablename']}"): row.get("attnames")
        for row in session.records("SELECT * FROM pg_catalog.pg_publication_tables")
    }
