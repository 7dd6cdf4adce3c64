"""The evidence for a team's own migration: the tables that it touches, and what it changes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.findings.stalls import read_under_locks
from rehearsal_pipeline.impact.delta.entries import Entry, name_in
from rehearsal_pipeline.model.base import ENGINE_VERSION, parents
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import (
    ChangedObject,
    ChangedTable,
    Evidence,
    Gap,
    Owner,
    Table,
    in_order,
)
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.sandbox.introspect import read_table
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.stages.evidence import source_gaps
from rehearsal_pipeline.stages.evidence.gaps import missing
from rehearsal_pipeline.stages.evidence.inputs import Assembled, Inputs, role_as_owner, roles_on

if TYPE_CHECKING:
    from rehearsal_pipeline.stages.evidence.catalog import CatalogEvidence

_ONLY_READING = {"AccessShare", "RowShare"}


def migration_evidence(migration: Migration, inputs: Inputs) -> Assembled:
    run, source = migration.run, inputs.source
    from_catalog = _read_catalog(migration, inputs)
    tables, consumers = touched_tables(run), list(migration.consumers)
    gaps = [*_gaps(migration, inputs), *(migration.dbt.gaps if migration.dbt else ())]
    owners = {table.qualified: [role_as_owner(table.owner)] for table in tables}
    if from_catalog:
        owners = from_catalog.owners
        gaps += from_catalog.gaps
        consumers = [c.model_copy(update=from_catalog.views.get(c.id)) for c in consumers]
        consumers += from_catalog.consumers
    consumers += [*inputs.queries, *(migration.dbt.consumers if migration.dbt else ())]
    counts = migration.findings.counts if inputs.knows_counts else []
    evidence = Evidence(
        parents=parents(migration.request),
        engine=ENGINE_VERSION,
        schema_origin=source.origin,
        postgres_major=run.sandbox.major,
        source_major=source.source_major,
        tables=tuple(
            ChangedTable(
                table=table,
                owners=tuple(owners.get(table.qualified, ())),
                dataset=from_catalog.datasets.get(table.qualified) if from_catalog else None,
            )
            for table in tables
        ),
        objects=changed_objects(run),
        object_owners=() if tables else _object_owners(run),
        small_tables=inputs.small(read_under_locks(run)),
        counted=inputs.counted(counts) | inputs.known_counts(counts),
        application_role=run.change.application_role,
        roles=roles_on(tables, run.sandbox),
        downstream_owners=tuple(from_catalog.downstream_owners if from_catalog else ()),
        policy=inputs.policy,
        dbt=migration.dbt.facts if migration.dbt else None,
        consumers=tuple(sorted(consumers, key=lambda consumer: consumer.id)),
        gaps=in_order(gaps),
    )
    return Assembled(evidence, from_catalog)


def _gaps(migration: Migration, inputs: Inputs) -> Iterator[Gap]:
    source = inputs.source
    yield from source_gaps.of_source(source, migration.sandbox, has_catalog=bool(inputs.catalog))
    for experiment in migration.experiments:
        yield from experiment.not_loaded.gaps
    for reach in migration.reaches_of_harm:
        yield from source_gaps.of_live_source(source, reach, inputs.queries)
    if source.origin == "catalog":
        yield missing("needs_source", message("migration_needs_source"))


def _touched(run: MigrationRun) -> list[Relation]:
    """The tables and views that it alters, writes or locks. A partition counts as its table."""
    schema, lines = run.before, run.change.lines
    oids = {e.oid for e in run.delta.entries if e.oid in schema.relations and lines.is_named(e)}
    for seen in run.execution.observations:
        oids.update(oid for oid, modes in seen.locks.items() if modes - _ONLY_READING)
    oids.update(e.oid for e in run.delta.entries if e.oid in schema.relations and e.kind == "kind")
    roots = (
        [oid, *(p for p in schema.ancestors(oid) if schema.relations[p].kind == "p")][-1]
        for oid in oids
    )
    relations = (schema.relations[oid] for oid in set(roots))
    return sorted((r for r in relations if r.is_table or r.is_view), key=lambda r: r.qualified)


def touched_tables(run: MigrationRun) -> list[Table]:
    return [read_table(run.change.before, relation) for relation in _touched(run)]


def changed_objects(run: MigrationRun) -> tuple[ChangedObject, ...]:
    """An object that comes or goes is one entry, and a partition follows its table unlisted."""
    entries = run.delta.entries
    on_tables = {(e.oid, e.kind, e.change) for e in entries if e.is_on_lasting_object}

    def is_listed(entry: Entry) -> bool:
        if not entry.is_on_lasting_object:
            return entry.kind == "kind"
        relation = run.before.relations.get(entry.oid)
        above = relation.parents if relation else ()
        follows = any((parent, entry.kind, entry.change) in on_tables for parent in above)
        return not follows and entry.kind != "owner_grants"

    return tuple(_as_object(entry, run) for entry in entries if is_listed(entry))


def _as_object(entry: Entry, run: MigrationRun) -> ChangedObject:
    before, after = (part.text if part else None for part in (entry.before, entry.after))
    if not entry.is_on_lasting_object:
        before = after = None
    elif entry.change == "renamed" and entry.kind == "kind" and entry.new:
        before, after = entry.object.name, entry.new.name
    elif entry.change == "renamed":
        before, after = entry.part_name, name_in(entry.new_label)
    is_old_column = entry.kind == "column" and entry.change != "added"
    return ChangedObject(
        kind="object",
        type=entry.object.type,
        name=entry.object.name,
        part="" if entry.kind == "kind" else entry.label,
        change=entry.change,
        before=before,
        after=after,
        column=entry.part_name if is_old_column and entry.object.type.endswith("table") else None,
        line=run.change.lines.of(entry),
    )


def _object_owners(run: MigrationRun) -> tuple[Owner, ...]:
    """The roles that own what it alters. For one that only creates, the superuser."""
    objects = (entry.old for entry in run.delta.entries if entry.old)
    roles = {name_in(f"the {p.text}") for o in objects for _, p in o.parts if p.kind == "owner"}
    owning = sorted(role for role in roles if not role.startswith("pg_"))
    return tuple(map(role_as_owner, owning)) or (role_as_owner(None),)


def _read_catalog(migration: Migration, inputs: Inputs) -> "CatalogEvidence | None":
    if inputs.catalog is None:
        return None
    from rehearsal_pipeline.stages.evidence import catalog

    run = migration.run
    tables = [catalog.TouchedTable(table, _columns_at_risk(table, run)) for table in _touched(run)]
    reaches = [experiment.reach for experiment in migration.experiments]
    found = catalog.read_catalog_for_tables(
        inputs.catalog,
        run.before,
        tables,
        {oid for reach in reaches for oid in reach.read | reach.written},
        database=inputs.database,
        given=inputs.settings.dataset,
        rebuilt=inputs.source.origin == "catalog",
    )
    found.consumers = catalog.without_values_of(found.consumers, run.before, tables)
    return found


def _columns_at_risk(table: Relation, run: MigrationRun) -> set[str]:
    """Those whose readers may fail or see something else."""
    entries = [entry for entry in run.scope.harmful if entry.oid == table.oid]
    if any(entry.kind not in ("column", "constraint", "index", "trigger") for entry in entries):
        return {column.name for column in table.attributes}
    fates = (fate for fate in run.delta.columns if fate.table.oid == table.oid)
    return {fate.before.name for fate in fates if fate.is_changed_itself}
