"""What the source cannot show. Gaps are part of the evidence; remarks depend on this machine."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.message import first_few, message
from rehearsal_pipeline.model.records.evidence import Consumer, Gap
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.postgres.source import SourceFacts
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.stand_ins.supply import StandIns
from rehearsal_pipeline.stages.evidence.gaps import blind_spot, missing
from rehearsal_pipeline.stages.evidence.queries import log_gaps
from rehearsal_pipeline.stages.evidence.sources import SourceContents

_MAX_NAMED_CHILDREN = 10


def of_source(source: SourceContents, sandbox: Sandbox, *, has_catalog: bool) -> Iterator[Gap]:
    yield blind_spot("dynamic_sql", message("gap_dynamic_sql"))
    if not has_catalog:
        yield blind_spot("no_catalog", message("gap_no_catalog"))
    if source.external:
        has_dbt = source.snapshot.dbt is not None
        text = message("gap_not_postgres", platform=source.external.platform, has_dbt=has_dbt)
        yield missing("not_postgres", text)
    elif source.origin == "catalog":
        yield blind_spot("no_source", message("gap_no_source"))
    if source.query_log:
        yield blind_spot("logged_blocks", message("gap_logged_blocks"))
    else:
        yield blind_spot("no_query_log", message("gap_no_query_log"))
    if any(omission.sql.endswith("EVENT TRIGGER") for omission in sandbox.omissions):
        yield blind_spot("event_triggers", message("gap_event_triggers"))
    if source.source_major != sandbox.major:
        text = message("gap_other_version", source=source.source_major, sandbox=sandbox.major)
        yield blind_spot("other_version", text)
    yield from _of_stand_ins(source.stand_ins)


def _of_stand_ins(used: StandIns) -> Iterator[Gap]:
    if used.platform or used.extensions:
        text = message(
            "gap_stand_ins",
            platform=used.platform,
            schemas=tuple(used.schemas),
            extensions=tuple(used.extensions),
            follows_dump=used.follows_dump,
        )
        yield blind_spot("stand_ins", text)
    if used.is_assumed:
        yield missing("platform_assumed", message("gap_platform_assumed"))
    if used.changed:
        text = message("gap_changes_stand_in", names=first_few(used.changed))
        yield missing("changes_stand_in", text)
    if used.called:
        text = message("gap_calls_stand_in", functions=first_few(used.called))
        yield missing("calls_stand_in", text)
    if used.dropped_trigger_functions:
        text = message("gap_unseen_trigger", functions=first_few(used.dropped_trigger_functions))
        yield missing("unseen_trigger", text)


def of_live_source(source: SourceContents, reach: Reach, queries: list[Consumer]) -> Iterator[Gap]:
    if source.live:
        yield from log_gaps.of_log(source.live.facts, reach, queries)
        yield from _of_unreadable_tables(source.live.facts, reach)


def _of_unreadable_tables(facts: SourceFacts, reach: Reach) -> Iterator[Gap]:
    target = reach.target
    if not facts.unreadable:
        return
    yield blind_spot("unreadable_tables", message("gap_unreadable_tables", role=facts.user))
    # A table that depends on the column follows a rename. Any other change it may refuse.
    if target.only_renames:
        return
    unreadable = {".".join(table) for table in facts.unreadable}
    changed = {relation.qualified for relation in reach.changed_tables}
    dependents = {
        (dependent, column)
        for dependent, table, column in facts.dependents
        if dependent in unreadable and table in changed and target.old in (column, "")
    }
    if dependents:
        table, column = min(dependents)
        text = message("gap_unreadable_dependent", table=table, column=column, role=facts.user)
        yield missing("unreadable_dependent", text)


def remarks(request: Request, experiment: Experiment) -> Iterator[str]:
    target = experiment.target
    if target.only_renames and request.becomes and target.new != request.becomes:
        yield f"PostgreSQL keeps 63 bytes of a name, so the new name is {target.new}."
    if children := [relation.qualified for relation in target.family[1:]]:
        names = ", ".join(children[:_MAX_NAMED_CHILDREN])
        if len(children) > _MAX_NAMED_CHILDREN:
            names += f" and {len(children) - _MAX_NAMED_CHILDREN:,} more"
        yield f"The change also reaches {names}."
