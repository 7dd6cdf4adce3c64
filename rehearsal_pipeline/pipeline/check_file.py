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
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Evidence, Gap
from rehearsal_pipeline.model.records.impact import NOT_SAFE, Finding
from rehearsal_pipeline.model.records.results import Check
from rehearsal_pipeline.pipeline.as_written import as_written
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.pipeline.dry_run import Change, dry_run
from rehearsal_pipeline.sql.files.accepting import acceptances_in
from rehearsal_pipeline.sql.files.migration_file import Part, headline, read_migration, substance
from rehearsal_pipeline.sql.files.sections import up_and_down
from rehearsal_pipeline.stages.evidence.sources import MidFile
from rehearsal_pipeline.stages.request.contract_link import with_earlier
from rehearsal_pipeline.stages.request.parse import (
    INLINE,
    is_sql,
    parse_change,
    request_for,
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
    parts = read_migration(text, name) if is_sql(text, name) else None
    why = "It is in the down section, which a deployment does not run."
    skipped = tuple(
        UnjudgedStatement(p.line, p.headline, why) for p in parts or () if p.role == "down"
    )
    comments = tuple(acceptances_in(up_and_down(text, Path(name)).up)) if parts is not None else ()
    accepts = tuple(acceptance for _, acceptance in comments)
    if parts is not None and (
        not _is_lone(substance(parts), inline=name == INLINE) or _setting_fails(parts, settings)
    ):
        checked = _check_in_order(name, parts, accepts, settings)
        return replace(checked, skipped=skipped, acceptances=comments)
    request, statement = parse_change(text, name)
    request = request.model_copy(update={"accepts": accepts})
    proof = preview(with_earlier(Workspace(settings), request), statement, settings)
    line = substance(parts)[0].line if parts else None
    return FileCheck(
        name, (ChangeInFile(line, proof),), skipped=skipped, acceptances=comments, is_lone=True
    )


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
    judged, unjudged = list[ChangeInFile](), run.unjudged
    harmed, broken_before = set[str](), run.broken_before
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
        hidden = (failing & harmed) | (
            failing - broken_before if change.follows_unjudged else set()
        )
        broken_before |= failing - hidden
        harmed |= {finding.id for finding in findings if finding.effect in NOT_SAFE}
        proof = _doubting(proof, hidden) if hidden else proof
        judged.append(ChangeInFile(change.line, proof, frozenset(hidden), change.name_reused))
    return FileCheck(name, tuple(judged), tuple(sorted(unjudged, key=lambda found: found.line)))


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
        settings = MidFile.model_construct(**fields)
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
    text = "Earlier statements alter the table, so its columns were not compared with the catalog."
    gaps.append(Gap(severity="blind_spot", code="catalog_behind", text=text))
    if change.renamed:
        text = "The catalog knows this column by an earlier name, so its lineage was not followed."
        gaps.append(Gap(severity="missing", code="catalog_behind", text=text))
    return evidence.model_copy(update={"gaps": tuple(gaps)})


def _findings(proof: Proof) -> list[Finding]:
    return [*(proof.impact.findings if proof.impact else ()), *proof.impact_notes.out_of_reach]


def _doubting(proof: Proof, hidden: set[str]) -> Proof:
    """A consumer that the file has broken by now shows nothing about this change."""
    assert proof.rehearsal and proof.rollback
    text = (
        f"{count(len(hidden), 'consumer')} could not be tried, since the earlier statements "
        f"leave {'it' if len(hidden) == 1 else 'them'} failing."
    )
    doubt = Check(name="earlier_statements", outcome="unknown", text=text)
    rehearsal = proof.rehearsal.model_copy(update={"checks": (*proof.rehearsal.checks, doubt)})
    rollback = proof.rollback.model_copy(update={"parents": parents(rehearsal)})
    return replace(proof, rehearsal=rehearsal, rollback=rollback)
