"""The statements of a function's body, for following a value through it."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.reach.branches import KnownFacts
from rehearsal_pipeline.impact.reach.outputs import OutputTarget, flow_of_fragment
from rehearsal_pipeline.impact.reach.routines import Code
from rehearsal_pipeline.impact.resolve.resolution import Pair
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.sandbox.schema import Trigger


def statements_in(
    analysis: CallAnalysis, code: Code, trigger: Trigger | None
) -> Iterator[tuple[Pair, OutputTarget]]:
    scope_builder = analysis.scope_builder(code, trigger)
    for fragment in code.fragments:
        for pair, _ in analysis.fragment_pairs(fragment, scope_builder, KnownFacts()):
            yield pair, flow_of_fragment(fragment, scope_builder, analysis.target, pair.before)
