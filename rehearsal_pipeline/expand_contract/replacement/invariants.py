"""The queries whose results have to stay the same when a key is replaced."""

from dataclasses import dataclass

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.expand_contract.replacement.keys import KeyPair
from rehearsal_pipeline.impact.experiment import Experiment, ScriptFailed
from rehearsal_pipeline.model.message import count, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.plan import Figure
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.sandbox.loader import SKIP_TRIGGERS
from rehearsal_pipeline.sandbox.session import Reply, Session
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.script import split

MATCHED = "identities matched"  # the invariant that is built in
_CHECK = "invariants_hold"
# boolean, bigint, smallint, integer, real, double precision, money and numeric
_NUMBER_TYPES = (16, 20, 21, 23, 700, 701, 790, 1700)

Results = dict[str, Reply]


@dataclass(frozen=True)
class Invariants:
    experiment: Experiment
    keys: KeyPair
    queries: dict[str, str]  # by name

    def figures(self, evidence: Evidence, script: str) -> tuple[Figure, ...]:
        """Each result as it is, with the new key in place of the old, and through the bridge."""
        experiment = self.experiment
        if self.keys.are_generated(experiment):
            return ()
        with experiment.changed() as direct:
            baseline = self._results(direct.session)
            rebuild = Rebuild(experiment, direct.session)
            rebuild.run(*(statement.text for statement in split(experiment.script_with_drops)))
            rebuild.restore(rebuild.original)  # the views that were in its way
            rebuild.finish([])
            substituted = self._results(direct.session)
        bridged = self._through_bridge(evidence, script)
        return tuple(
            Figure(
                name=name,
                baseline=_shown(name, baseline),
                direct=_shown(name, substituted),
                bridged=_shown(name, bridged),
            )
            for name in baseline
        )

    def check(self, original: Session, evidence: Evidence, script: str) -> Check:
        """Whether each gives through the bridge what it gives in the original database."""
        if self.keys.are_generated(self.experiment):
            text = message(
                "invariants_need_rows",
                table=self.keys.column.table.qualified,
                mapping=self.keys.mapping.table.qualified,
            )
            return Check(name=_CHECK, outcome="unknown", text=text)
        baseline = self._results(original)
        bridged = self._through_bridge(evidence, script)
        differing = [
            name
            for name, was in baseline.items()
            if not was.failure and not _is_same(was, bridged.get(name))
        ]
        # An invariant that counts faults is rightly 0. Only no result at all proves nothing.
        untested = [name for name, reply in baseline.items() if not any(map(any, reply.rows))]
        if baseline[MATCHED].rows == [("0", "0")]:
            untested.append(MATCHED)
        if untested and not differing:
            text = message("invariants_without_result", names=tuple(untested))
            return Check(name=_CHECK, outcome="unknown", text=text)
        return judged(_CHECK, differing, message("invariants_kept"), message("invariants_differ"))

    def _results(self, session: Session) -> Results:
        keys = self.keys
        old, new = f"t.{quote(keys.column.old)}", quote(keys.successor.name)
        agrees = f"bool_and(NOT {scripts.differ(old, keys.lookup('t'))} AND {old} IS NOT NULL)"
        matched = (
            "SELECT count(*) FILTER (WHERE agrees), count(*) "
            f"FROM (SELECT {agrees} FROM {keys.column.table.quoted} t "
            f"WHERE {new} IS NOT NULL GROUP BY {new}) s(agrees)"
        )
        queries = {MATCHED: matched} | self.queries
        with session.scratch():
            session.execute("SET LOCAL transaction_read_only = on")
            return {name: session.attempt(sql) for name, sql in queries.items()}

    def _through_bridge(self, evidence: Evidence, script: str) -> Results:
        """The results once the old key has only the values that the bridge supplies, if any."""
        try:
            with self.experiment.changed(script) as migrated, migrated.session.scratch():
                if self._refill_from_bridge(migrated.session, evidence):
                    return self._results(migrated.session)
        except ScriptFailed:  # which the rehearsal reports
            pass
        return {}

    def _refill_from_bridge(self, session: Session, evidence: Evidence) -> bool:
        column = self.keys.column
        table = column.table.quoted
        old, new = quote(column.old), quote(self.keys.successor.name)
        bridge = quote(evidence.table.schema_name, evidence.view_name)
        session.execute(SKIP_TRIGGERS.format("true"))
        session.attempt(f"ALTER TABLE {table} ALTER {old} DROP NOT NULL")
        pairs = f"SELECT DISTINCT {new}, {old} FROM {bridge}"
        looked_up = f"SELECT b.{old} FROM ({pairs}) b WHERE b.{new} = t.{new}"
        if session.attempt(f"UPDATE {table} t SET {old} = ({looked_up})").failure:
            return False
        for oid in sorted(self.experiment.reach.read):
            relation = column.schema.relations[oid]
            if relation.kind == "m":
                session.attempt(f"REFRESH MATERIALIZED VIEW {relation.quoted}")
        return True


def _is_same(was: Reply, now: Reply | None) -> bool:
    if now is None or now.failure:
        return False
    return sorted(was.rows, key=str) == sorted(now.rows, key=str)


def _shown(name: str, results: Results) -> str:
    """Only single numbers are shown: anything else could be a value from a row."""
    reply = results.get(name)
    if reply is None:
        return "fails"
    if reply.failure:
        return f"fails ({reply.failure.condition})"
    if name == MATCHED:
        return "{} of {}".format(*reply.rows[0])
    if len(reply.rows) == 1 and all(kind in _NUMBER_TYPES for kind in reply.types):
        return ", ".join(value or "NULL" for value in reply.rows[0])
    return count(len(reply.rows), "row")
