"""Stage `evidence`: gather the facts, each with its origin, and name what is missing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from rehearsal_pipeline.impact.bench import Bench
from rehearsal_pipeline.model.base import ENGINE_VERSION, parents
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.evidence import Consumer, Evidence, Gap, Owner, Role, Table
from rehearsal_pipeline.model.policy import Policy, Tables
from rehearsal_pipeline.model.request import Request
from rehearsal_pipeline.model.snapshot import Counted, EvidenceNotes
from rehearsal_pipeline.operations import open_operation
from rehearsal_pipeline.operations.base import Counter, Examined, Operation
from rehearsal_pipeline.sandbox.introspect import read_publications, read_table
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.sql.names import NAME_BYTES, truncate
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.stages import gaps
from rehearsal_pipeline.stages.application import QueryFile, application_gaps, statements_seen
from rehearsal_pipeline.stages.query_log import logged_queries
from rehearsal_pipeline.stages.query_sources import query_files
from rehearsal_pipeline.stages.sampling import take_sample
from rehearsal_pipeline.stages.settings import Settings, load_policy
from rehearsal_pipeline.stages.sources import Gathered, gather, open_catalog
from rehearsal_pipeline.stages.unread_files import missing_includes, unread_files

if TYPE_CHECKING:
    from rehearsal_pipeline.catalog.interface import Catalog
    from rehearsal_pipeline.stages.catalog_evidence import CatalogEvidence


@dataclass
class Collected:
    evidence: Evidence
    notes: EvidenceNotes
    operation: Operation

    @property
    def bench(self) -> Bench:
        return self.operation.bench


@contextmanager
def collect_evidence(
    request: Request,
    settings: Settings,
    earlier: Evidence | None = None,
    *,
    catalog: "Catalog | None" = None,
) -> Iterator[Collected]:
    """The sandbox stays open for the caller. `earlier` is the evidence of an approved packet."""
    policy = load_policy(settings)
    catalog = catalog or open_catalog(settings)
    gathered = gather(request, settings, catalog, earlier.postgres_major if earlier else None)
    if settings.dbt or gathered.elsewhere:
        _add_project(gathered, settings)
    if settings.sample_rows and not gathered.live:
        raise InvalidInput("A sample needs a database as the source.")
    with ExitStack() as stack:
        # They are read while PostgreSQL, on another core, loads the schema.
        reading = stack.enter_context(ThreadPoolExecutor(1)).submit(_read_queries, settings)
        timeout = settings.statement_timeout
        sandbox = stack.enter_context(open_sandbox(gathered.snapshot, gathered.rows, timeout))
        operation = open_operation(request, sandbox)
        bench, (files, unread) = operation.bench, reading.result()
        examined = operation.examine(bench, _counter(gathered, bench, settings, policy))
        queries = [file.query for file in files if file.may_use(bench.reach)]
        for query in queries:  # the others are not judged, so they may be as deep as they like
            require_shallow(query.definition, query.path or query.id)
        logged = _logged(bench, gathered, earlier)
        listed = _read_catalog(catalog, request, settings, gathered, bench) if catalog else None
        evidence = _assemble(operation, gathered, [*queries, *logged], listed, examined, policy)
        seen = statements_seen(files, evidence, gathered, bench)
        evidence = _with_gaps(
            evidence,
            *unread_files(unread, bench.reach),
            *missing_includes([file.query for file in files]),
            *application_gaps(request, seen),
        )
        remarks = [*gathered.remarks, *sandbox.remarks, *bench.losses.remarks]
        remarks += gaps.remarks(request, gathered, bench)
        if settings.sample_rows:
            remarks.append(_sample(gathered, bench, evidence, catalog, settings.sample_rows))
        in_reach = {query.id for query in queries}
        notes = EvidenceNotes(
            sources=(*gathered.descriptions, *([catalog.description] if catalog else [])),
            remarks=tuple(remarks),
            upstream=tuple(listed.upstream if listed else ()),
            decisions=tuple(listed.decisions if listed else ()),
            row_estimates=_row_estimates(gathered, bench),
            counted=examined.counted,
            calls={query.id: calls for query, calls in logged.items() if calls},
            seen=seen,
            out_of_reach=tuple(file.query for file in files if file.query.id not in in_reach),
        )
        yield Collected(evidence, notes, operation)


def _read_queries(settings: Settings) -> tuple[list[QueryFile], dict[str, Path]]:
    found = query_files(settings)
    return [QueryFile.of(query) for query in found.queries], found.unread


def _with_gaps(evidence: Evidence, *more: Gap) -> Evidence:
    found = sorted({*evidence.gaps, *more}, key=lambda gap: (gap.code, gap.text))
    return evidence.model_copy(update={"gaps": tuple(found)})


def _add_project(gathered: Gathered, settings: Settings) -> None:
    from rehearsal_pipeline.dbt.project import empty_project, read_project
    from rehearsal_pipeline.dbt.runner import is_installed

    if not settings.dbt:  # then only our own package is built
        project = empty_project() if is_installed("postgres") else None
        gathered.snapshot = gathered.snapshot.model_copy(update={"dbt": project})
        return
    root = settings.path(settings.dbt or "")
    project, seeds = read_project(root, settings.dbt_adapter, settings.dbt_env)
    gathered.snapshot = gathered.snapshot.model_copy(update={"dbt": project})
    gathered.rows = gathered.rows.model_copy(update={"seeds": seeds})
    gathered.descriptions.append(f"the dbt project {root.resolve().name} (recorded)")


def _counter(
    gathered: Gathered, bench: Bench, settings: Settings, policy: Policy
) -> Counter | None:
    """Only for a table that the settings name and the policy allows."""
    table = bench.target.table.qualified
    named = Tables(allow=settings.count_values_in).allows(table)
    if not (named and policy.tables.allows(table)):
        return None

    def count_values(script: str) -> Counted | None:
        if not gathered.live:
            raise InvalidInput("Counting values needs a database as the source.")
        return gathered.live[0].count_values(script, settings.statement_timeout)

    return count_values


def _row_estimates(gathered: Gathered, bench: Bench) -> dict[str, int]:
    known = gathered.live[1].row_estimates if gathered.live else {}
    tables = bench.reach.tables_named_in([]) + [bench.schema.relations[o] for o in bench.reach.read]
    return {table.qualified: known[table.qualified] for table in tables if table.qualified in known}


def _logged(bench: Bench, gathered: Gathered, earlier: Evidence | None) -> dict[Consumer, int]:
    # Statistics forget statements. That is no change to the consumer, so it is not drift.
    found = {c: 0 for c in (earlier.consumers if earlier else ()) if c.origin == "query_log"}
    if gathered.live and (query_log := gathered.live[1].query_log):
        for query, calls in logged_queries(query_log, bench.target.table):
            if bench.reach.reaches_query(query.definition, catalogs=False):
                found[query] = calls
    return found


def database_facts(operation: Operation) -> tuple[Table, list[Consumer]]:
    """The part of the evidence that the snapshot alone decides."""
    bench = operation.bench
    target = bench.target
    with bench.sandbox.original() as session:
        table = read_table(session, target.table)
        publications = read_publications(session, target.family, target.old)
    consumers = {lost.id: lost for lost in bench.losses.consumers}
    consumers |= {name: subject.consumer for name, subject in bench.reach.subjects.items()}
    return table, [
        *consumers.values(),
        *operation.own_consumers,
        *(
            Consumer(id=f"publication:{name}", kind="publication", origin="database", name=name)
            for name in publications
        ),
    ]


def _read_catalog(
    catalog: "Catalog", request: Request, settings: Settings, gathered: Gathered, bench: Bench
) -> "CatalogEvidence":
    from rehearsal_pipeline.stages.catalog_evidence import read_catalog

    return read_catalog(
        catalog,
        bench,
        database=gathered.live[1].database if gathered.live else None,
        given=gathered.elsewhere.urn
        if gathered.elsewhere
        else request.detected or settings.dataset,
        rebuilt=gathered.origin == "catalog",
    )


def _assemble(
    operation: Operation,
    gathered: Gathered,
    queries: list[Consumer],
    listed: "CatalogEvidence | None",
    examined: Examined,
    policy: Policy,
) -> Evidence:
    request, bench = operation.request, operation.bench
    table, consumers = database_facts(operation)
    found_gaps = list(bench.losses.gaps)
    found_gaps += gaps.of_source(gathered, bench, queries, has_catalog=bool(listed))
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
        schema_origin=gathered.origin,
        postgres_major=bench.sandbox.major,
        source_major=gathered.source_major,
        table=table,
        column=bench.target.old,
        new_name=operation.new_name,
        view_name=request.completes.view_name if request.completes else _free_view_name(bench),
        happened=bench.target.happened,
        roles=tuple(
            Role(name=name, superuser=True) if role.superuser else role  # the rest is moot
            for name, role in sorted(bench.sandbox.roles.items())
            if name in involved
        ),
        owners=tuple(owners),
        downstream_owners=tuple(listed.downstream_owners if listed else ()),
        values=examined.values,
        policy=policy,
        dataset=dataset,
        elsewhere=gathered.elsewhere,
        dbt=scope.facts if scope else None,
        consumers=tuple(sorted([*consumers, *queries], key=lambda consumer: consumer.id)),
        gaps=tuple(sorted(set(found_gaps), key=lambda gap: (gap.code, gap.text))),
    )


def _free_view_name(bench: Bench) -> str:
    """Free in every schema, so that the view captures no name that a search path resolves."""
    with bench.sandbox.original() as session:
        rows = session.execute(
            "SELECT relname FROM pg_catalog.pg_class UNION SELECT typname FROM pg_catalog.pg_type"
        )
    taken = {name for (name,) in rows}
    suffixes = ("_compat" if number == 1 else f"_compat_{number}" for number in count(1))
    names = (truncate(bench.target.table.name, NAME_BYTES - len(end)) + end for end in suffixes)
    return next(name for name in names if name not in taken)


def _sample(
    gathered: Gathered, bench: Bench, evidence: Evidence, catalog: "Catalog | None", limit: int
) -> str:
    assert gathered.live
    personal: dict[int, set[str]] | None = None
    if catalog:
        from rehearsal_pipeline.stages.catalog_evidence import personal_columns

        personal = (
            personal_columns(catalog, evidence.dataset.urn, bench) if evidence.dataset else {}
        )
    relations = bench.relations_for(evidence.consumers)
    samples = take_sample(gathered.live[0], bench.schema, relations, personal, limit)
    bench.rows = bench.rows.model_copy(update={"samples": samples})
    taken = f"{sum(len(sample.rows) for sample in samples):,} rows were sampled from the source."
    if catalog:
        return f"{taken} Columns marked as personal data were generated, not read."
    return f"{taken} With no catalog, no column was known to be personal data."
