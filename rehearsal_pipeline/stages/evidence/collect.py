"""Stage `evidence`: gather the facts, each with its origin, and name what is missing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.base import ENGINE_VERSION, parents
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.message import Message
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
from rehearsal_pipeline.stages.evidence import source_gaps
from rehearsal_pipeline.stages.evidence.application import (
    QueryFile,
    application_gaps,
    statements_seen,
)
from rehearsal_pipeline.stages.evidence.query_files import QueryFiles, query_files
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
    """The evidence, with the operation whose sandbox has the source loaded."""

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
    source = gather(request, settings, catalog, earlier.postgres_major if earlier else None)
    if settings.dbt or source.external:
        _add_dbt_project(source, settings)
    if settings.sample_rows and not source.live:
        raise InvalidInput("A sample needs a database as the source.")
    with ExitStack() as stack:
        # The query files are read while PostgreSQL, on another core, loads the schema.
        reading = stack.enter_context(ThreadPoolExecutor(1)).submit(_read_queries, settings)
        timeout = settings.statement_timeout
        sandbox = stack.enter_context(open_sandbox(source.snapshot, source.rows, timeout))
        operation = open_operation(request, sandbox)
        experiment = operation.experiment
        all_files, sql_files = reading.result()
        value_facts = operation.examine(experiment, _counter(source, experiment, settings, policy))
        queries = [file.query for file in sql_files if file.may_use(experiment.reach)]
        for query in queries:  # the others are not judged, so they may be as deep as they like
            require_shallow(query.definition, query.path or query.id)
        logged = _logged_consumers(experiment, source, earlier)
        from_catalog = None
        if catalog:
            from_catalog = _read_catalog(catalog, request, settings, source, experiment)
        evidence = _assemble(
            operation, source, [*queries, *logged], from_catalog, value_facts, policy
        )
        seen = statements_seen(sql_files, evidence, source, experiment.reach)
        gaps = [
            *evidence.gaps,
            *unread_files(all_files, experiment.reach),
            *missing_includes(all_files.queries),
            *application_gaps(request, seen),
        ]
        evidence = evidence.model_copy(update={"gaps": in_order(gaps)})
        remarks: list[str | Message] = [*source.remarks, *sandbox.remarks]
        remarks += experiment.not_loaded.remarks
        remarks += source_gaps.remarks(request, source, experiment)
        if settings.sample_rows:
            remarks.append(_add_sample(source, experiment, evidence, catalog, settings.sample_rows))
        descriptions = list(source.descriptions)
        if catalog:
            descriptions.append(catalog.description)
        in_reach = {query.id for query in queries}
        notes = EvidenceNotes(
            sources=tuple(descriptions),
            remarks=tuple(remarks),
            upstream=tuple(from_catalog.upstream if from_catalog else ()),
            decisions=tuple(from_catalog.decisions if from_catalog else ()),
            row_estimates=_row_estimates(source, experiment),
            counted=value_facts.counted,
            calls={query.id: calls for query, calls in logged.items() if calls},
            seen=seen,
            out_of_reach=tuple(query for query in all_files.queries if query.id not in in_reach),
        )
        yield LoadedEvidence(evidence, notes, operation)


def _read_queries(settings: Settings) -> tuple[QueryFiles, list[QueryFile]]:
    files = query_files(settings)
    return files, [QueryFile.of(query) for query in files.queries]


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


def _counter(
    source: SourceContents, experiment: Experiment, settings: Settings, policy: Policy
) -> Counter | None:
    """Counts values on the source, for a table that the settings name and the policy allows."""
    table = experiment.target.table.qualified
    named = Tables(allow=settings.count_values_in).allows(table)
    if not (named and policy.tables.allows(table)):
        return None

    def count_values(script: str) -> ValueCounts | None:
        if not source.live:
            raise InvalidInput("Counting values needs a database as the source.")
        return source.live.database.count_values(script, settings.statement_timeout)

    return count_values


def _row_estimates(source: SourceContents, experiment: Experiment) -> dict[str, int]:
    if source.live is None:
        return {}
    estimates = source.live.facts.row_estimates
    tables = experiment.reach.tables_named_in([])
    tables = [*tables, *(experiment.schema.relations[oid] for oid in experiment.reach.read)]
    return {t.qualified: estimates[t.qualified] for t in tables if t.qualified in estimates}


def _logged_consumers(
    experiment: Experiment, source: SourceContents, earlier: Evidence | None
) -> dict[Consumer, int]:
    """The logged statements that reach the table, each with its call count."""
    consumers: dict[Consumer, int] = {}
    if earlier:  # the log forgets statements, which changes no consumer and so is not drift
        consumers = {c: 0 for c in earlier.consumers if c.origin == "query_log"}
    if source.query_log:
        for query, calls in logged_queries(source.query_log, experiment.target.table):
            if experiment.reach.reaches_query(query.definition, catalogs=False):
                consumers[query] = calls
    return consumers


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
    source: SourceContents,
    experiment: Experiment,
) -> "CatalogEvidence":
    from rehearsal_pipeline.stages.evidence.catalog import read_catalog

    return read_catalog(
        catalog,
        experiment,
        database=source.live.facts.database if source.live else None,
        given=source.external.urn if source.external else request.detected or settings.dataset,
        rebuilt=source.origin == "catalog",
    )


def _assemble(
    operation: Operation,
    source: SourceContents,
    queries: list[Consumer],
    from_catalog: "CatalogEvidence | None",
    value_facts: ValueFacts,
    policy: Policy,
) -> Evidence:
    request = operation.request
    experiment = operation.experiment
    table, consumers = database_facts(operation)
    gaps = [
        *experiment.not_loaded.gaps,
        *source_gaps.of_source(source, experiment, queries, has_catalog=from_catalog is not None),
        *value_facts.gaps,
    ]
    if from_catalog:
        owners = from_catalog.owners.get(table.qualified, [])
        gaps += from_catalog.gaps
        consumers = [c.model_copy(update=from_catalog.views.get(c.id)) for c in consumers]
        consumers += from_catalog.consumers
    else:
        role = table.owner or "postgres"
        owners = [Owner(id=f"role:{role}", origin="database", principals=(role,))]
    scope = operation.dbt.scope if operation.dbt else None
    if scope:
        consumers += scope.consumers
        if len(scope.project.files) > 1:  # else it is the empty project that builds our package
            gaps += scope.gaps()
    view_name = request.completes.view_name if request.completes else _free_view_name(experiment)
    involved = {table.owner, *(grant.role for grant in table.grants)}
    return Evidence(
        parents=parents(request),
        engine=ENGINE_VERSION,
        schema_origin=source.origin,
        postgres_major=experiment.sandbox.major,
        source_major=source.source_major,
        tables=(
            ChangedTable(
                table=table,
                owners=tuple(owners),
                dataset=from_catalog.datasets.get(table.qualified) if from_catalog else None,
                external=source.external,
            ),
        ),
        objects=(
            ChangedColumn(
                kind="column",
                table=table.qualified,
                name=experiment.target.old,
                new_name=operation.new_name,
                view_name=view_name,
                values=value_facts.values,
            ),
        ),
        already_applied=experiment.target.already_applied,
        roles=tuple(
            Role(name=name, superuser=True) if role.superuser else role  # the rest is moot
            for name, role in sorted(experiment.sandbox.roles.items())
            if name in involved
        ),
        downstream_owners=tuple(from_catalog.downstream_owners if from_catalog else ()),
        policy=policy,
        dbt=scope.facts if scope else None,
        consumers=tuple(sorted([*consumers, *queries], key=lambda consumer: consumer.id)),
        gaps=in_order(gaps),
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
        if evidence.dataset:
            personal = personal_columns(catalog, evidence.dataset.urn, experiment.schema)
    relations = experiment.relations_for(evidence.consumers)
    samples = take_sample(source.live.database, experiment.schema, relations, personal, limit)
    experiment.rows = experiment.rows.model_copy(update={"samples": samples})
    taken = f"{sum(len(sample.rows) for sample in samples):,} rows were sampled from the source."
    if catalog:
        return f"{taken} Columns marked as personal data were generated, not read."
    return f"{taken} With no catalog, no column was known to be personal data."
