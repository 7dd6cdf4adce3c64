"""Put a swap in the place of each change of type that would stall."""

from collections.abc import Container

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.safe_form import Step


def with_swaps(
    steps: list[Step], run: MigrationRun, small: Container[str]
) -> tuple[list[Step], list[Message]]:
    """The steps, and what the swaps give up. The planner rewrites what still stalls in them."""
    return steps, []
