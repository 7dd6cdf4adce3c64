"""A partition or child table that joins or leaves its parent."""

from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.statements import is_query


class PartitionRule(Rule):
    def claims(self, entry: Entry) -> bool:
        return entry.kind in ("partition_of", "inherits")

    @cached_property
    def _moves(self) -> list[tuple[Entry, Relation | None, set[int]]]:
        """Each with the table before the migration, and its parents on either side by old ids."""
        moves = []
        for entry in self.entries:
            was = self.delta.before.relations.get(entry.oid)
            now = self.delta.after.relations.get(entry.new.oid) if entry.new else None
            if was is None and now and not self.change.fills(now):
                continue  # a new, empty partition only takes rows that had no place, or another's
            parents = set(self.delta.before.ancestors(was.oid)) if was else set()
            above = self.delta.after.ancestors(now.oid) if now else []
            parents |= {self.delta.old_ids[oid] for oid in above if oid in self.delta.old_ids}
            moves.append((entry, was, parents))
        return moves

    def harmful(self) -> list[Entry]:
        return [entry for entry, _, parents in self._moves if parents]

    def seed(self, seeds: Seeds) -> None:
        for _, was, parents in self._moves:
            seeds.read |= parents | ({was.oid} if was else set())

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        for entry, was, parents in self._moves:
            joins = entry.after is not None
            uses_parent = not parents.isdisjoint(statement.relations)
            writes_it = joins and was and any(w.table == was.oid for w in statement.writes)
            if writes_it or (uses_parent and not self._is_pruned(statement, entry)):
                reason = message("uses_moved_partition", table=entry.object.name, joins=joins)
                is_certain = was and not joins and self._inserts_into(was, statement)
                yield self.found("changes" if is_certain else "unknown", reason, entry)

    def _inserts_into(self, partition: Relation, statement: Statement) -> bool:
        """Whether its own constants send a row there, and no new partition takes its place."""
        if partition.bounds is None or any(e.after for e in self.entries):
            return False
        inserts = (row for row in statement.rows if row.is_insert)
        return any(row.verdict_of(partition.bounds, self.change.before) is False for row in inserts)

    def _is_pruned(self, statement: Statement, entry: Entry) -> bool:
        """Whether the statement's own constants keep it away from that partition."""
        pair = statement.pair
        if entry.kind != "partition_of" or pair.context.frame or not is_query(pair.before.sql):
            return False
        session = self.change.after if entry.after else self.change.before
        schema = self.delta.after if entry.after else self.delta.before
        table = schema.relations[entry.new.oid if entry.after and entry.new else entry.oid]
        inserts = [row for row in statement.rows if row.is_insert]
        if not all(row.verdict_of(table.bounds or "true", session) for row in inserts):
            return False
        names = {schema.relations[oid].name for oid in schema.descendants(table.oid)}
        scanned = _scanned(session, statement)
        return scanned is not None and not any(f'"Relation Name": "{n}"' in scanned for n in names)


def _scanned(session: Session, statement: Statement) -> str | None:
    """The statement's plan for any parameters, as JSON."""
    before = statement.pair.before
    nulls = ", ".join("NULL" for _ in before.parameter_types)
    with statement.pair.context.entered(session):
        session.execute("SET LOCAL plan_cache_mode = force_generic_plan")
        guessed = {guess.number: guess.type for guess in statement.pair.context.guesses}
        types = ", ".join(guessed.get(n, "unknown") for n in range(1, max(guessed, default=0) + 1))
        declared = f"({types})" if types else ""
        if session.run(f"PREPARE rehearsal_plan {declared} AS {before.sql}").failure:
            return None
        arguments = f"({nulls})" if nulls else ""
        rows = session.run(f"EXPLAIN (FORMAT JSON) EXECUTE rehearsal_plan {arguments}").rows
    plan = rows[0][0] if rows else None
    # A partition that is left out only because of our NULLs may be read for other parameters.
    is_by_parameter = plan and '"Subplans Removed"' in plan and '"Subplans Removed": 0' not in plan
    return None if is_by_parameter else plan
