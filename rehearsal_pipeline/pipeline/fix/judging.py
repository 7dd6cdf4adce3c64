"""Hold the files of a safe form against the migration that they replace."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rehearsal_pipeline.migration_tools.drafts import Texts
from rehearsal_pipeline.migration_tools.tool import Migration, Tool
from rehearsal_pipeline.model.hazards import STALLS
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE, Effect, severity
from rehearsal_pipeline.model.verdict import severity as severity_of_state
from rehearsal_pipeline.pipeline.fix.errors import CannotFix
from rehearsal_pipeline.pipeline.safe_form import stalls_in
from rehearsal_pipeline.report.migration.way_back import DOWN_RULES
from rehearsal_pipeline.sql.files.accepting import sealed
from rehearsal_pipeline.sql.names import comment, spell

# Judged by itself, a step takes the work of the earlier steps for the team's data.
_OF_A_STEP_ALONE = ("depends_on_rows", "destroys_data", "no_application")
_REASON = "it is one step of a safe form, which was judged as a whole and has no such finding"


def as_read(tool: Tool, texts: Texts, path: Path) -> list[Migration]:
    """What the tool would make of `path`, if these files were written."""
    with tempfile.TemporaryDirectory(prefix="rehearsal-fix-") as scratch:

        def copy_of(real: Path) -> Path:
            return Path(scratch, *Path(os.path.abspath(real)).parts[1:])  # noqa: PTH100

        for real, text in texts.items():
            copy_of(real).parent.mkdir(parents=True, exist_ok=True)
            copy_of(real).write_text(text, "utf-8")
        real_paths = {copy_of(real): real for real in texts}
        copy = type(tool)(copy_of(tool.folder), tool.placeholders, home=tool.folder)
        return [
            replace(each, path=path, down_path=each.down_path and real_paths[each.down_path])
            for each in copy.read(copy_of(path), texts[path])
        ]


def acceptances_for(step: Proof, written: Proof, sql: str) -> tuple[str, ...]:
    """Comments for a step's file: what the team has accepted, and what the whole does not do."""
    assert written.evidence
    theirs = {(each.rule, each.table): each.accepted for each in written.hazards}
    # By rule alone, since a step may know the table by its new name, or by a partition's.
    still_open = {each.rule for each in written.hazards if not each.accepted}
    ours = sealed(_REASON, sql)
    made = {o.name for o in written.evidence.changed_objects if o.change == "added" and not o.part}
    reasons = {}
    for hazard in (each for each in step.hazards if not each.accepted):
        table = spell(*hazard.table.split(".", 1)) if hazard.table else ""
        if accepted := theirs.get((hazard.rule, hazard.table)):
            reason = accepted.reason if hazard.rule not in STALLS else None
        elif hazard.rule in STALLS:
            reason = ours if hazard.table in made else None
        else:
            is_ours = hazard.rule in _OF_A_STEP_ALONE and hazard.rule not in still_open
            reason = ours if is_ours else None
        reasons[f"{hazard.rule} {table}".strip()] = reason
    before = _effects(written)
    for consumer, (effect, accepted_because) in _effects(step).items():
        was, reason = before.get(consumer, ("unaffected", None))
        if was == "unaffected" and effect != "breaks":
            reason = ours
        if not accepted_because and len(consumer.split()) == 1:
            reasons[consumer] = reason
    accepting = ((what, reason) for what, reason in reasons.items() if reason)
    return tuple(comment(f"rehearsal: accept {what} because {why}") for what, why in accepting)


def findings_left_behind(steps: list[Proof], written: Proof) -> Iterator[Message]:
    """The migration's open findings that no step has, as VALIDATE alone does not depend on rows.

    Raises CannotFix where a note would be too little.
    """
    shown = {each.rule for step in steps for each in step.hazards if not each.accepted}
    for hazard in written.hazards:
        if hazard.accepted or hazard.rule in (*shown, *STALLS, *DOWN_RULES):
            continue
        if hazard.rule not in ("depends_on_rows", "no_application"):
            raise CannotFix(message("fix_hides_finding", finding=hazard.reason))
        yield message("fix_finding_still_holds", finding=hazard.reason)


def _effects(proof: Proof) -> dict[str, tuple[Effect, str | None]]:
    """Of the consumers that are not safe, each with the reason for which that is accepted."""
    assert proof.impact
    found = {}
    for finding in proof.impact.having(NOT_SAFE):
        accepted = proof.as_written.accepted.get(finding.id) if proof.as_written else None
        accepted = accepted or finding.accepted
        found[finding.id] = (finding.effect, accepted.reason if accepted else None)
    return found


def faults_of(step: Proof, written: Proof) -> Iterator[Message]:
    """Why that file must not be written."""
    assert step.impact and written.offer.safe_form
    known = {each.rule for each in written.hazards if not each.accepted}
    for hazard in (each for each in step.hazards if not each.accepted):
        if hazard.rule not in known or hazard in stalls_in(step) or hazard.rule in DOWN_RULES:
            yield hazard.reason
    before, now = _effects(written), _effects(step)
    for finding in step.impact.having(NOT_SAFE):
        was = before.get(finding.id, ("unaffected", None))[0]
        if not now[finding.id][1] and severity(finding.effect) > severity(was):
            yield message("rewrite_is_worse_for", consumer=finding.id, reason=finding.reason)
    if severity_of_state(step.state) > severity_of_state(written.offer.safe_form.verdict):
        yield step.reason
