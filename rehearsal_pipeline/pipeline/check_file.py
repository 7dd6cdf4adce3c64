"""`rehearsal check` on a migration file: preview each column change where the file reaches it."""

import logging
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.file_check import ChangeInFile, FileCheck, UnjudgedStatement
from rehearsal_pipeline.model.hazards import Acceptance
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import NOT_SAFE, Finding
from rehearsal_pipeline.model.records.results import Check
from rehearsal_pipeline.pipeline.as_written import as_written
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.pipeline.dry_run import Change, dry_run
from rehearsal_pipeline.sql.files.accepting import acceptances_in
from rehearsal_pipeline.sql.files.migration_file import Part, headline, parts_of, substance
from rehearsal_pipeline.sql.files.sections import up_and_down
from rehearsal_pipeline.stages.evidence.gaps import blind_spot, missing
from rehearsal_pipeline.stages.evidence.sources import SettingsWithStatements
from rehearsal_pipeline.stages.request.contract_link import with_earlier
from rehearsal_pipeline.stages.request.parse import (
    INLINE,
    is_sql,
    only_change_in,
    request_for,
    request_in,
    text_and_name,
)
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_USUAL_TIMEOUT = re.compile(
    r"(?i:set\s+(local\s+)?(lock|statement)_timeout\s*(=|to))\s*(\d{1,7}|'\d{1,4} ?(ms|s|min)?')"
)


def check_change(given: str, settings: Settings) -> FileCheck:
    """`given` is a file's name or the text itself: a request, one statement or a migration."""
    text, name = text_and_name(given)
    if not is_sql(text, name):
        request = with_earlier(Workspace(settings), request_in(text, name))
        return FileCheck(
            name, (ChangeInFile(None, preview(request, None, settings)),), is_lone=True
        )
    sections = up_and_down(text, Path(name))
    parts = parts_of(sections)
    why = "It is in the down section, which a deployment does not run."
    skipped = tuple(UnjudgedStatement(p.line, p.headline, why) for p in parts if p.role == "down")
    comments = tuple(acceptances_in(sections.up))
    accepts = tuple(acceptance for _, acceptance in comments)
    if _is_lone(substance(parts), inline=name == INLINE) and not _setting_fails(parts, settings):
        request, part = only_change_in(parts)
        proof = preview(request.model_copy(update={"accepts": accepts}), part.sql, settings)
        checked = FileCheck(name, (ChangeInFile(part.line, proof),), is_lone=True)
    else:
        checked = _check_in_order(name, parts, accepts, settings)
    return replace(checked, skipped=skipped, acceptances=comments)


def _is_lone(parts: list[Part], *, inline: bool) -> bool:
    """Whether it is meant as one change, which is invalid input if it does not fit the source."""
    if len(parts) != 1 or parts[0].why:
        return False
    if parts[0].syntax_error:
        return inline or parts[0].sql.lower().startswith("alter")
    actions = parts[0].actions
    return len(actions) == 1 and bool(request_for(actions[0])) and not actions[0].if_exists


def _setting_fails(parts: list[Part], settings: Settings) -> bool:
    """A lone change is proven without the settings around it, which PostgreSQL may refuse."""
    unusual = [p for p in parts if p.role == "harmless" and not _USUAL_TIMEOUT.fullmatch(p.sql)]
    return bool(unusual and settings.source and dry_run(unusual, settings).unjudged)


def _check_in_order(
    name: str, parts: list[Part], accepts: tuple[Acceptance, ...], settings: Settings
) -> FileCheck:
    run = dry_run(parts, settings)
    judged: list[ChangeInFile] = []
    unjudged = run.unjudged
    harmed: set[str] = set()
    broken_before = run.broken_before
    for change in run.changes:
        log.info("Judging the change at line %d", change.line)
        try:
            proof = _preview(change, Path(name).name, accepts, settings)
        except InvalidRequest as error:
            why = f"PostgreSQL refuses it ({change.refusal})." if change.refusal else str(error)
            unjudged.append(
                UnjudgedStatement(change.line, headline(change.sql), why, bool(change.refusal))
            )
            continue
        findings = _findings(proof)
        failing = {f.id for f in findings if f.effect not in NOT_SAFE and f.sqlstate}
        hidden = failing & harmed
        if change.follows_unjudged:
            hidden |= failing - broken_before
        broken_before |= failing - hidden
        harmed |= {finding.id for finding in findings if finding.effect in NOT_SAFE}
        if hidden:
            proof = _with_untried_consumers(proof, hidden)
        judged.append(ChangeInFile(change.line, proof, frozenset(hidden), change.name_reused))
    return FileCheck(name, tuple(judged), tuple(sorted(unjudged, key=lambda each: each.line)))


def _preview(
    change: Change, name: str, accepts: tuple[Acceptance, ...], settings: Settings
) -> Proof:
    remarks = [f"This is the change at line {change.line} of {name}, and not the whole file."]
    if change.preceding:
        fields = {**dict(settings), "file_name": name, "preceding": change.preceding}
        # The source has not been through the earlier statements, so its rows may not fit.
        if settings.sample_rows:
            fields["sample_rows"] = 0
            remarks.append("No rows were sampled, because earlier statements alter the schema.")
        if settings.count_values_in and not change.values_intact:
            fields["count_values_in"] = ()
            remarks.append("No values were counted, because earlier statements may alter them.")
        settings = SettingsWithStatements.model_construct(**fields)
    request = change.request.model_copy(update={"accepts": accepts})
    proof = preview(request, None, settings, amend=partial(_with_catalog_behind, change))
    notes = proof.evidence_notes
    return replace(
        proof,
        as_written=as_written(proof, change.sql, change.refusal),
        evidence_notes=notes.model_copy(update={"remarks": (*remarks, *notes.remarks)}),
    )


def _with_catalog_behind(change: Change, evidence: Evidence) -> Evidence:
    """The catalog shows the table as it was before the file, which is no inconsistency.

    A true one is not lost: whatever first altered the table either met it, or was not judged.
    """
    if not (evidence.dataset and change.table_altered):
        return evidence
    gaps = [gap for gap in evidence.gaps if gap.code != "schema_mismatch"]
    table = evidence.table.qualified
    gaps.append(blind_spot("catalog_behind", message("gap_catalog_behind", table=table)))
    if change.renamed:
        text = message("gap_catalog_has_earlier_name", column=f"{table}.{evidence.column}")
        gaps.append(missing("catalog_behind", text))
    return evidence.model_copy(update={"gaps": tuple(gaps)})


def _findings(proof: Proof) -> list[Finding]:
    return [*(proof.impact.findings if proof.impact else ()), *proof.impact_notes.out_of_reach]


def _with_untried_consumers(proof: Proof, hidden: set[str]) -> Proof:
    """A consumer that the file has broken by now shows nothing about this change."""
    assert proof.rehearsal and proof.rollback
    text = message("consumers_left_failing", consumers=len(hidden))
    doubt = Check(name="earlier_statements", outcome="unknown", text=text)
    rehearsal = proof.rehearsal.model_copy(update={"checks": (*proof.rehearsal.checks, doubt)})
    rollback = proof.rollback.model_copy(update={"parents": parents(rehearsal)})
    return replace(proof, rehearsal=rehearsal, rollback=rollback)
