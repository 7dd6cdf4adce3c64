"""The checks of a contract."""

from rehearsal_pipeline.impact.experiment import BeforeAndAfter
from rehearsal_pipeline.impact.trials.compare import Observer
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.impact import severity
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.operations.contract import Contract
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.stages.rehearsal.database import NO_ROW, RehearsalDatabase

_ACCESS = """
    SELECT name, owner, options,
      ARRAY(SELECT grantee::text || privilege_type || is_grantable
        FROM aclexplode(acl) GROUP BY 1 ORDER BY 1)
    FROM (
      SELECT oid::regclass::text, relowner, reloptions, coalesce(relacl,
        acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))
      FROM pg_catalog.pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'S')
      UNION ALL
      SELECT oid::regprocedure::text, proowner, proconfig,
        coalesce(proacl, acldefault('f', proowner))
      FROM pg_catalog.pg_proc WHERE oid >= 16384
    ) o(name, owner, options, acl)"""


def contract_checks(
    rehearsed: RehearsalDatabase, databases: BeforeAndAfter, contract: Contract, script: str
) -> list[Check]:
    return [
        _keeps_rows(rehearsed, databases.before.session, contract),
        _consumers_as_signed(rehearsed, contract, script),
        _keeps_grants(databases.before.session, rehearsed.session),
        _new_row(rehearsed),
    ]


def _keeps_rows(rehearsed: RehearsalDatabase, original: Session, contract: Contract) -> Check:
    before, after = rehearsed.original_contents, rehearsed.contents()
    faults = [f"the rows of {name} changed" for name in before if before[name] != after[name]]
    if survives := contract.end.survives:
        table = rehearsed.experiment.target.table.quoted
        if rehearsed.checksum(table, survives[0], original) != rehearsed.checksum(
            table, survives[1]
        ):
            faults.append("the column's values did not carry over")
    passed = "Every row is kept, and differs only in the column under change."
    return judged("rows_carried_over", faults, passed, "The contract loses data")


def _consumers_as_signed(rehearsed: RehearsalDatabase, contract: Contract, script: str) -> Check:
    signed = {finding.id: finding for finding in rehearsed.impact.findings}
    replaced = {patch.id for patch in rehearsed.plan.patches if patch.patched_sql}
    found = contract.judge_script(rehearsed.evidence, script, replaced).findings
    return judged(
        "consumers_as_planned",
        (
            message("about", subject=name, what=finding.reason)
            for name, finding in found.items()
            if name not in signed or severity(finding.effect) > severity(signed[name].effect)
        ),
        "No consumer fares worse under the contract than the packet says.",
        "Consumers fare worse than the packet says",
    )


def _keeps_grants(original: Session, changed: Session) -> Check:
    was, now = ({row["name"]: row for row in side.records(_ACCESS)} for side in (original, changed))
    return judged(
        "grants_kept",
        (name for name in sorted(was.keys() & now.keys()) if was[name] != now[name]),
        "Every table, view, sequence and function has the owner, options and grants that it had.",
        "These have another owner, other options or other grants",
    )


def _new_row(rehearsed: RehearsalDatabase) -> Check:
    name, experiment = "write_after_contract", rehearsed.experiment
    after = Observer(rehearsed.session, experiment.schema)
    after.conversion = experiment.target.conversion
    changed = experiment.databases(after, experiment.gone)
    row = changed.probes.fresh_row(experiment.target.table)
    written = row and changed.probes.changed(row)
    if row is None or written is None:
        return rehearsed.unproven_write(name)
    fault = rehearsed.write(*row.parents, written.insert())
    if fault == NO_ROW:
        return rehearsed.unproven_write(name, diverted=True)
    return judged(
        name,
        [fault] if fault else [],
        "The changed table takes a new row.",
        "The changed table refuses a new row",
    )
