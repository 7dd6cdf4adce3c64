"""Patch a consumer for a change of type, by casting the column back to its old type."""

from dataclasses import replace

from rehearsal_pipeline.impact.reach.outputs import (
    OutputTarget,
)
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED
from rehearsal_pipeline.impact.resolve.resolution import Context, Pair, Resolution, resolve
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.patching.candidates import Recaster, Style
from rehearsal_pipeline.patching.prove import MAX_CORRECTIONS, Destination, NotProven, Patcher
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.syntax import Unreadable


class CastPatcher(Patcher):
    """For a change of type. It keeps the fewest casts with which the statement is unaffected."""

    def _needs_patch(
        self,
        pair: Pair,
        context: Context,
        places: list[Destination],
        flow: OutputTarget,
        *,
        labels: bool,
    ) -> bool:
        flow = replace(flow, takes_new_values=False)
        if pair.before.failure or self.analysis.own(pair, labels=labels, flow=flow) == UNAFFECTED:
            return False
        return not self._is_unaffected(pair.before, pair.before.sql, context)

    def _statement(
        self, pair: Pair, context: Context, places: list[Destination], *, labels: bool
    ) -> list[Edit]:
        before = pair.before
        try:
            edits = Recaster(before, self.target, None, labels=True).edits(
                Style(inner_labels=True), set()
            )
        except Unreadable as error:
            raise NotProven(message("patch_unparsed")) from error
        if not edits or not self._is_unaffected(before, apply_edits(before.sql, edits), context):
            raise NotProven(
                message(
                    "patch_cast_is_not_enough", column=self.target.old, type=self.target.column.type
                )
            )
        for edit in edits[:MAX_CORRECTIONS]:
            fewer = [other for other in edits if other != edit]
            edits = (
                fewer
                if self._is_unaffected(before, apply_edits(before.sql, fewer), context)
                else edits
            )
        return edits

    def _is_unaffected(self, before: Resolution, sql: str, context: Context) -> bool:
        pair = Pair(context, before, resolve(self.analysis.after, sql, context))
        flow = OutputTarget("client", takes_new_values=False)  # a cast back fits only old values
        return self.analysis.own(pair, labels=True, flow=flow).effect == "unaffected"
