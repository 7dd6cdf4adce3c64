"""Quote PostgreSQL's own message beside a finding, unless it could contain a value from a row."""

import re
from functools import cached_property

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.sqlstates import CONSTRAINT_VIOLATION_CLASS, SYNTAX_OR_NAME_CLASS
from rehearsal_pipeline.sql.tokens import words

# These name types and nothing else.
_WITHOUT_VALUES = re.compile(
    r"""operator\ (does\ not\ exist|is\ not\ unique):\ .* | cannot\ cast\ type\ .*
    | value\ too\ long\ for\ type\ .* | (smallint|integer|bigint|date|timestamp)\ out\ of\ range
    | numeric\ field\ overflow | division\ by\ zero | INSERT\ has\ more\ .*
    | [A-Z/]+\ types\ .*\ cannot\ be\ matched | argument\ of\ [A-Z/ ]+\ must\ be\ type\ .*
    | structure\ of\ query\ does\ not\ match\ .* | return\ type\ mismatch\ in\ function\ .*
    | each\ [A-Z]+\ query\ must\ have\ the\ same\ number\ of\ columns
    | more\ than\ one\ row\ returned\ by\ a\ subquery\ .* | query\ returned\ (no|more)\ .*""",
    re.VERBOSE,
)
_NAMES = re.compile(r'"([^"]*)"|^column ([^" ]+) does not|^function ([^"(]+)\(')


class ServerMessages:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach

    def quotable(self, failure: Failure | None, consumer: Consumer) -> str | None:
        if failure is None or failure.raised or not failure.message:
            return None
        if _WITHOUT_VALUES.fullmatch(failure.message):
            return failure.message
        if failure.sqlstate.startswith(SYNTAX_OR_NAME_CLASS) and not failure.nested:
            return failure.message  # it is about the consumer's own text
        # A violated constraint has its values in the detail, which is never read.
        if not failure.sqlstate.startswith((SYNTAX_OR_NAME_CLASS, CONSTRAINT_VIOLATION_CLASS)):
            return None
        # Dynamic SQL can make a name out of a row's value.
        named = {
            part
            for groups in _NAMES.findall(failure.message)
            for part in "".join(groups).split(".")
        }
        unknown = named - self._names_in_schema - words(consumer.definition)
        return failure.message if named and not unknown else None

    @cached_property
    def _names_in_schema(self) -> set[str]:
        schema = self._reach.schema
        names = {"new", "old", *self._reach.target.names, *schema.function_names.values()}
        names.update(member.name for member in schema.members)
        for relation in schema.relations.values():
            names.update((relation.schema, relation.name))
            names.update(column.name for column in relation.attributes)
            names.update(constraint.name for constraint in relation.constraints)
        return names.union(*(words(routine.source) for routine in self._reach.reached_routines))
