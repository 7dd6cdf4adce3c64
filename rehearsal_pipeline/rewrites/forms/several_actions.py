"""An ALTER TABLE with several actions is taken apart, in the order in which they take effect."""

from rehearsal_pipeline.rewrites.forms.base import Replacement, Stalling
from rehearsal_pipeline.sql.files.alter import actions_of
from rehearsal_pipeline.sql.syntax import try_parse


def one_by_one(stalling: Stalling) -> Replacement | None:
    actions = actions_of(stalling.sql, try_parse(stalling.sql))
    if len(actions) < 2:
        return None
    # Rows that are written while NOT NULL is being checked need the new default already.
    actions.sort(key=lambda each: each.action in ("AT_SetNotNull", "AT_AddConstraint"))
    return Replacement(instead=[stalling.ours(action.sql) for action in actions])
