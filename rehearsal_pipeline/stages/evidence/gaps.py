"""What the source cannot show. Gaps are part of the evidence; remarks depend on this machine."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.records.evidence import Consumer, ExternalDataset, Gap
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.postgres.source import Facts
from rehearsal_pipeline.stages.evidence import log_gaps
from rehearsal_pipeline.stages.evidence.sources import SourceContents


def _blind_spot(code: str, text: str) -> Gap:
    return Gap(severity="blind_spot", code=code, text=text)


def of_source(
    inputs: SourceContents, experiment: Experiment, queries: list[Consumer], *, has_catalog: bool
) -> Iterator[Gap]:
    yield _blind_spot(
        "dynamic_sql",
        "SQL that applications build at run time is seen only where a query file, the query log "
        "or the catalog recorded it. In functions, it is followed as far as its literals tell.",
    )
    if not has_catalog:
        yield _blind_spot(
            "no_catalog",
            "There is no catalog, so nothing outside the database was seen, and the table's owning "
            "role stands as owner.",
        )
    if inputs.elsewhere:
        yield _not_postgres(inputs.elsewhere, has_dbt=inputs.snapshot.dbt is not None)
    elif inputs.origin == "catalog":
        yield _blind_spot(
            "no_source",
            "The tables were rebuilt from the catalog, which shows no functions, triggers, "
            "defaults, policies or grants. The view is granted to nobody.",
        )
    facts = inputs.live[1] if inputs.live else None
    if not (facts and facts.query_log):
        text = "There is no query log: pg_stat_statements was not available to read."
        yield _blind_spot("no_query_log", text)
    else:
        text = "DO blocks in the query log are not read, because their text keeps its values."
        yield _blind_spot("logged_blocks", text)
    if facts:
        yield from log_gaps.of_log(facts, experiment.reach, queries)
    if facts and facts.unreadable:
        text = (
            f"{facts.user} may not read some other tables, so their triggers and policies were "
            "not seen. Grant it SELECT on them, or pg_read_all_data."
        )
        yield _blind_spot("unreadable_tables", text)
        yield from _unreadable_dependents(facts, experiment.target)
    if any(omission.sql.endswith("EVENT TRIGGER") for omission in experiment.sandbox.omissions):
        text = "The source has event triggers. They will fire on the migration, and were not run."
        yield _blind_spot("event_triggers", text)
    if inputs.source_major != experiment.sandbox.major:
        yield _blind_spot(
            "other_version",
            f"The source is PostgreSQL {inputs.source_major}, and the proof ran on "
            f"{experiment.sandbox.major}. The migration uses only what both have.",
        )


def _unreadable_dependents(facts: Facts, target: Target) -> Iterator[Gap]:
    """They follow a rename. Any other change they may refuse, or have to go through too."""
    unreadable = {".".join(table) for table in facts.unreadable}
    family = {relation.qualified for relation in target.family}
    found = {
        holder
        for holder, table, column in facts.dependents
        if holder in unreadable and table in family and column == target.old
    }
    if found and not target.only_renames:
        text = (
            f"{min(found)} depends on {target.old}, and {facts.user} may not read it. "
            "Grant it SELECT on the tables that do, or pg_read_all_data."
        )
        yield Gap(severity="missing", code="unreadable_dependent", text=text)


def _not_postgres(dataset: ExternalDataset, *, has_dbt: bool) -> Gap:
    package = (
        "the dbt package's model and tests, on dbt-postgres. Not run: its contract's types"
        if has_dbt
        else "nothing else. Not run: the dbt package, since dbt is not installed"
    )
    text = (
        f"The dataset is on {dataset.platform}, not PostgreSQL. Run, on a PostgreSQL stand-in with "
        f"the catalog's columns and generated rows: the change, the migration, its rollback, and "
        f"{package}, the catalog's queries in other dialects, and anything on {dataset.platform}."
    )
    return Gap(severity="missing", code="not_postgres", text=text)


def remarks(request: Request, inputs: SourceContents, experiment: Experiment) -> Iterator[str]:
    target = experiment.target
    if target.only_renames and request.becomes and target.new != request.becomes:
        yield f"PostgreSQL keeps 63 bytes of a name, so the new name is {target.new}."
    if heirs := [relation.qualified for relation in target.family[1:]]:
        more = f" and {len(heirs) - 10:,} more" if len(heirs) > 10 else ""
        yield f"The change also reaches {', '.join(heirs[:10])}{more}."
    if inputs.live:
        yield from log_gaps.remarks(inputs.live[1])
