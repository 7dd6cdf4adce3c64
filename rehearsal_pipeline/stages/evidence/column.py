"""The evidence for a request on one column."""

from itertools import count
from typing import TYPE_CHECKING

from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.base import ENGINE_VERSION, parents
from rehearsal_pipeline.model.records.evidence import (
    ChangedColumn,
    ChangedTable,
    Consumer,
    Evidence,
    Table,
    in_order,
)
from rehearsal_pipeline.model.snapshot import ValueCounts
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.sandbox.introspect import read_publications, read_table
from rehearsal_pipeline.sql.names import NAME_BYTES, truncate
from rehearsal_pipeline.stages.evidence import source_gaps
from rehearsal_pipeline.stages.evidence.inputs import Assembled, Inputs, role_as_owner, roles_on
from rehearsal_pipeline.stages.evidence.warehouse import examine_elsewhere

if TYPE_CHECKING:
    from rehearsal_pipeline.stages.evidence.catalog import CatalogEvidence


def column_evidence(operation: Operation, inputs: Inputs) -> Assembled:
    request, experiment, source = operation.request, operation.experiment, inputs.source

    def count_values(script: str) -> ValueCounts | None:
        return inputs.live_source().count_values(script, inputs.settings.statement_timeout)

    qualified, warehouse = experiment.target.table.qualified, None
    from_catalog = _read_catalog(operation, inputs)
    if source.external and from_catalog:
        dataset = from_catalog.datasets[qualified]
        value_facts, warehouse = examine_elsewhere(request, dataset, inputs)
    else:
        may_count = inputs.may_count(qualified)
        value_facts = operation.examine(experiment, count_values if may_count else None)
    table, consumers = column_facts(operation)
    gaps = [
        *experiment.not_loaded.gaps,
        *source_gaps.of_source(source, experiment.sandbox, has_catalog=from_catalog is not None),
        *source_gaps.of_live_source(source, experiment.reach, inputs.queries),
        *value_facts.gaps,
    ]
    owners = [role_as_owner(table.owner)]
    if from_catalog:
        owners = from_catalog.owners.get(table.qualified, [])
        gaps += from_catalog.gaps
        consumers = [c.model_copy(update=from_catalog.views.get(c.id)) for c in consumers]
        consumers += from_catalog.consumers
    scope = operation.dbt.scope if operation.dbt else None
    if scope:
        consumers += scope.consumers
        if len(scope.project.files) > 1:  # else it is the empty project that builds our package
            gaps += scope.gaps()
    view_name = request.completes.view_name if request.completes else _free_view_name(experiment)
    evidence = Evidence(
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
        roles=roles_on([table], experiment.sandbox),
        downstream_owners=tuple(from_catalog.downstream_owners if from_catalog else ()),
        policy=inputs.policy,
        dbt=scope.facts if scope else None,
        consumers=tuple(sorted([*consumers, *inputs.queries], key=lambda consumer: consumer.id)),
        gaps=in_order(gaps),
    )
    remarks = list(source_gaps.remarks(request, experiment))
    return Assembled(evidence, from_catalog, remarks, value_facts.counted, warehouse)


def column_facts(operation: Operation) -> tuple[Table, list[Consumer]]:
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


def _read_catalog(operation: Operation, inputs: Inputs) -> "CatalogEvidence | None":
    if inputs.catalog is None:
        return None
    from rehearsal_pipeline.stages.evidence.catalog import read_catalog

    external = inputs.source.external
    return read_catalog(
        inputs.catalog,
        operation.experiment,
        database=inputs.database,
        given=external.urn if external else operation.request.detected or inputs.settings.dataset,
        rebuilt=inputs.source.origin == "catalog",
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
