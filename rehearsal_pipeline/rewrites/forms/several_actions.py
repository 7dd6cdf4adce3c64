"""An ALTER TABLE with several actions is taken apart, in the order in which they take effect."""

from rehearsal_pipeline.rewrites.forms.base import Replacement, Stalling
from rehearsal_pipeline.sql.files.alter import Alteration, actions_of
from rehearsal_pipeline.sql.files.ddl import new_column
from rehearsal_pipeline.sql.syntax import try_parse


def one_by_one(stalling: Stalling) -> Replacement | None:
    actions = actions_of(stalling.sql, try_parse(stalling.sql))
    if len(actions) < 2:
        return None
    # Rows that are written while NOT NULL is being checked need the new default already.
    actions.sort(key=lambda each: each.action in ("AT_SetNotNull", "AT_AddConstraint"))
    # An old key can then stay until the index on the new column is built.
    if {each.action for each in actions} == {
        "AT_DropConstraint",
        "AT_AddColumn",
        "AT_AddConstraint",
    }:
        actions.sort(key=lambda each: not _adds_a_plain_column(each))
    return Replacement(instead=[stalling.ours(action.sql) for action in actions])


def _adds_a_plain_column(action: Alteration) -> bool:
    column = new_column(action.sql)
    return column is not None and not column.table_constraints()
