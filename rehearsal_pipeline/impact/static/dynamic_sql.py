"""Try dynamic SQL that leaves a table open on each relation that the change reaches."""

from collections.abc import Callable, Iterator, Set
from itertools import islice

from rehearsal_pipeline.impact.reach.routines import ScopeBuilder
from rehearsal_pipeline.impact.static.statements import StatementAnalysis
from rehearsal_pipeline.impact.static.unresolved import uses_a_row_variable
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.code import dynamic
from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.sqlstates import DATATYPE_MISMATCH, UNDEFINED_COLUMN
from rehearsal_pipeline.sql.tokens import words

_MISFITS = (UNDEFINED_COLUMN, DATATYPE_MISMATCH)  # no such column, or one of another type
_MISFIT_MESSAGES = ("INSERT has more", "operator does not exist")


class DynamicSql:
    """One text that an EXECUTE may run. It has holes where a part is known only at run time."""

    def __init__(
        self,
        statements: StatementAnalysis,
        scope_builder: ScopeBuilder,
        fragment: Fragment,
        command: str,
    ) -> None:
        self.statements, self.reach, self.target = statements, statements.reach, statements.target
        self.scope_builder, self.fragment, self.command = scope_builder, fragment, command

    def candidate_statements(
        self, altered_views: Callable[[], Set[int]]
    ) -> Iterator[tuple[str, Message | None]]:
        """Each statement that it stands for, with any doubt that it is the one run."""
        command, table = self.command, self.target.table
        if dynamic.names_no_column(command) or self._has_other_holes:
            return
        if not dynamic.has_holes(command):
            yield self._on(table), None
            return
        may_be_table = (
            bool(table.oid) and self._may_name(table) and not _is_misfit(self._failure_on(table))
        )
        if table.oid and (may_be_table or not self._is_plain):
            yield self._on(table), message("doubt_dynamic_table", table=table.qualified)
        if dynamic.leaves_one_relation_open(command):
            for other in self._others(altered_views, may_be_table=may_be_table):
                yield self._on(other), message("doubt_dynamic_table", table=other.qualified)

    @property
    def is_unread(self) -> bool:
        """Whether the change may alter it in a way that no candidate statement would show."""
        command = self.command
        if dynamic.names_no_column(command) or not dynamic.has_holes(command):
            return False
        if self._has_other_holes:
            named = self.reach.is_named_in(self._words) or self._words & {"new", "old"}
            return bool(dynamic.is_open(command) or named)
        # It takes this table's rows to one of another shape, which is not known.
        table = self.target.table
        return bool(table.oid) and self._takes_from_table and self._failure_on(table) is not None

    @property
    def is_unrelated(self) -> bool:
        """Whether nothing in the function's own text ties it to the change."""
        is_tied = self._takes_from_table or self._words & {"new", "old"}
        return not (is_tied or words(self.scope_builder.code.text) & self.target.names)

    @property
    def _words(self) -> set[str]:
        return words(self.command).union(*map(words, self.fragment.using))

    @property
    def _has_other_holes(self) -> bool:
        return dynamic.has_holes(dynamic.on_table(self.command, self.target.table.quoted))

    @property
    def _is_plain(self) -> bool:
        """Whether only the one open name can tie it to the change."""
        routine = self.scope_builder.code.routine
        arguments = routine.arguments if routine else []
        return (
            dynamic.leaves_one_relation_open(self.command)
            and not self._takes_from_table
            and not self._words & self.target.names
            and "alter" not in words(self.scope_builder.code.text)  # it may make the table fit
            and not any(a.is_polymorphic for a in arguments)  # we only guess at those
            and not any(dynamic.may_aim_at(self.command, None, n) for n in self.reach.derived)
            and len(self.scope_builder.contexts(self.fragment)) == 1
        )

    @property
    def _takes_from_table(self) -> bool:
        rows = self.scope_builder.row_variables(self.fragment, self.reach.read_names)
        if any(uses_a_row_variable(argument, rows) for argument in self.fragment.using):
            return True
        return self.reach.is_named_in(self._words)

    def _others(
        self, altered_views: Callable[[], Set[int]], *, may_be_table: bool
    ) -> Iterator[Relation]:
        """The tables in reach that it fits. A child table or a view may stand in for ours."""
        reach, table = self.reach, self.target.table
        alike = {child.oid for child in self.target.family if _shape(child) == _shape(table)}
        tables = {o for o in reach.read - alike if not reach.schema.relations[o].is_view}
        yield from self._fitting((tables | reach.written) - {table.oid})
        if not self._may_name(table):
            yield from islice(self._fitting(alike), 1)
        if not may_be_table:
            yield from self._fitting(altered_views() - reach.written)
            yield from islice(self._fitting(reach.delta.relations), 1)

    def _fitting(self, oids: Set[int]) -> Iterator[Relation]:
        relations = self.reach.schema.relations
        for relation in sorted((relations[oid] for oid in oids), key=lambda r: r.qualified):
            if self._may_name(relation) and not self._failure_on(relation):
                yield relation

    def _may_name(self, relation: Relation) -> bool:
        return dynamic.may_aim_at(self.command, relation.schema, relation.name)

    def _on(self, relation: Relation) -> str:
        text = dynamic.on_table(self.command, relation.quoted)
        return dynamic.with_arguments(text, self.fragment.using)

    def _failure_on(self, relation: Relation) -> Failure | None:
        sql, statements = self._on(relation), self.statements
        context = statements.findable(sql, self.scope_builder.context(self.fragment))
        return statements.pair(sql, context).before.failure


def _shape(table: Relation) -> list[str]:
    return [attribute.name for attribute in table.attributes]


def _is_misfit(failure: Failure | None) -> bool:
    return failure is not None and (
        failure.sqlstate in _MISFITS or failure.message.startswith(_MISFIT_MESSAGES)
    )
