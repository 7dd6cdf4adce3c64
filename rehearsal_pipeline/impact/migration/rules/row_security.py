"""Row security that is turned on or off, and policies that let a role see or write other rows."""

from collections.abc import Hashable, Iterator
from functools import cached_property

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.delta.policies import policies_for
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.roles import ordinary_roles
from rehearsal_pipeline.sandbox.schema import Relation


class RowSecurityRule(Rule):
    def claims(self, entry: Entry) -> bool:
        return entry.is_on_lasting_object and entry.kind in ("row_security", "policy")

    def harmful(self) -> list[Entry]:
        tables = self.delta.before.relations
        return [
            entry
            for entry in self.entries
            if entry.change != "renamed"
            and any(
                t and t.row_security
                for t in (tables[entry.oid], self.delta.relation_after(entry.oid))
            )
        ]

    def seed(self, seeds: Seeds) -> None:
        seeds.read.update(entry.oid for entry in self.harmful())

    @cached_property
    def _roles(self) -> list[str]:
        return ordinary_roles(self.change.before)

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        for entry in (entry for entry in self.harmful() if entry.oid in statement.relations):
            table, known = self.delta.before.relations[entry.oid], statement.role
            commands = {"SELECT", *(w.event for w in statement.writes if w.table == table.oid)}
            # A role that the source does not show has only what PUBLIC has.
            roles: list[str | None] = [known] if known else [*self._readers(table), None]
            for role in roles:
                if self._policies(table, role, commands, False) != self._policies(
                    table, role, commands, True
                ):
                    reason = message(
                        "meets_other_policies",
                        table=table.qualified,
                        role=role,
                        is_known=bool(known),
                    )
                    yield self.found("changes" if known else "unknown", reason, entry)
                    return

    def _readers(self, table: Relation) -> list[str]:
        test = "SELECT has_any_column_privilege($1, $2::oid, 'SELECT, INSERT, UPDATE')"
        session = self.change.before
        return [role for role in self._roles if session.value(test, [role, str(table.oid)]) == "t"]

    def _policies(
        self, table: Relation, role: str | None, commands: set[str], is_after: bool
    ) -> Hashable:
        session = self.change.after if is_after else self.change.before
        policies = policies_for(
            session, self.delta.new_ids[table.oid] if is_after else table.oid, role
        )
        if policies is None:
            return None
        applying = frozenset(policy for policy in policies if policy.command in {"ALL", *commands})
        open_to = {policy.command for policy in applying if policy.conditions == "true"}
        hides_nothing = all(policy.is_permissive for policy in applying) and (
            "ALL" in open_to or commands <= open_to
        )
        return None if hides_nothing else applying
