"""Judge the user's own ALTER TABLE of one column, beside the safe form that is planned for it."""

from dataclasses import dataclass

from rehearsal_pipeline.findings.accepting import Accepting
from rehearsal_pipeline.findings.collect import MigrationFindings
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.findings.stalls import read_under_locks
from rehearsal_pipeline.model.hazards import NO_APPLICATION, SHOWING_THE_APPLICATION, Hazard
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.proof import AsWritten, Proof
from rehearsal_pipeline.model.records.impact import Advice
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.safe_form import Offer
from rehearsal_pipeline.policy.decision import decide
from rehearsal_pipeline.rewrites.undo.offer import undo_for
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sql.files.migration_file import Part, only_statement, read_migration
from rehearsal_pipeline.stages.evidence.collect import LoadedEvidence


class NotAlone(Exception):
    """What stands around the statement has a fault of its own, so the whole has to be judged."""


@dataclass(frozen=True)
class LoneStatement:
    """What it does by itself, found as for any migration."""

    part: Part
    written: MigrationRequest
    found: list[Hazard | Advice]
    refusal: Message | None
    examples: dict[str, dict[str, str | None]]
    schema: Schema
    needs_application: bool
    offer: Offer


def run_lone_statement(written: MigrationRequest, collected: LoadedEvidence) -> LoneStatement:
    """Before any rows are generated in the sandbox."""
    evidence, inputs = collected.evidence, collected.inputs
    part = only_statement(read_migration(written.up))
    assert part
    with collected.operation.sandbox.branch() as branch:
        run = MigrationRun(branch, written.up_script, role=None)
        findings = MigrationFindings(run, written.down_script)
        failed, way_back = run.execution.refusal, findings.way_back
        if (failed and failed.step.part != part) or (way_back and way_back.unjudged):
            raise NotAlone
        counted = inputs.counted(findings.counts if evidence.values is None else ())
        if evidence.values == "clean":  # the evidence has counted the values already
            counted = {count.sql: False for count in findings.counts}
        counted |= inputs.known_counts(findings.counts)
        found = findings.found(inputs.small(read_under_locks(run)), counted)
        refusal = None
        if failed:
            refusal = message("refused_with", condition=failed.error)
        elif evidence.values == "failing":  # the source's values refuse what ours let through
            refusal = message("value_not_convertible")
        is_only_longer = bool(run.scope.harmful) and not run.needing_the_application
        is_whole = evidence.schema_origin == "database"
        undo, why_no_undo = undo_for(findings, written.down_script, has_whole_schema=is_whole)
        offer = Offer(undo=undo, why_no_undo=why_no_undo)
        return LoneStatement(
            part, written, found, refusal, findings.examples, run.before, not is_only_longer, offer
        )


def as_written(proof: Proof, statement: LoneStatement) -> AsWritten:
    evidence, impact, packet, seen = (
        proof.evidence,
        proof.impact,
        proof.packet,
        proof.evidence_notes.seen,
    )
    part = statement.part
    assert evidence and impact and packet
    hazards = [each for each in statement.found if isinstance(each, Hazard)]
    if statement.needs_application and not (seen and seen.statements):
        hazards.append(
            Hazard(
                rule="no_application",
                table=evidence.table.qualified,
                line=part.line,
                reason=NO_APPLICATION,
                way_out=SHOWING_THE_APPLICATION,
            )
        )
    accepting = Accepting(proof.request.accepts, evidence.policy, statement.schema)
    hazards = list(map(accepting.hazard, hazards))
    findings = list(map(accepting.finding, impact.findings))
    return AsWritten(
        sql=part.sql,
        refusal=statement.refusal,
        hazards=tuple(hazards),
        decision=decide(evidence, impact, packet.plan, hazards),
        line=part.line,
        down=statement.written.down,
        tool=statement.written.tool,
        advice=(
            *(each for each in statement.found if isinstance(each, Advice)),
            *accepting.advice(),
        ),
        accepted={finding.id: finding.accepted for finding in findings if finding.accepted},
        refused_rows=statement.examples,
    )
