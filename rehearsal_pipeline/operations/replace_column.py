"""Replace a key with one that means something else. A bridge gives the old key from the new."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.dropping import Dropping, dropping, still_required
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep, Reading
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.expand_contract.view import CompatView, ViewColumn, columns_of
from rehearsal_pipeline.impact.delta.column import Target, find_column, find_table
from rehearsal_pipeline.impact.delta.conversion import find_conversion
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment, ScriptFailed
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.plan import Figure, Plan
from rehearsal_pipeline.model.records.request import ContractRequest, ReplaceRequest
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.model.snapshot import Sample
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.rows.row_maker import NewRow
from rehearsal_pipeline.sandbox.loader import SKIP_TRIGGERS
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Reply, Session
from rehearsal_pipeline.sql.code.expressions import bare, is_select, name_parts
from rehearsal_pipeline.sql.names import dollar_quote, quote
from rehearsal_pipeline.sql.script import split

MATCHED = "identities matched"
_NUMBERS = (16, 20, 21, 23, 700, 701, 790, 1700)
Results = dict[str, Reply]


class ReplaceColumn(Operation):
    name = "replace_column"
    request: ReplaceRequest

    @cached_property
    def successor(self) -> str:
        found = find_column(self.column.table, self.request.to).name
        if found == self.column.old:
            raise InvalidRequest(f"`to` has to name the column that replaces {found}.")
        return found

    @cached_property
    def mapping(self) -> tuple[Relation, str, str]:
        """The table, and its columns with the old key and the new."""
        given = self.request.mapping
        with self.sandbox.original() as session:
            table = find_table(session, self.column.schema, *name_parts(given.table, 2))
        old, new = given.old or self.column.old, given.new or self.successor
        return table, find_column(table, old).name, find_column(table, new).name

    @cached_property
    def invariants(self) -> dict[str, str]:
        given = {name: bare(sql) for name, sql in self.request.invariants.items()}
        if not given or MATCHED in given:
            raise InvalidRequest(
                f"`invariants` needs names, each with a SELECT. `{MATCHED}` is built in."
            )
        with self.sandbox.original() as session:
            for name, sql in given.items():
                if not is_select(sql):
                    raise InvalidRequest(f"The invariant {name} is not one SELECT.")
                if failure := session.describe(sql).failure:
                    raise InvalidRequest(
                        f"PostgreSQL refuses the invariant {name}: {failure.message}."
                    )
        return given

    def lookup(self, row: str) -> str:
        """The old key of a row. It raises an error if the mapping gives two."""
        table, old, new = self.mapping
        alias = "mapping" if self.column.table.name != "mapping" else "map"
        found = (
            f"SELECT DISTINCT {alias}.{quote(old)} FROM {table.quoted} {alias} WHERE "
            f"{alias}.{quote(new)} = {row}.{quote(self.successor)}"
        )
        return f"CAST(({found}) AS {self.column.column.type})"

    def target(self) -> Target:
        """The direct substitution: the new key's values, where consumers expect the old."""
        column = self.column
        successor = find_column(column.table, self.successor)
        with self.sandbox.original() as session:
            if failure := session.describe(
                f"SELECT {self.lookup('t')} FROM {column.table.quoted} t"
            ).failure:
                raise InvalidRequest(
                    f"The mapping does not fit the two columns: {failure.message}."
                )
            conversion = find_conversion(
                session,
                column.schema,
                column.table,
                column.old,
                successor.typed,
                quote(successor.name),
            )
        tables = [self.mapping[0].quoted, *self.invariants.values()]
        return replace(
            column,
            statement=column.altering(conversion.clause),
            conversion=conversion,
            also_reads=tuple(tables),
        )

    def expand_step(self, evidence: Evidence) -> ExpandStep:
        table, old = self.column.table, self.column.old
        mapping, old_key, new_key = self.mapping
        bridged = ViewColumn(
            old, self.column.column.type, self.lookup(table.quoted), frozenset({self.successor})
        )
        return _Bridge(
            evidence,
            columns_of(evidence) | {old: bridged},
            note=(
                f"Offers {table.qualified} with {old} looked up from {self.successor} in "
                f"{mapping.qualified}."
            ),
            steps=(
                f"Merge consumers.patch, which moves the readers of {old} to the bridge.",
                (
                    f"Once nothing reads or writes {old} in the table, file a contract, which "
                    "drops it. The bridge stays."
                ),
            ),
            limits=(
                (
                    f"{old} is computed in the bridge, so it cannot be written there. It is NULL "
                    f"for a {self.successor} that the mapping lacks."
                ),
                (
                    f"Whoever reads the bridge needs SELECT on {mapping.qualified} too. Rehearsal "
                    "does not grant it."
                ),
                *still_required(self.column.column),
            ),
            faults={
                "the mapping gives some new key two old ones": f"""EXISTS (
        SELECT FROM {mapping.quoted} WHERE {quote(new_key)} IS NOT NULL
        GROUP BY {quote(new_key)} HAVING count(DISTINCT {quote(old_key)}) > 1
    )""",
                "the bridge does not give some rows their old key": self.mismatch,
            },
            patches=PatchMethod(
                "view", "view", late=(f"{dropping(self.column).statement} CASCADE",)
            ),
            operation=self,
        )

    @property
    def mismatch(self) -> str:
        old = f"t.{quote(self.column.old)}"
        return (
            f"EXISTS (SELECT FROM {self.column.table.quoted} t WHERE {old} IS NOT NULL AND "
            f"{scripts.differ(old, self.lookup('t'))})"
        )

    def contract_step(self, contract: ContractRequest) -> ContractStep:
        return _Retiring(self)

    def row_adjuster(self) -> Callable[[Session], None]:
        return lambda session: self.match_mapping(session, self.experiment)

    def match_mapping(self, session: Session, experiment: Experiment) -> None:
        """Take away the disagreements with the mapping that only our own rows or sample cause."""
        (mapping, old_key, new_key), table = self.mapping, self.column.table
        if not self.has_generated_keys(experiment):
            if (sample := _sample(experiment, mapping)) and sample.is_partial:
                session.attempt(f"DELETE FROM {table.quoted} t WHERE {self.lookup('t')} IS NULL")
            return
        pairs = (
            f"SELECT {quote(old_key)}, {quote(new_key)}, row_number() OVER () FROM {mapping.quoted}"
        )
        rows = f"SELECT tableoid, ctid, row_number() OVER () FROM {table.quoted}"
        session.attempt(
            f"UPDATE {table.quoted} t SET {quote(self.column.old)} = m.old, "
            f"{quote(self.successor)} = m.new "
            f"FROM ({pairs}) m(old, new, n) JOIN ({rows}) r(home, place, n) USING (n) WHERE "
            "(t.tableoid, t.ctid) = (r.home, r.place)"
        )

    def figures(self, evidence: Evidence, plan: Plan) -> tuple[Figure, ...]:
        if self.has_generated_keys(self.experiment):
            return ()
        with self.experiment.changed() as direct:
            baseline = self.results(direct.session)
            rebuild = Rebuild(self.experiment, direct.session)
            rebuild.run(*(statement.text for statement in split(self.experiment.script_with_drops)))
            rebuild.restore(rebuild.original)  # the views that were in its way
            rebuild.finish([])
            substituted = self.results(direct.session)
        bridged = self.bridged(evidence, plan.migration)
        return tuple(
            Figure(
                name=name,
                baseline=_shown(name, baseline),
                direct=_shown(name, substituted),
                bridged=_shown(name, bridged),
            )
            for name in baseline
        )

    def has_generated_keys(self, experiment: Experiment) -> bool:
        """A sample lacks the columns that are marked as personal data."""
        mapping, *keys = self.mapping
        tables = ((self.column.table, {self.column.old, self.successor}), (mapping, set(keys)))
        return any(
            table.oid in experiment.filled
            or ((sample := _sample(experiment, table)) and names - {*sample.columns})
            for table, names in tables
        )

    def results(self, session: Session) -> Results:
        table, new = self.column.table.quoted, quote(self.successor)
        agrees = (
            f"bool_and(NOT {scripts.differ(f't.{quote(self.column.old)}', self.lookup('t'))} AND "
            f"t.{quote(self.column.old)} IS NOT NULL)"
        )
        matched = (
            f"SELECT count(*) FILTER (WHERE agrees), count(*) FROM (SELECT {agrees} FROM {table} t "
            f"WHERE {new} IS NOT NULL GROUP BY {new}) s(agrees)"
        )
        with session.scratch():
            session.execute("SET LOCAL transaction_read_only = on")
            return {
                name: session.attempt(sql)
                for name, sql in ({MATCHED: matched} | self.invariants).items()
            }

    def bridged(self, evidence: Evidence, script: str) -> Results:
        """The invariants where the old key's own values are gone, and the bridge supplies them."""
        table, old, new = self.column.table.quoted, quote(self.column.old), quote(self.successor)
        view = quote(evidence.table.schema_name, evidence.view_name)
        with (
            suppress(ScriptFailed),
            self.experiment.changed(script) as migrated,
            migrated.session.scratch(),
        ):
            session = migrated.session
            session.execute(SKIP_TRIGGERS.format("true"))
            session.attempt(f"ALTER TABLE {table} ALTER {old} DROP NOT NULL")
            keys = f"SELECT DISTINCT {new}, {old} FROM {view}"
            if not session.attempt(
                f"UPDATE {table} t SET {old} = (SELECT b.{old} FROM ({keys}) b WHERE "
                f"b.{new} = t.{new})"
            ).failure:
                for oid in sorted(self.experiment.reach.read):
                    if (found := self.column.schema.relations[oid]).kind == "m":
                        session.attempt(f"REFRESH MATERIALIZED VIEW {found.quoted}")
                return self.results(session)
        return {}


@dataclass
class _Bridge(CompatView):
    operation: ReplaceColumn = field(kw_only=True)

    def plan(self) -> Plan:
        plan, operation = super().plan(), self.operation
        tests = self.package.invariant_tests(operation.invariants, operation.experiment.reach)
        return plan.model_copy(update={"dbt_files": plan.dbt_files | tests})

    def insert(self, row: NewRow) -> tuple[str, str]:
        """A row for an identity that the mapping knows."""
        operation, (mapping, old_key, new_key) = self.operation, self.operation.mapping
        with operation.sandbox.original() as session, session.scratch():
            for sql in row.parents:
                session.attempt(sql)
            for old, new in session.attempt(
                f"SELECT {quote(old_key)}, {quote(new_key)} FROM {mapping.quoted} LIMIT 50"
            ).rows:
                mapped = row.with_value(operation.column.old, old).with_value(
                    operation.successor, new
                )
                if not session.attempt(mapped.insert()).failure:
                    return super().insert(mapped)
        return super().insert(row)

    def readings(self) -> list[Reading]:
        old = self.operation.column.old
        return [Reading(old, self.view, quote(old), self.operation.lookup(self.table))]

    def checks(self, databases: BeforeAndAfter, script: str) -> list[Check]:
        name, operation = "invariants_hold", self.operation
        baseline = operation.results(databases.before.session)
        if operation.has_generated_keys(operation.experiment):
            text = (
                "Generated rows say nothing about the invariants. Supply rows of the table "
                "and its mapping."
            )
            return [Check(name=name, outcome="unknown", text=text)]
        bridged = operation.bridged(self.evidence, script)
        check = judged(
            name,
            (
                n
                for n, was in baseline.items()
                if not was.failure and not _is_same(was, bridged.get(n))
            ),
            "Through the bridge, every invariant has its baseline result.",
            "The bridge does not restore",
        )
        # An invariant that counts faults is rightly 0. Only no result at all proves nothing.
        untested = [
            n for n, reply in baseline.items() if not any(v for row in reply.rows for v in row)
        ]
        untested += [MATCHED] * (baseline[MATCHED].rows == [("0", "0")])
        if check.outcome == "passed" and untested:
            text = (
                "These give no result on the rows at hand, which proves nothing: "
                f"{', '.join(untested)}."
            )
            return [Check(name=name, outcome="unknown", text=text)]
        return [check]


class _Retiring(Dropping):
    """The old key can be looked up again, so the rollback fills it."""

    def __init__(self, operation: ReplaceColumn) -> None:
        super().__init__(
            replace(
                operation.column,
                also_reads=(operation.mapping[0].quoted,),
            )
        )
        self.operation, old = operation, operation.column.old
        self.no_return = (
            f"Once migration.sql commits, the values of {old} are gone. rollback.sql looks them up "
            "in the mapping as it is then, and fails if that leaves a constraint unmet."
        )

    def forward(self, rebuild: Rebuild) -> None:
        fault = "the bridge does not give some rows their old key"
        rebuild.run(scripts.guard({fault: self.operation.mismatch}))
        super().forward(rebuild)

    def refill(self, rebuild: Rebuild) -> bool:
        table, (mapping, old_key, new_key) = self.target.table, self.operation.mapping
        column, key = self.target.column, find_column(table, self.operation.successor)
        function = "pg_temp.rehearsal_old_key"
        lookup = (
            f"SELECT DISTINCT CAST({quote(old_key)} AS {column.type}) FROM {mapping.quoted} WHERE "
            f"{quote(new_key)} = $1"
        )
        rebuild.run(
            f"CREATE FUNCTION {function}({key.type}) RETURNS {column.type} LANGUAGE sql STABLE "
            f"AS {dollar_quote(lookup)}"
        )
        # A rewrite fills it without firing a trigger.
        rebuild.alter(
            f"ALTER COLUMN {quote(column.name)} TYPE {column.typed} USING "
            f"{function}({quote(key.name)})"
        )
        rebuild.run(f"DROP FUNCTION {function}({key.type})")
        return True


def _sample(experiment: Experiment, table: Relation) -> Sample | None:
    return next(
        (
            s
            for s in experiment.rows.samples
            if (s.schema_name, s.table) == (table.schema, table.name)
        ),
        None,
    )


def _is_same(was: Reply, now: Reply | None) -> bool:
    return (
        now is not None
        and not now.failure
        and sorted(was.rows, key=str) == sorted(now.rows, key=str)
    )


def _shown(name: str, results: Results) -> str:
    """Only single numbers are shown: anything else could be a value from a row."""
    reply = results.get(name)
    if reply is None or reply.failure:
        return f"fails ({reply.failure.condition})" if reply and reply.failure else "fails"
    if name == MATCHED:
        return "{} of {}".format(*reply.rows[0])
    if len(reply.rows) == 1 and all(kind in _NUMBERS for kind in reply.types):
        return ", ".join(value or "NULL" for value in reply.rows[0])
    return count(len(reply.rows), "row")
