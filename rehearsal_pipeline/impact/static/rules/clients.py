"""What a query's finding becomes, once it is known how its program builds it and reads its rows."""

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.static.queries import is_of_sqlc
from rehearsal_pipeline.impact.static.unresolved import may_reach
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import Effect, Finding
from rehearsal_pipeline.sql.queries.placeholders import for_server


def for_its_client(query: Consumer, finding: Finding, reach: Reach) -> Finding:
    def instead(effect: Effect, reason: Message) -> Finding:
        about = Assessment(effect, reason).about(query.kind)
        return finding.model_copy(update={"effect": effect, "reason": about, "widens": False})

    if finding.widens and query.origin == "query_file" and is_of_sqlc(query.definition):
        return instead("unaffected", message("sqlc_names_old_columns"))
    if finding.widens and query.reads_by_position:
        return instead("unknown", message("gains_columns_read_by_position"))
    is_our_guess = query.is_built and finding.effect == "already_broken"
    if is_our_guess and may_reach(for_server(query.definition), reach):
        return instead("unknown", message("pieces_do_not_resolve"))
    return finding
