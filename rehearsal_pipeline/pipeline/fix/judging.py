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
from rehearsal_pipeline.pipeline.safe_form import stalls_in
from rehearsal_pipeline.report.migration.way_back import DOWN_RULES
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


def acceptances_for(step: Proof, written: Proof) -> tuple[str, ...]:
    """Comments for a step's file: what the team has accepted, and what the whole does not do."""
    assert written.evidence
    theirs = {(each.rule, each.table): each.accepted for each in written.hazards}
    made = {o.name for o in written.evidence.changed_objects if o.change == "added" and not o.part}
    reasons = {}
    for hazard in (each for each in step.hazards if not each.accepted):
        table = spell(*hazard.table.split(".", 1)) if hazard.table else ""
        if accepted := theirs.get((hazard.rule, hazard.table)):
            reason = accepted.reason if hazard.rule not in STALLS else None
        elif hazard.rule in STALLS:
            reason = _REASON if hazard.table in made else None
        else:
            is_theirs = any(rule == hazard.rule and t in (hazard.table, None) for rule, t in theirs)
            reason = _REASON if hazard.rule in _OF_A_STEP_ALONE and not is_theirs else None
        reasons[f"{hazard.rule} {table}".strip()] = reason
    before = _effects(written)
    for consumer, (effect, accepted_because) in _effects(step).items():
        was, reason = before.get(consumer, ("unaffected", None))
        if was == "unaffected" and effect != "breaks":
            reason = _REASON
        if not accepted_because and len(consumer.split()) == 1:
            reasons[consumer] = reason
    accepting = ((what, reason) for what, reason in reasons.items() if reason)
    return tuple(comment(f"rehearsal: accept {what} because {why}") for what, why in accepting)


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
    known = {(each.rule, each.table) for each in written.hazards if not each.accepted}
    known |= {(rule, None) for rule, _ in known}
    for hazard in (each for each in step.hazards if not each.accepted):
        is_new = (hazard.rule, hazard.table) not in known
        if is_new or hazard in stalls_in(step) or hazard.rule in DOWN_RULES:
            yield hazard.reason
    before = _effects(written)
    for finding in step.impact.having(NOT_SAFE):
        was = before.get(finding.id, ("unaffected", None))[0]
        if not _effects(step)[finding.id][1] and severity(finding.effect) > severity(was):
            yield message("rewrite_is_worse_for", consumer=finding.id, reason=finding.reason)
    if severity_of_state(step.state) > severity_of_state(written.offer.safe_form.verdict):
        yield step.reason
