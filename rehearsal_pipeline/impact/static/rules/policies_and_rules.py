"""Judge a statement by the policies and rules that the change drops.

They show only once PostgreSQL has rewritten the statement.
"""

from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment
from rehearsal_pipeline.impact.resolve.resolution import Pair, Resolution
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sql.tree import walk


def judge_lost_rewrites(pair: Pair, delta: SchemaDelta, schema: Schema) -> Assessment:
    before, after = pair.before, pair.after

    def dropped(kind: str, tables: set[int]) -> tuple[Message, ...]:
        names = sorted(
            (attached.name, schema.relations[attached.table].qualified)
            for attached in delta.attachments
            if attached.kind == kind and attached.table in tables
        )
        return tuple(message("object_on_table", name=name, table=table) for name, table in names)

    if delta.lost_a_policy and _policy_nodes(before) != _policy_nodes(after):
        tables = delta.lost_a_policy & trees.relations_in(before.rewritten)
        policies = dropped("policy", tables or delta.lost_a_policy)
        return Assessment("changes", message("loses_policies", policies=policies))
    ruled = {attached.table for attached in delta.attachments if attached.kind == "rule"}
    if ruled and (tables := ruled & trees.relations_in(before.tree)):
        was, now = ([(w.table, w.event) for w in side.writes] for side in (before, after))
        if was != now or len(before.rewritten) != len(after.rewritten):
            return Assessment("changes", message("loses_rules", rules=dropped("rule", tables)))
    return UNAFFECTED


def _policy_nodes(resolution: Resolution) -> list[str]:
    conditions = [
        node.items(name)
        for node in walk(resolution.rewritten)
        for name in ("securityQuals", "withCheckOptions")
    ]
    return [node.tag for node in walk(conditions)]
