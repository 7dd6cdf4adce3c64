"""One rule for each kind of entry in a Delta. What none claims makes its consumers `unknown`."""

from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.migration.rules.base import Rule
from rehearsal_pipeline.impact.migration.rules.columns import ColumnRule
from rehearsal_pipeline.impact.migration.rules.constraints import ConstraintRule
from rehearsal_pipeline.impact.migration.rules.defaults import DefaultRule
from rehearsal_pipeline.impact.migration.rules.foreign_keys import ForeignKeyRule
from rehearsal_pipeline.impact.migration.rules.indexes import IndexRule
from rehearsal_pipeline.impact.migration.rules.names import NameRule
from rehearsal_pipeline.impact.migration.rules.order import OrderRule
from rehearsal_pipeline.impact.migration.rules.partitions import PartitionRule
from rehearsal_pipeline.impact.migration.rules.privileges import PrivilegeRule
from rehearsal_pipeline.impact.migration.rules.routines import RoutineRule
from rehearsal_pipeline.impact.migration.rules.row_security import RowSecurityRule
from rehearsal_pipeline.impact.migration.rules.triggers import TriggerRule
from rehearsal_pipeline.impact.migration.rules.types import TypeRule
from rehearsal_pipeline.impact.migration.rules.unclaimed import UnclaimedRule
from rehearsal_pipeline.impact.migration.rules.views import ViewRule

RULES: tuple[type[Rule], ...] = (
    NameRule,
    ColumnRule,
    OrderRule,
    DefaultRule,
    ConstraintRule,
    ForeignKeyRule,
    IndexRule,
    ViewRule,
    RoutineRule,
    TriggerRule,
    TypeRule,
    PartitionRule,
    PrivilegeRule,
    RowSecurityRule,
)


def rules_for(change: Change) -> list[Rule]:
    rules = [rule(change) for rule in RULES]
    claimed = {id(entry) for rule in rules for entry in rule.entries}
    unclaimed = [entry for entry in change.delta.entries if id(entry) not in claimed]
    return [*rules, UnclaimedRule(change, unclaimed)]
