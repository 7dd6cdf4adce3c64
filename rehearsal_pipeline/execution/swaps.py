"""See a column being dropped while a validated check proves that another has its value."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from rehearsal_pipeline.execution.inlining import inlined, transparent
from rehearsal_pipeline.execution.steps import Step
from rehearsal_pipeline.execution.watch import Observation, Watcher
from rehearsal_pipeline.sandbox.copies import ProvenCopy, copy_checks
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.schema import Relation, Routine, Schema
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.code.expressions import with_columns
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.tokens import words

_MAY_HAVE_PROOF = """SELECT FROM pg_catalog.pg_constraint
    WHERE contype = 'c' AND convalidated AND conbin::text LIKE '%DISTINCTEXPR%' LIMIT 1"""
_LOOSELY_EQUAL = re.compile(r"\b(citext|interval)\b")  # 'A' equals 'a', and a month 30 days


@dataclass(frozen=True)
class _Moment:
    schema: Schema
    functions: list[Routine]  # that a check may call, in place of their expression
    observed: int  # how many statements of the transaction had run


class SwapWatcher:
    """A check still counts after its own transaction has dropped it, since nobody can write."""

    def __init__(self, session: Session, before: Schema, watcher: Watcher) -> None:
        self._session, self._before, self._watcher = session, before, watcher
        self._moments: list[_Moment] = []
        self._uncommitted: list[ProvenCopy] = []
        self.proven: dict[ProvenCopy, Step] = {}  # with the step that dropped the column

    def run(self, step: Step, run: Callable[[], Failure | None]) -> Failure | None:
        session, observations = self._session, self._watcher.observations
        named = words(step.part.sql)
        if step.verb == "rollback":
            self.proven = {c: s for c, s in self.proven.items() if c not in self._uncommitted}
        if step.verb in ("commit", "rollback") or not session.in_transaction:
            self._moments = []
        drops = step.verb in ("alter", "do") and "drop" in named
        drops &= step.verb == "alter" or named.isdisjoint({"commit", "rollback", "call"})
        if drops and session.execute(_MAY_HAVE_PROOF):
            schema = read_schema(session)
            self._moments.append(_Moment(schema, transparent(session, schema), len(observations)))
        observed = len(observations)
        if failure := run():
            return failure
        # USING can give a copy any value, and leaves no trace in the catalog.
        rewritten = {oid for seen in observations[observed:] for oid in seen.rewrites}
        self.proven = {c: s for c, s in self.proven.items() if c.table not in rewritten}
        if drops and self._moments:
            now = read_schema(session)
            for moment in self._moments:
                for copy in self._since(moment, now, observations[moment.observed :]):
                    self.proven.setdefault(copy, step)
                    self._uncommitted.append(copy)
        if not session.in_transaction:
            self._uncommitted = []
        return None

    def _since(self, moment: _Moment, now: Schema, seen: list[Observation]) -> Iterator[ProvenCopy]:
        earlier = moment.schema
        for oid in earlier.relations.keys() & now.relations.keys() & self._before.relations.keys():
            if not _may_be_written(oid, seen):
                tables = (schema.relations[oid] for schema in (self._before, earlier, now))
                for copy in _copies(*tables):
                    yield replace(copy, value=inlined(copy.value, moment.functions))


def _may_be_written(oid: int, seen: list[Observation]) -> bool:
    """A lone ALTER TABLE sets no value, whatever locks its transaction has from before."""
    is_lone = [each.step.verb for each in seen] == ["alter"]
    return any(
        oid in each.rewrites or ("RowExclusive" in each.locks.get(oid, ()) and not is_lone)
        for each in seen
    )


def _copies(source: Relation, earlier: Relation, now: Relation) -> Iterator[ProvenCopy]:
    """Each value is spelled over the columns of the source, as USING would be."""
    originals = {
        column.name: was
        for column in earlier.attributes
        for was in source.numbered([column.number])
        if was.typed == column.typed
    }
    for check in copy_checks(earlier):
        copy = earlier.attribute(check.column)
        if not (copy and check.is_valid and check.inputs <= originals.keys()):
            continue
        if not check.as_text and _LOOSELY_EQUAL.search(copy.type):
            continue
        value = with_columns(check.value, lambda name: quote(originals[name].name))
        for dropped in (originals[name] for name in sorted(check.inputs)):
            if not now.numbered([dropped.number]):
                yield ProvenCopy(source.oid, dropped, copy, value, check.as_text)
