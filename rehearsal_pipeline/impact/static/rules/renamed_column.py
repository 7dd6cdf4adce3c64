"""Judge a statement that resolves on both sides of a rename."""

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.reach.names_as_data import exposure, relabelled
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.normal_form import meaning
from rehearsal_pipeline.impact.resolve.reasons import other_labels
from rehearsal_pipeline.impact.resolve.resolution import Pair
from rehearsal_pipeline.impact.static.rules.names_as_data import judge_lookup, judge_renamed_key
from rehearsal_pipeline.impact.static.rules.rebinding import rebinding
from rehearsal_pipeline.model.message import message


def judge_rename(pair: Pair, target: Target, *, labels: bool, in_records: bool) -> Assessment:
    before, after, schema = pair.before, pair.after, target.schema
    assert before.tree and after.tree
    if before.tree is not after.tree and meaning(before.tree, schema) != meaning(
        after.tree, schema
    ):
        unexplained = Assessment("changes", message("resolves_differently"))
        return rebinding(pair, target, SchemaDelta()) or unexplained
    was, now = trees.labels(before.tree), trees.labels(after.tree)
    if labels and was != now:
        return Assessment("changes", other_labels(was, now))
    renamed = relabelled(before.rewritten, after.rewritten)
    exposed = exposure(before.rewritten, target, renamed, in_records=in_records)
    if exposed in ("certain", "possible"):
        return judge_renamed_key(before, target, is_certain=exposed == "certain")
    return judge_lookup(exposed, target)
