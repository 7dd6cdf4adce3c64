"""The safe form and the undo that `check` offers, as JSON and in words."""

from typing import Any

from rehearsal_pipeline.model.hazards import STALLS, Hazard
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.safe_form import Step
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.files.migration_file import headline

SAFE_SQL, UNDO_SQL = "safe.sql", "undo.sql"


def offered_files(proof: Proof) -> dict[str, str]:
    scripts = {SAFE_SQL: proof.offer.safe_form, UNDO_SQL: proof.offer.undo}
    return {name: script.sql for name, script in scripts.items() if script}


def is_safe_form(proof: Proof) -> bool:
    """Whether the migration that was judged is itself one that Rehearsal wrote."""
    return isinstance(proof.request, MigrationRequest) and bool(proof.request.gives_up)


def safe_form_of(proof: Proof, names: ConsumerNames) -> dict[str, Any] | None:
    """None, unless the migration stalls."""
    form, why_not = proof.offer.safe_form, proof.offer.why_no_safe_form
    if not (form or why_not):
        return None
    steps = [step for step in form.steps if step.kind != "setting"] if form else []
    verdict = form.verdict if form else None
    return {
        "verdict": verdict,
        "text": in_words(message("offer_safe_form", verdict=verdict, steps=len(steps))),
        "steps": list(map(_step, steps)),
        "gives_up": list(map(names.in_words, form.gives_up if form else ())),
        "how": in_words(_how_to_get(proof)) if form else None,
        "why_not": list(map(names.in_words, why_not)),
    }


def _step(step: Step) -> dict[str, Any]:
    first, *others = statements = [statement.sql for statement in step.statements]
    told = message("offer_step", statement=headline(first), others=len(others))
    return {
        "text": step.purpose or in_words(told),
        "in_transaction": step.kind == "transaction",
        "statements": statements,
    }


def _how_to_get(proof: Proof) -> Message:
    if is_safe_form(proof):
        return message("offer_is_the_migration")
    return proof.offer.by_hand or message("offer_how")


def undo_of(proof: Proof, names: ConsumerNames) -> dict[str, Any] | None:
    """None, unless one was looked for."""
    undo, why_not = proof.offer.undo, proof.offer.why_no_undo
    if not (undo or why_not):
        return None
    told = message("offer_undo", has_one=bool(undo), is_teams=bool(undo and undo.is_teams))
    return {
        "text": in_words(told),
        "loses": list(map(names.in_words, undo.loses if undo else ())),
        "why_not": names.in_words(why_not) if why_not else None,
    }


def way_out_of(hazard: Hazard, proof: Proof) -> Message:
    """A safe form that has been run is worth more than advice on writing one."""
    if not (hazard.rule in STALLS and proof.offer.safe_form):
        return hazard.way_out
    table = hazard.way_out.params.get("table", hazard.table)
    can_fix = proof.offer.by_hand is None
    return message("way_out_by_safe_form", can_fix=can_fix, rule=hazard.rule, table=table)
