"""The statements of a function's body, for following a value through it."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.analysis import Analysis
from rehearsal_pipeline.impact.code import Code
from rehearsal_pipeline.impact.flow import Flow, flow_of_fragment
from rehearsal_pipeline.impact.guards import Known
from rehearsal_pipeline.impact.resolution import Pair
from rehearsal_pipeline.sandbox.schema import Trigger


def statements_in(
    analysis: Analysis, code: Code, trigger: Trigger | None
) -> Iterator[tuple[Pair, Flow]]:
    framer = analysis.framer(code, trigger)
    for fragment in code.fragments:
        for pair, _ in analysis.fragment_pairs(fragment, framer, Known()):
            yield pair, flow_of_fragment(fragment, framer, analysis.target, pair.before)
