"""What of an offer may be handed to people."""

from dataclasses import replace

from rehearsal_pipeline.migration_tools.by_hand import by_hand
from rehearsal_pipeline.migration_tools.single_file import MigrationFile
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.sql.redaction.secrets import is_masked


def as_offered(proof: Proof, file: MigrationFile) -> Proof:
    """A script with a masked password would set the password to the mask."""
    offer, why = replace(proof.offer, by_hand=by_hand(file)), message("script_holds_password")
    if offer.safe_form and is_masked(offer.safe_form.sql):
        offer = replace(offer, safe_form=None, why_no_safe_form=(why,))
    if offer.undo and is_masked(offer.undo.sql):
        offer = replace(offer, undo=None, why_no_undo=why)
    return replace(proof, offer=offer)
