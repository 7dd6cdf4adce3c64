"""Bring the forge to what a proof calls for."""

from rehearsal_pipeline.model.delivery import Delivery
from rehearsal_pipeline.model.errors import Refused
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.stages.settings import Settings


def deliver(proof: Proof, settings: Settings) -> Delivery:
    raise Refused("Pull requests cannot be opened yet.")
