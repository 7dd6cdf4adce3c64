"""The checks of a contract."""

from rehearsal_pipeline.impact.trials.compare import Observer
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.impact import severity
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.operations.contract import Contract
from rehearsal_pipeline.sandbox.introspect_parts import read_parts
from rehearsal_pipeline.sandbox.parts import PartKind, Parts, compare_parts, kind_of
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.stages.rehearsal.database import RehearsalDatabase, checksum

_ACCESS: tuple[PartKind, ...] = ("kind", "owner", "options", "settings", "grants", "owner_grants")


def contract_checks(
    database: RehearsalDatabase, original: Session, contract: Contract, script: str
) -> list[Check]:
    """`original` is a copy of the database on which the contract has not run."""
    return [
        _keeps_rows(database, original),
        _consumers_as_signed(database, contract, script),
        _keeps_grants(original, database.session),
        _takes_new_row(database),
    ]


def _keeps_rows(database: RehearsalDatabase, original: Session) -> Check:
    assert database.contract
    target = database.experiment.target
    column = f"{target.table.qualified}.{target.old}"
    faults = database.row_faults()
    if database.contract.survives:
        old_value, new_value = database.contract.survives
        before = checksum(original, target.table.quoted, old_value)
        if checksum(database.session, target.table.quoted, new_value) != before:
            faults.append(message("values_not_carried_over", column=column))
    passed = message("contract_keeps_rows", column=column)
    return judged("rows_carried_over", faults, passed, message("contract_loses_data"))


def _consumers_as_signed(database: RehearsalDatabase, contract: Contract, script: str) -> Check:
    signed = {finding.id: finding for finding in database.impact.findings}
    replaced = {patch.id for patch in database.plan.patches if patch.patched_sql}
    findings = contract.judge_script(database.evidence, script, replaced).findings
    return judged(
        "consumers_as_planned",
        (
            message("about", subject=name, what=finding.reason)
            for name, finding in findings.items()
            if name not in signed or severity(finding.effect) > severity(signed[name].effect)
        ),
        message("consumers_fare_as_planned"),
        message("consumers_fare_worse"),
    )


def _keeps_grants(original: Session, changed: Session) -> Check:
    before, after = _access(original), _access(changed)
    return judged(
        "grants_kept",
        (
            message("access_part_changed", object=name.object, part=name.label)
            for name, change in compare_parts(before, after).items()
            if change.kind != "kind"
            and kind_of(before, name.object)
            and kind_of(after, name.object)
        ),
        message("contract_keeps_access"),
        message("contract_changes_access"),
    )


def _access(session: Session) -> Parts:
    """Without the grants on single columns, which a contract moves or drops with the column."""
    return {name: part for name, part in read_parts(session, _ACCESS).items() if not part.column}


def _takes_new_row(database: RehearsalDatabase) -> Check:
    name = "write_after_contract"
    experiment = database.experiment
    table = experiment.target.table
    after = Observer(database.session, experiment.schema)
    after.conversion = experiment.target.conversion
    probes = experiment.databases(after, experiment.gone).probes
    row = probes.fresh_row(table)
    in_new_shape = probes.changed(row) if row else None
    if row is None or in_new_shape is None:
        return database.unproven_write(name)
    failure = database.write(*row.parents, in_new_shape.insert())
    if failure is None and not database.has_new_row:
        return database.unproven_write(name, diverted=True)
    return judged(
        name,
        [failure.condition] if failure else [],
        message("contracted_table_takes_row", table=table.qualified),
        message("contracted_table_refuses_row", table=table.qualified),
    )
