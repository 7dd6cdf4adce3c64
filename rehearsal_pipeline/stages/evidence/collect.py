"""Stage `evidence`: gather the facts, each with its origin, and name what is missing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rehearsal_pipeline.execution.steps import prepared_for
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.message import Message, count
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, in_order
from rehearsal_pipeline.model.records.request import MigrationRequest, Request
from rehearsal_pipeline.model.snapshot import EvidenceNotes
from rehearsal_pipeline.operations import open_operation
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.stages.evidence.assumptions import with_idle_queries, with_unread_sql
from rehearsal_pipeline.stages.evidence.column import column_evidence
from rehearsal_pipeline.stages.evidence.inputs import Inputs
from rehearsal_pipeline.stages.evidence.migration import migration_evidence
from rehearsal_pipeline.stages.evidence.queries import log_gaps
from rehearsal_pipeline.stages.evidence.queries.application import (
    QueryFile,
    application_gaps,
    statements_seen,
)
from rehearsal_pipeline.stages.evidence.queries.idle_queries import LogHistory, log_history
from rehearsal_pipeline.stages.evidence.queries.log_files import (
    log_remarks,
    shapes_in,
    with_log_gaps,
    with_logged,
)
from rehearsal_pipeline.stages.evidence.queries.query_files import QueryFiles, query_files
from rehearsal_pipeline.stages.evidence.queries.query_log import logged_queries
from rehearsal_pipeline.stages.evidence.queries.unread_files import missing_includes, unread_files
from rehearsal_pipeline.stages.evidence.sampling import take_sample
from rehearsal_pipeline.stages.evidence.sources import SourceContents, gather, open_catalog
from rehearsal_pipeline.workspace.settings import Settings, load_policy

if TYPE_CHECKING:
    from rehearsal_pipeline.catalog.client.interface import Catalog


@dataclass
class LoadedEvidence:
    """The evidence, with the operation whose sandbox has the source loaded."""

    evidence: Evidence
    notes: EvidenceNotes
    operation: Operation | Migration
    inputs: Inputs

    @property
    def experiment(self) -> Experiment:
        return self.operation.experiment


@contextmanager
def collect_evidence(
    request: Request,
    settings: Settings,
    earlier: Evidence | None = None,
    *,
    catalog: "Catalog | None" = None,
) -> Iterator[LoadedEvidence]:
    """The sandbox stays open for the caller. `earlier` is the evidence of an approved packet."""
    policy = load_policy(settings)
    catalog = catalog or open_catalog(settings)
    source = gather(request, settings, catalog, earlier.postgres_major if earlier else None)
    if isinstance(request, MigrationRequest):
        source.snapshot = prepared_for(source.snapshot, request.up)
    if settings.dbt or source.external:
        _add_dbt_project(source, settings)
    if settings.sample_rows and not source.live:
        raise InvalidInput("A sample needs a database as the source.")
    with ExitStack() as stack:
        # The query files are read while PostgreSQL, on another core, loads the schema.
        reading = stack.enter_context(ThreadPoolExecutor(1)).submit(_read_queries, settings)
        timeout = settings.statement_timeout
        sandbox = stack.enter_context(open_sandbox(source.snapshot, source.rows, timeout))
        operation = open_operation(request, sandbox, settings.role, source.origin)
        experiment, reaches = operation.experiment, [e.reach for e in operation.experiments]
        all_files, sql_files = reading.result()
        queries = [file.query for file in sql_files if any(map(file.may_use, reaches))]
        for query in queries:  # the others are not judged, so they may be as deep as they like
            require_shallow(query.definition, query.path or query.id)
        history = log_history(request, settings) if source.query_log else LogHistory()
        logged = history.with_forgotten(_logged_consumers(reaches, source, earlier))
        shapes = shapes_in(all_files.logs.values(), experiment.reach)
        from_logs = with_logged(logged, shapes, reaches)
        logged = from_logs.consumers
        inputs = Inputs(source, settings, policy, catalog, [*queries, *logged], earlier)
        if isinstance(operation, Migration):
            assembled = migration_evidence(operation, inputs)
        else:
            assembled = column_evidence(operation, inputs)
        evidence, from_catalog = assembled.evidence, assembled.from_catalog
        seen = statements_seen(sql_files, shapes, evidence, source, experiment.reach)
        gaps = [*evidence.gaps, *application_gaps(request, seen)]
        for reach in operation.reaches_of_harm:
            gaps += [*unread_files(all_files, reach), *missing_includes(all_files.queries)]
        gaps = with_log_gaps(gaps, all_files.logs, operation.reaches_of_harm)
        shared = {q.part_of: all_files.shared_files[q.part_of] for q in queries if q.part_of}
        evidence = evidence.model_copy(update={"gaps": in_order(gaps), "shared_files": shared})
        evidence = with_unread_sql(evidence, request, settings, reaches)
        # What a server's log shows may be running elsewhere, as on a replica.
        in_logs = {shape.sql for shape in shapes}
        may_be_idle = {c: calls for c, calls in logged.items() if c.definition not in in_logs}
        evidence, log_reading = with_idle_queries(evidence, may_be_idle, source.query_log, history)
        remarks: list[str | Message] = [*source.remarks, *sandbox.remarks]
        remarks += [*experiment.not_loaded.remarks, *assembled.remarks]
        remarks += log_gaps.remarks(source.live.facts) if source.live else ()
        remarks += [*all_files.remarks, *log_remarks(all_files.logs)]
        if settings.sample_rows:
            remarks.append(_add_sample(source, experiment, evidence, catalog, settings.sample_rows))
        descriptions = list(source.descriptions)
        if all_files.logs:
            descriptions.append(f"{count(len(all_files.logs), 'server log')} (recorded)")
        if catalog:
            descriptions.append(catalog.description)
        in_reach = {query.id for query in queries}
        notes = EvidenceNotes(
            sources=tuple(descriptions),
            remarks=tuple(remarks),
            upstream=tuple(from_catalog.upstream if from_catalog else ()),
            decisions=tuple(from_catalog.decisions if from_catalog else ()),
            row_estimates=_row_estimates(source, operation),
            counted=assembled.counted,
            warehouse=assembled.warehouse,
            log_reading=log_reading,
            calls={query.id: calls for query, calls in logged.items() if calls},
            callers=from_logs.callers,
            lines=all_files.lines,
            seen=seen,
            out_of_reach=tuple(query for query in all_files.queries if query.id not in in_reach),
        )
        yield LoadedEvidence(evidence, notes, operation, inputs)


def _read_queries(settings: Settings) -> tuple[QueryFiles, list[QueryFile]]:
    files = query_files(settings)
    return files, QueryFile.all_of(files.queries)


def _add_dbt_project(source: SourceContents, settings: Settings) -> None:
    from rehearsal_pipeline.dbt.project import empty_project, read_project
    from rehearsal_pipeline.dbt.runner import is_installed

    if not settings.dbt:  # then only our own package is built
        project = empty_project() if is_installed("postgres") else None
        source.snapshot = source.snapshot.model_copy(update={"dbt": project})
        return
    root = settings.path(settings.dbt)
    project, seeds = read_project(root, settings.dbt_adapter, settings.dbt_env)
    source.snapshot = source.snapshot.model_copy(update={"dbt": project})
    source.rows = source.rows.model_copy(update={"seeds": seeds})
    source.descriptions.append(f"the dbt project {root.resolve().name} (recorded)")


def _row_estimates(source: SourceContents, operation: Operation | Migration) -> dict[str, int]:
    estimates, reach = source.row_estimates, operation.experiment.reach
    if not estimates:
        return {}
    oids = reach.read | {table.oid for table in reach.tables_named_in([])}
    if isinstance(operation, Migration):
        oids.update(
            o for seen in operation.run.execution.observations for o in (*seen.locks, *seen.scans)
        )
    names = sorted(reach.schema.relations[oid].qualified for oid in oids)
    return {name: estimates[name] for name in names if name in estimates}


def _logged_consumers(
    reaches: list[Reach], source: SourceContents, earlier: Evidence | None
) -> dict[Consumer, int]:
    """The logged statements that are in reach, each with its call count."""
    consumers: dict[Consumer, int] = {}
    if earlier:  # the log forgets statements, which changes no consumer and so is not drift
        consumers = {c: 0 for c in earlier.consumers if c.origin == "query_log"}
    if source.query_log:
        for query, calls in logged_queries(source.query_log, reaches[0].changed_tables):
            if any(reach.reaches_query(query.definition, catalogs=False) for reach in reaches):
                consumers[query] = calls
    return consumers


def _add_sample(
    source: SourceContents,
    experiment: Experiment,
    evidence: Evidence,
    catalog: "Catalog | None",
    limit: int,
) -> str:
    """Give the experiment rows from the source, and return a remark that says so."""
    assert source.live
    personal: dict[int, set[str]] | None = None
    if catalog:
        from rehearsal_pipeline.stages.evidence.catalog import personal_columns

        personal = {}
        for dataset in evidence.datasets[:1]:  # any one of them names the database
            personal = personal_columns(catalog, dataset.urn, experiment.schema)
    relations = experiment.relations_for(evidence.consumers)
    samples = take_sample(source.live.database, experiment.schema, relations, personal, limit)
    experiment.rows = experiment.rows.model_copy(update={"samples": samples})
    taken = f"{sum(len(sample.rows) for sample in samples):,} rows were sampled from the source."
    if catalog:
        return f"{taken} Columns marked as personal data were generated, not read."
    return f"{taken} With no catalog, no column was known to be personal data."
