"""Dual-write: a second column in the table itself, for those who must keep the table's name."""

from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.expand_contract import access, scripts
from rehearsal_pipeline.expand_contract.dbt_model import DbtPackage
from rehearsal_pipeline.expand_contract.dual_write.backfill import backfill
from rehearsal_pipeline.expand_contract.dual_write.concurrent_writer import (
    find_writes,
    under_a_writer,
    updates_agree,
)
from rehearsal_pipeline.expand_contract.dual_write.indexes import (
    ColumnCopies,
    find_twins,
    twin_name,
)
from rehearsal_pipeline.expand_contract.dual_write.triggers import Sync
from rehearsal_pipeline.expand_contract.interface import ExpandStep, Reading
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment, ScriptFailed
from rehearsal_pipeline.impact.reach.consumers import lists_objects
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.model.records.results import Check
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.patching.replay import disturbed
from rehearsal_pipeline.rows.row_maker import NewRow
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.names import literal, quote, spell
from rehearsal_pipeline.sql.tokens import identifiers

_RESETS = "RESET lock_timeout;\nRESET statement_timeout;\nRESET row_security;\n"


def require_simple(target: Target) -> None:
    """Refuse the tables on which the two columns could not be kept equal, or not be ended."""
    table, why = target.table, None
    computed = [
        a.name
        for a in table.attributes
        if a.generated and (a is target.column or target.old in identifiers(a.default or ""))
    ]
    if len(target.family) > 1 or table.parents or table.kind == "p":
        why = f"{table.qualified} takes part in partitioning or inheritance"
    elif computed:
        why = f"{computed[0]} is a generated column, which a trigger cannot keep"
    if why:
        raise InvalidRequest(f"Dual-write is not possible here: {why}. Use the view.")


class DualWrite(ExpandStep):
    def __init__(
        self,
        experiment: Experiment,
        evidence: Evidence,
        sync: Sync,
        objections: tuple[Objection, ...] = (),
    ) -> None:
        self.experiment, self.evidence, self.sync, self.objections = (
            experiment,
            evidence,
            sync,
            objections,
        )
        self.target, self.table = experiment.target, experiment.target.table.quoted
        self.old, self.new = self.target.old, sync.new

    @cached_property
    def twins(self) -> ColumnCopies:
        return find_twins(self.experiment, self.new, self.sync.back)

    def plan(self) -> Plan:
        table = self.evidence.table
        note = f"Adds {table.qualified}.{self.new}, which triggers keep in step with {self.old}."
        types = {column.name: column.type for column in table.columns} | {self.new: self.sync.type}
        undo = [
            *self.sync.drop(list(self.twins.triggers)),
            self.target.altering(f"DROP COLUMN {quote(self.new)} RESTRICT;"),
        ]
        return Plan(
            kind="column",
            migration=scripts.noted(
                note,
                (
                    "Run it with psql and ON_ERROR_STOP, outside a transaction. If it "
                    "stops, run it again:"
                ),
                "each step takes up where it left off. Undo with rollback.sql.",
            )
            + "\n".join([self._expand(), self._fill(), self._index(), self._constrain(), _RESETS]),
            validation=self._validation(),
            rollback=scripts.noted(
                (
                    f"Undoes migration.sql, also one that stopped halfway. {self.old} "
                    "holds every write."
                ),
                (
                    "Revert consumers.patch and dbt.patch first: what they moved "
                    f"to {self.new} needs it."
                ),
            )
            + scripts.transaction(undo),
            dbt_files=DbtPackage(self.evidence, table.name).files(
                types, note, {} if self.sync.conversion else {self.new: self.old}
            ),
            limits=tuple(self._limits()),
            steps=(
                (
                    f"Deploy migration.sql, then run validate.sql. Until that passes, {self.new} "
                    "is not complete."
                ),
                f"Move consumers to {self.new}"
                + ("." if self.sync.conversion else ", starting with consumers.patch."),
                (
                    f"File a contract, which drops {self.old} and hands its keys and "
                    f"views to {self.new}."
                ),
            ),
            objections=(*self.objections, *self._objections()),
        )

    def patching(self, script: str) -> PatchMethod | None:
        return (
            None
            if self.sync.conversion
            else PatchMethod("name", "table", (script,), (self.experiment.script_with_drops,))
        )

    def insert(self, row: NewRow) -> tuple[str, str]:
        if self.old not in row.cells:
            return row.insert(), row.insert()
        value: str | Failure | None = row.cells[self.old]
        if self.sync.conversion:
            with self.experiment.sandbox.original() as session:
                [value] = self.sync.conversion.images(session, [row.cells[self.old]])
        if isinstance(value, Failure) or (
            self.sync.conversion and self.sync.conversion.other_columns
        ):
            return row.insert(), row.insert()
        return row.insert(), row.without([self.old]).with_value(self.new, value).insert()

    def readings(self) -> list[Reading]:
        return [Reading(self.new, self.table, quote(self.new), self.sync.forward())]

    def widened(self, session: Session, roles: list[str]) -> Iterator[str]:
        return access.unequal(session, self.table, self.old, self.new, roles)

    def objections_on_trial(self, script: str) -> list[Objection]:
        try:
            with self.experiment.changed(script) as after:
                databases = self.experiment.databases(after)
                found = list(disturbed(self.experiment, databases, self.evidence))
        except ScriptFailed:  # which the rehearsal reports
            return []
        names = "; ".join(f"{c.id} {how}" for c, how in found if not lists_objects(c.definition))
        text = (
            f"With a second column, {names}. Have what takes every column name them, "
            "or use the view."
        )
        return [Objection(rule="sees_second_column", verdict="blocked", text=text)] if names else []

    def checks(self, databases: BeforeAndAfter, script: str) -> list[Check]:
        writes = find_writes(databases, self.sync)
        return [updates_agree(databases, writes), under_a_writer(self.experiment, writes, script)]

    def _expand(self) -> str:
        column, new, owner = self.target.column, quote(self.new), self.evidence.table.owner
        hidden = (
            "row-level security would hide rows from the backfill; deploy as a role with BYPASSRLS"
        )
        statements = [
            scripts.raising({hidden: f"row_security_active({literal(self.table)})"})
        ] * self.evidence.table.row_security
        # A domain's default would pass for a value that the writer gave.
        statements.append(self.target.altering(f"ADD COLUMN {new} {self.sync.typed} DEFAULT NULL;"))
        statements += [
            self.target.altering(f"ALTER COLUMN {new} {s};") for s in self.twins.settings
        ]
        if self.sync.default:
            statements.append(
                self.target.altering(f"ALTER COLUMN {new} SET DEFAULT {self.sync.default};")
            )
        if column.comment:
            statements.append(f"COMMENT ON COLUMN {self.table}.{new} IS {literal(column.comment)};")
        grants = (g for g in self.evidence.table.grants if g.column == self.old)
        statements += scripts.granting(
            (g.model_copy(update={"column": self.new}) for g in grants), self.table
        )
        statements += self.sync.create()
        statements += (
            [f"ALTER FUNCTION {self.sync.function}() OWNER TO {quote(owner)};"] if owner else []
        )
        statements += [f"{definition};" for definition in self.twins.triggers.values()]
        done = (
            f"IF to_regprocedure({literal(self.sync.function + '()')}) IS NOT NULL "
            "THEN RETURN; END IF;"
        )
        head = (
            "\n-- 1. The column and its triggers appear together, so no write falls between them.\n"
        )
        return head + scripts.transaction([scripts.block("\n".join([done, *statements]))])

    def _fill(self) -> str:
        schema, oid = self.experiment.schema, self.target.table.oid
        is_watched = any(t.table == oid and "UPDATE" in t.events for t in schema.triggers) or any(
            found.table == oid and found.kind == "rule" for found in schema.attachments
        )
        return "\n".join(
            [
                (
                    "-- 2. The backfill commits batch by batch, and skips rows that are "
                    "filled or locked."
                ),
                f"SET lock_timeout = '{scripts.LOCK_TIMEOUT}';",
                "SET statement_timeout = 0;",
                "SET row_security = off;",
                backfill(
                    self.table,
                    f"{quote(self.new)} = {self.sync.forward(stored=False)}",
                    self.sync.diverges(),
                    major=min(self.evidence.source_major, self.evidence.postgres_major),
                    sync=self.sync.function if is_watched else None,
                ),
                "",
            ]
        )

    def _constrain(self) -> str:
        constraints, alter = dict(self.twins.constraints), self.target.altering
        not_null = twin_name("not_null", self.new)
        # A NOT NULL that is NOT VALID stays on the old column, where it guards both.
        if self.target.column.has_no_nulls:
            constraints[not_null] = f"CHECK ({quote(self.new)} IS NOT NULL)", True
        lines = ["-- 4. Constraints are added at once, and checked while reads and writes go on."]
        for name, (definition, validated) in constraints.items():
            adding = alter(f"ADD CONSTRAINT {quote(name)} {definition} NOT VALID;")
            lines.append(scripts.block(f"    {adding}\nEXCEPTION WHEN duplicate_object THEN NULL;"))
            lines += [alter(f"VALIDATE CONSTRAINT {quote(name)};")] * validated
        if self.target.column.has_no_nulls:  # which needs no scan, given that check
            lines += [
                alter(f"ALTER COLUMN {quote(self.new)} SET NOT NULL;"),
                alter(f"DROP CONSTRAINT {quote(not_null)};"),
            ]
        return "\n".join([*lines, ""]) if constraints else ""

    def _index(self) -> str:
        lines = [
            "-- 3. A concurrent build may wait as long as it likes: nothing queues behind it."
        ] * bool(self.twins.indexes)
        for name, definition in self.twins.indexes.items():
            index = quote(self.target.table.schema, name)
            lines += [
                scripts.block(
                    f"    IF {_invalid(index)} THEN\n        DROP INDEX {index};  -- ours, "
                    "from a run that was stopped\n    END IF;"
                ),
                "SET lock_timeout = 0;",
                f"{definition};",
                f"SET lock_timeout = '{scripts.LOCK_TIMEOUT}';",
            ]
        return "\n".join([*lines, ""])

    def _validation(self) -> str:
        table, (first, last) = literal(self.table), map(literal, self.sync.triggers)
        typmod = (self.sync.conversion or self.target.column).typmod
        typed = scripts.has_type(self.table, self.new, self.sync.type, typmod)
        faults = {
            "the new column is missing, or has another type": f"NOT {typed}",
            "a sync trigger is missing or not always enabled": f"""2 <> (
        SELECT count(*) FROM pg_trigger
        WHERE tgrelid = {table}::regclass AND tgenabled = 'A' AND tgname IN ({first}, {last})
    )""",
            "another trigger fires before the first sync trigger or after the last": f"""EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = {table}::regclass
          AND tgtype & 3 = 3 AND tgtype & 20 > 0
        AND tgname NOT BETWEEN {first} AND {last} AND tgname !~ '^[!~]sync_'
    )""",
            "the two columns differ in some rows": (
                f"EXISTS (SELECT FROM {self.table} WHERE {self.sync.diverges()})"
            ),
        }
        if self.target.column.has_no_nulls:
            faults["the new column allows NULL"] = scripts.has_column(
                self.table, self.new, "NOT attnotnull"
            )
        for name, (_, validated) in self.twins.constraints.items():
            faults[f"the constraint {name} is not in place"] = f"""NOT EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = {table}::regclass
        AND conname = {literal(name)}{" AND convalidated" * validated}
    )"""
        for name in self.twins.indexes:
            index = quote(self.target.table.schema, name)
            faults[f"the index {name} is not in place"] = (
                f"to_regclass({literal(index)}) IS NULL OR {_invalid(index)}"
            )
        return scripts.validation(faults, brief=False)

    def _objections(self) -> Iterator[Objection]:
        for consumer in (c for c in self.evidence.consumers if c.kind == "publication"):
            text = (
                f"The publication {consumer.name} may send {self.new} too. Add it to each "
                "subscriber first, or replication stops."
            )
            yield Objection(rule="subscribers_need_column", verdict="review_required", text=text)
        if unvalidated := self._in_the_backfills_way():
            text = (
                f"The backfill updates every row, and stops at one that violates a constraint "
                f"which is NOT VALID: {', '.join(unvalidated)}. Mend the rows and run "
                "VALIDATE CONSTRAINT first, or use the view."
            )
            yield Objection(rule="backfill_may_fail", verdict="review_required", text=text)

    def _in_the_backfills_way(self) -> list[str]:
        """An UPDATE has to pass every check of the table, also on columns that it leaves alone."""
        table, conversion = self.target.table, self.sync.conversion
        checks = [c for c in table.constraints if c.kind == "c"]
        columns = [a for a in table.attributes if a.has_old_nulls]
        if conversion is None or conversion.is_cast:  # then a NULL needs no filling
            never_null = f"CHECK (({spell(self.old)} IS NOT NULL))"
            checks = [c for c in checks if not c.definition.startswith(never_null)]
            columns = [a for a in columns if a.name != self.old]
        names = [c.name for c in checks if c.definition.endswith("NOT VALID")]
        return names + [f"NOT NULL on {a.name}" for a in columns]

    def _limits(self) -> Iterator[str]:
        old, new, column = self.old, self.new, self.target.column
        yield (
            "SELECT *, whole rows and COPY without a column list get one more column, also in "
            "consumers that Rehearsal cannot see. The view strategy avoids that."
        )
        yield (
            'A session that has prepared SELECT * fails once with "cached plan must not change '
            'result type". Clients that cache the schema need a reload.'
        )
        yield (
            f"A write that sets both columns to different values keeps {new}'s. A BEFORE trigger "
            f"has to keep setting {old}."
        )
        yield (
            "The backfill writes a new version of every row, so the table may grow to twice its "
            "size until it is vacuumed."
        )
        if (column.default or column.identity) and not self.sync.default:
            yield (
                f"Until the contract, {new} has no default of its own: left out or NULL in an "
                f"INSERT, it gets {old}'s, and UPDATE ... SET {new} = DEFAULT writes NULL."
            )
        if self.sync.conversion:
            yield f"Until the contract, {new} refuses values that {column.type} cannot hold."
        if self.evidence.table.row_security:
            yield (
                "If row-level security is forced on the table's owner, deploy as a "
                "role with BYPASSRLS."
            )
        if self.twins.indexes:
            yield "The new indexes go into the default tablespace."
        if self.twins.triggers:
            yield (
                f"Triggers on UPDATE OF {old} get a copy for {new}. Both fire for a statement that "
                f"sets {new} and a column that the original lists."
            )
        if any("UNIQUE" in definition[:14] for definition in self.twins.indexes.values()):
            yield (
                "While both unique indexes exist, two concurrent INSERT ... ON CONFLICT (columns) "
                "of one key can fail on the index that they do not name."
            )
        if self.twins.left:
            yield f"These stay on {old} alone until the contract: {', '.join(self.twins.left)}."


def _invalid(index: str) -> str:
    return (
        f"EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass({literal(index)}) "
        "AND NOT indisvalid)"
    )
