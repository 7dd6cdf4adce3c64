"""Replace a key with one that means something else. A bridge gives the old key from the new."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from rehearsal_pipeline.expand_contract.contracts.replace import ReplaceContract
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.expand_contract.replacement.bridge import Bridge
from rehearsal_pipeline.expand_contract.replacement.invariants import MATCHED, Invariants
from rehearsal_pipeline.expand_contract.replacement.keys import KeyPair, MappingTable
from rehearsal_pipeline.impact.delta.column import Target, find_column, find_table
from rehearsal_pipeline.impact.delta.conversion import find_conversion
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.plan import Figure, Plan
from rehearsal_pipeline.model.records.request import ContractRequest, ReplaceRequest
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.expressions import bare, is_select, name_parts
from rehearsal_pipeline.sql.names import quote


class ReplacesItself(InvalidRequest):
    """The new key is the old one."""


class MappingDoesNotFit(InvalidRequest):
    """The old key cannot be looked up in the mapping."""


class InvalidInvariant(InvalidRequest):
    """There is no invariant, or one is not a SELECT that PostgreSQL accepts."""


class ReplaceColumn(Operation):
    name = "replace_column"
    request: ReplaceRequest

    @cached_property
    def keys(self) -> KeyPair:
        column, given = self.column, self.request.mapping
        successor = find_column(column.table, self.request.to)
        if successor.name == column.old:
            raise ReplacesItself(f"`to` has to name the column that replaces {column.old}.")
        with self.sandbox.original() as session:
            table = find_table(session, column.schema, *name_parts(given.table, 2))
        old = find_column(table, given.old or column.old)
        new = find_column(table, given.new or successor.name)
        return KeyPair(column, successor, MappingTable(table, old.name, new.name))

    @cached_property
    def _invariant_queries(self) -> dict[str, str]:
        queries = {name: bare(sql) for name, sql in self.request.invariants.items()}
        if not queries or MATCHED in queries:
            raise InvalidInvariant(
                f"`invariants` needs names, each with a SELECT. `{MATCHED}` is built in."
            )
        with self.sandbox.original() as session:
            for name, sql in queries.items():
                if not is_select(sql):
                    raise InvalidInvariant(f"The invariant {name} is not one SELECT.")
                if failure := session.describe(sql).failure:
                    raise InvalidInvariant(
                        f"PostgreSQL refuses the invariant {name}: {failure.message}."
                    )
        return queries

    @property
    def _invariants(self) -> Invariants:
        return Invariants(self.experiment, self.keys, self._invariant_queries)

    def target(self) -> Target:
        """The direct substitution: the new key's values, where consumers expect the old."""
        column, keys = self.column, self.keys
        with self.sandbox.original() as session:
            looking_up = f"SELECT {keys.lookup('t')} FROM {column.table.quoted} t"
            if failure := session.describe(looking_up).failure:
                raise MappingDoesNotFit(
                    f"The mapping does not fit the two columns: {failure.message}."
                )
            conversion = find_conversion(
                session,
                column.schema,
                column.table,
                column.old,
                keys.successor.typed,
                quote(keys.successor.name),
            )
        return replace(
            column,
            statement=column.altering(conversion.clause),
            conversion=conversion,
            also_reads=(keys.mapping.table.quoted, *self._invariant_queries.values()),
        )

    def expand_step(self, evidence: Evidence) -> ExpandStep:
        return Bridge(evidence, self._invariants)

    def contract_step(self, contract: ContractRequest) -> ContractStep:
        return ReplaceContract(self.keys)

    def row_adjuster(self) -> Callable[[Session], None]:
        return lambda session: self.keys.fit_rows(session, self.experiment)

    def figures(self, evidence: Evidence, plan: Plan) -> tuple[Figure, ...]:
        return self._invariants.figures(evidence, plan.migration)
