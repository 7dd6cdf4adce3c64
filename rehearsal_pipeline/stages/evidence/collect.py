"""Stage `evidence`: gather the facts, each with its origin, and name what is missing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.base import ENGINE_VERSION, parents
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.policy import Policy, Tables
from rehearsal_pipeline.model.records.evidence import (
    ChangedColumn,
    ChangedTable,
    Consumer,
    Evidence,
    Owner,
    Role,
    Table,
    in_order,
)
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.model.snapshot import EvidenceNotes, ValueCounts
from rehearsal_pipeline.operations import open_operation
from rehearsal_pipeline.operations.base import Counter, Operation, ValueFacts
from rehearsal_pipeline.sandbox.introspect import read_publications, read_table
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.sql.names import NAME_BYTES, truncate
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.stages.evidence import gaps
from rehearsal_pipeline.stages.evidence.application import (
    QueryFile,
    application_gaps,
    statements_seen,
)
from rehearsal_pipeline.stages.evidence.query_files import query_files
from rehearsal_pipeline.stages.evidence.query_log import logged_queries
from rehearsal_pipeline.stages.evidence.sampling import take_sample
from rehearsal_pipeline.stages.evidence.sources import SourceContents, gather, open_catalog
from rehearsal_pipeline.stages.evidence.unread_files import missing_includes, unread_files
from rehearsal_pipeline.workspace.settings import Settings, load_policy

if TYPE_CHECKING:
    from rehearsal_pipeline.catalog.client.interface import Catalog
    from rehearsal_pipeline.stages.evidence.catalog import CatalogEvidence


@dataclass
class LoadedEvidence:
    evidence: Evidence
    notes: EvidenceNotes
    operation: Operation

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
    inputs = gather(request, settings, catalog, earlier.postgres_major if earlier else None)
    if settings.dbt or inputs.elsewhere:
        _add_project(inputs, settings)
    if settings.sample_rows and not inputs.live:
        raise InvalidInput("A sample needs a database as the source.")
    with ExitStack() as stack:
        # They are read while PostgreSQL, on another core, loads the schema.
        reading = stack.enter_context(ThreadPoolExecutor(1)).submit(_read_queries, settings)
        timeout = settings.statement_timeout
        sandbox = stack.enter_context(open_sandbox(inputs.snapshot, inputs.rows, timeout))
        operation = open_operation(request, sandbox)
        experiment, (files, unread) = operation.experiment, reading.result()
        examined = operation.examine(experiment, _counter(inputs, experiment, settings, policy))
        queries = [file.query for file in files if file.may_use(experiment.reach)]
        for query in queries:  # the others are not judged, so they may be as deep as they like
            require_shallow(query.definition, query.path or query.id)
        logged = _logged(experiment, inputs, earlier)
        listed = _read_catalog(catalog, request, settings, inputs, experiment) if catalog else None
        evidence = _assemble(operation, inputs, [*queries, *logged], listed, examined, policy)
        seen = statements_seen(files, evidence, inputs, experiment)
        found_gaps = [
            *evidence.gaps,
            *unread_files(unread, experiment.reach),
            *missing_includes([file.query for file in files]),
            *application_gaps(request, seen),
        ]
        evidence = evidence.model_copy(update={"gaps": in_order(found_gaps)})
        remarks = [*inputs.remarks, *sandbox.remarks, *experiment.not_loaded.remarks]
        remarks += gaps.remarks(request, inputs, experiment)
        if settings.sample_rows:
            remarks.append(_sample(inputs, experiment, evidence, catalog, settings.sample_rows))
        in_reach = {query.id for query in queries}
        notes = EvidenceNotes(
            sources=(*inputs.descriptions, *([catalog.description] if catalog else [])),
            remarks=tuple(remarks),
            upstream=tuple(listed.upstream if listed else ()),
            decisions=tuple(listed.decisions if listed else ()),
            row_estimates=_row_estimates(inputs, experiment),
            counted=examined.counted,
            calls={query.id: calls for query, calls in logged.items() if calls},
            seen=seen,
            out_of_reach=tuple(file.query for file in files if file.query.id not in in_reach),
        )
        yield LoadedEvidence(evidence, notes, operation)


def _read_queries(settings: Settings) -> tuple[list[QueryFile], dict[str, Path]]:
    found = query_files(settings)
    return [QueryFile.of(query) for query in found.queries], found.unread


def _add_project(inputs: SourceContents, settings: Settings) -> None:
    from rehearsal_pipeline.dbt.project import empty_project, read_project
    from rehearsal_pipeline.dbt.runner import is_installed

    if not settings.dbt:  # then only our own package is built
        project = empty_project() if is_installed("postgres") else None
        inputs.snapshot = inputs.snapshot.model_copy(update={"dbt": project})
        return
    root = settings.path(settings.dbt or "")
    project, seeds = read_project(root, settings.dbt_adapter, settings.dbt_env)
    inputs.snapshot = inputs.snapshot.model_copy(update={"dbt": project})
    inputs.rows = inputs.rows.model_copy(update={"seeds": seeds})
    inputs.descriptions.append(f"the dbt project {root.resolve().name} (recorded)")


def _counter(
    inputs: SourceContents, experiment: Experiment, settings: Settings, policy: Policy
) -> Counter | None:
    """Only for a table that the settings name and the policy allows."""
    table = experiment.target.table.qualified
    named = Tables(allow=settings.count_values_in).allows(table)
    if not (named and policy.tables.allows(table)):
        return None

    def count_values(script: str) -> ValueCounts | None:
        if not inputs.live:
            raise InvalidInput("Counting values needs a database as the source.")
        return inputs.live[0].count_values(script, settings.statement_timeout)

    return count_values


def _row_estimates(inputs: SourceContents, experiment: Experiment) -> dict[str, int]:
    known = inputs.live[1].row_estimates if inputs.live else {}
    tables = experiment.reach.tables_named_in([]) + [
        experiment.schema.relations[o] for o in experiment.reach.read
    ]
    return {table.qualified: known[table.qualified] for table in tables if table.qualified in known}


def _logged(
    experiment: Experiment, inputs: SourceContents, earlier: Evidence | None
) -> dict[Consumer, int]:
    # Statistics forget statements. That is no change to the consumer, so it is not drift.
    found = {c: 0 for c in (earlier.consumers if earlier else ()) if c.origin == "query_log"}
    if inputs.live and (query_log := inputs.live[1].query_log):
        for query, calls in logged_queries(query_log, experiment.target.table):
            if experiment.reach.reaches_query(query.definition, catalogs=False):
                found[query] = calls
    return found


def database_facts(operation: Operation) -> tuple[Table, list[Consumer]]:
    """The part of the evidence that the snapshot alone decides."""
    experiment = operation.experiment
    target = experiment.target
    with experiment.sandbox.original() as session:
        table = read_table(session, target.table)
        publications = read_publications(session, target.family, target.old)
    consumers = {lost.id: lost for lost in experiment.not_loaded.consumers}
    consumers |= {name: subject.consumer for name, subject in experiment.reach.subjects.items()}
    return table, [
        *consumers.values(),
        *operation.own_consumers,
        *(
            Consumer(id=f"publication:{name}", kind="publication", origin="database", name=name)
            for name in publications
        ),
    ]


def _read_catalog(
    catalog: "Catalog",
    request: Request,
    settings: Settings,
    inputs: SourceContents,
    experiment: Experiment,
) -> "CatalogEvidence":
    from rehearsal_pipeline.stages.evidence.catalog import read_catalog

    return read_catalog(
        catalog,
        experiment,
        database=inputs.live[1].database if inputs.live else None,
        given=inputs.elsewhere.urn if inputs.elsewhere else request.detected or settings.dataset,
        rebuilt=inputs.origin == "catalog",
    )


def _assemble(
    operation: Operation,
    inputs: SourceContents,
    queries: list[Consumer],
    listed: "CatalogEvidence | None",
    examined: ValueFacts,
    policy: Policy,
) -> Evidence:
    request, experiment = operation.request, operation.experiment
    completes = request.completes
    table, consumers = database_facts(operation)
    found_gaps = list(experiment.not_loaded.gaps)
    found_gaps += gaps.of_source(inputs, experiment, queries, has_catalog=bool(listed))
    found_gaps += examined.gaps
    role = table.owner or "postgres"
    owners, dataset = [Owner(id=f"role:{role}", origin="database", principals=(role,))], None
    if listed:
        owners, dataset = listed.owners, listed.dataset
        found_gaps += listed.gaps
        consumers = [c.model_copy(update=listed.views.get(c.id)) for c in consumers]
        consumers += listed.consumers
    scope = operation.dbt and operation.dbt.scope
    if scope:
        consumers += scope.consumers
        found_gaps += scope.gaps() if len(scope.project.files) > 1 else ()
    involved = {table.owner, *(grant.role for grant in table.grants)}
    return Evidence(
        parents=parents(request),
        engine=ENGINE_VERSION,
        schema_origin=inputs.origin,
        postgres_major=experiment.sandbox.major,
        source_major=inputs.source_major,
        tables=(
            ChangedTable(
                table=table, owners=tuple(owners), dataset=dataset, external=inputs.elsewhere
            ),
        ),
        objects=(
            ChangedColumn(
                kind="column",
                table=table.qualified,
                name=experiment.target.old,
                new_name=operation.new_name,
                view_name=completes.view_name if completes else _free_view_name(experiment),
                values=examined.values,
            ),
        ),
        already_applied=experiment.target.already_applied,
        roles=tuple(
            Role(name=name, superuser=True) if role.superuser else role  # the rest is moot
            for name, role in sorted(experiment.sandbox.roles.items())
            if name in involved
        ),
        downstream_owners=tuple(listed.downstream_owners if listed else ()),
        policy=policy,
        dbt=scope.facts if scope else None,
        consumers=tuple(sorted([*consumers, *queries], key=lambda consumer: consumer.id)),
        gaps=in_order(found_gaps),
    )


def _free_view_name(experiment: Experiment) -> str:
    """Free in every schema, so that the view captures no name that a search path resolves."""
    with experiment.sandbox.original() as session:
        rows = session.execute(
            "SELECT relname FROM pg_catalog.pg_class UNION SELECT typname FROM pg_catalog.pg_type"
        )
    taken = {name for (name,) in rows}
    suffixes = ("_compat" if number == 1 else f"_compat_{number}" for number in count(1))
    names = (
        truncate(experiment.target.table.name, NAME_BYTES - len(end)) + end for end in suffixes
    )
    return next(name for name in names if name not in taken)


def _sample(
    inputs: SourceContents,
    experiment: Experiment,
    evidence: Evidence,
    catalog: "Catalog | None",
    limit: int,
) -> str:
    assert inputs.live
    personal: dict[int, set[str]] | None = None
    if catalog:
        from rehearsal_pipeline.stages.evidence.catalog import personal_columns

        personal = (
            personal_columns(catalog, evidence.dataset.urn, experiment) if evidence.dataset else {}
        )
    relations = experiment.relations_for(evidence.consumers)
    samples = take_sample(inputs.live[0], experiment.schema, relations, personal, limit)
    experiment.rows = experiment.rows.model_copy(update={"samples": samples})
    taken = f"{sum(len(sample.rows) for sample in samples):,} rows were sampled from the source."
    if catalog:
        return f"{taken} Columns marked as personal data were generated, not read."
    return f"{taken} With no catalog, no column was known to be personal data."
