"""The safe form of a migration as a request of its own, which can be signed."""

from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.pipeline.safe_form import as_request
from rehearsal_pipeline.report.migration.way_back import down_outcome
from rehearsal_pipeline.report.wording import all_in_words
from rehearsal_pipeline.sql.files.sending import as_sent, transactions_of


def signable(written: Proof, name: str) -> MigrationRequest:
    """With the team's down script if that holds, and otherwise with the undo."""
    request, offer = written.request, written.offer
    assert isinstance(request, MigrationRequest)
    if offer.safe_form is None:
        raise InvalidRequest(_why_none(written, name))
    down = offer.undo.sql if offer.undo else None
    # One that is wrong stays if nothing can take its place, and then asks for review.
    if request.down_script and (down_outcome(written) == "restores" or down is None):
        down = _for_psql(request.down_script)
    safe = as_request(offer.safe_form.sql, request, down)
    return safe.model_copy(update={"gives_up": offer.safe_form.gives_up})


def _why_none(written: Proof, name: str) -> str:
    if refusals := [hazard.reason for hazard in written.hazards if hazard.rule == "refused"]:
        return f"{name} has no safe form. {all_in_words(refusals)}"
    if why_not := written.offer.why_no_safe_form:
        return f"{name} has no safe form. {all_in_words(why_not)}"
    return f"{name} has no stall to remove, so it needs no safe form. Submit the SQL as it is."


def _for_psql(script: Script) -> str:
    """With the transactions that its tool gave it."""
    if transactions_of(script) == transactions_of(Script(script.text)):
        return script.text
    return "".join(f"{part.sql};\n" for part in as_sent(script))
