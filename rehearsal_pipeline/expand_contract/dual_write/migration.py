"""The three scripts of dual-write's expand step."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.dual_write.indexes import ColumnCopies
from rehearsal_pipeline.expand_contract.dual_write.triggers import ColumnPair
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.safe_form import Statement, Step, transaction
from rehearsal_pipeline.rewrites import planner
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.fill import backfill
from rehearsal_pipeline.rewrites.script import for_psql
from rehearsal_pipeline.sandbox.loader import SKIP_TRIGGERS
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.plan_script import block, comments
from rehearsal_pipeline.sql.names import literal, quote

_CATALOG_ONLY = "Put a constraint in place under a brief lock. No row is read."
_HIDDEN_ROWS = (
    "row-level security would hide rows from the backfill; deploy as a role with BYPASSRLS"
)


class DualWriteScripts:
    def __init__(self, evidence: Evidence, pair: ColumnPair, twins: ColumnCopies) -> None:
        self.evidence = evidence
        self.pair = pair
        self.twins = twins
        self.target = pair.target
        self.table = pair.target.table.quoted
        self.old, self.new = pair.target.old, pair.new

    @property
    def summary(self) -> str:
        """For the head of the migration, and the description of the dbt model."""
        table = self.evidence.table.qualified
        return f"Adds {table}.{self.new}, which triggers keep in step with {self.old}."

    def migration_and_rollback(self, sandbox: Sandbox) -> tuple[str, str]:
        """The migration is the safe form of the plain statements that make the twins."""
        steps = [self._column_and_triggers(), self._backfill(), *self._twins()]
        with self._without_rows(sandbox) as session, suppress(NoSafeForm):
            steps = planner.plan(session, sandbox.schema, steps, ()).steps
        steps = [replace(step, purpose=step.purpose or _CATALOG_ONLY) for step in steps]
        with self._without_rows(sandbox) as session:
            steps = scripts.with_locks(session, steps)
            [undoing] = scripts.with_locks(session, [self._undoing()])
        how_to_run = comments(
            self.summary,
            "Run it with psql and ON_ERROR_STOP, outside a transaction. If it stops, run it again:",
            "each step takes up where it left off. Undo with rollback.sql.",
        )
        how_to_undo = comments(
            f"Undoes migration.sql, also one that stopped halfway. {self.old} holds every write.",
            f"Revert consumers.patch and dbt.patch first: what they moved to {self.new} needs it.",
        )
        undoing = replace(undoing, done_when=None)
        return for_psql(steps, how_to_run), for_psql([undoing], how_to_undo)

    @contextmanager
    def _without_rows(self, sandbox: Sandbox) -> Iterator[Session]:
        """So that the scripts are the same, whichever rows are at hand."""
        with sandbox.brief_copy() as session:
            session.run_together([SKIP_TRIGGERS.format("true"), f"DELETE FROM {self.table}"])
            yield session

    def _undoing(self) -> Step:
        statements = [
            *self.pair.drop(list(self.twins.triggers)),
            self.target.altering(f"DROP COLUMN {quote(self.new)} RESTRICT"),
        ]
        return transaction(statements, "The column goes, with its indexes and constraints.")

    def _column_and_triggers(self) -> Step:
        statements = [*self._column(), *self._triggers()]
        if self.evidence.table.row_security:
            hides_rows = f"row_security_active({literal(self.table)})"
            statements.insert(0, block(scripts.raising({_HIDDEN_ROWS: hides_rows})))
        purpose = "The column and its triggers appear together, so no write falls between them."
        return transaction(statements, purpose)

    def _column(self) -> Iterator[str]:
        alter, new = self.target.altering, quote(self.new)
        # A domain's default would pass for a value that the writer gave.
        yield alter(f"ADD COLUMN {new} {self.pair.typed} DEFAULT NULL")
        for setting in self.twins.settings:
            yield alter(f"ALTER COLUMN {new} {setting}")
        if self.pair.default:
            yield alter(f"ALTER COLUMN {new} SET DEFAULT {self.pair.default}")
        if comment := self.target.column.comment:
            yield f"COMMENT ON COLUMN {self.table}.{new} IS {literal(comment)}"
        grants = [
            grant.model_copy(update={"column": self.new})
            for grant in self.evidence.table.grants
            if grant.column == self.old
        ]
        yield from scripts.granting(grants, self.table)

    def _triggers(self) -> Iterator[str]:
        yield from self.pair.create()
        if owner := self.evidence.table.owner:
            yield f"ALTER FUNCTION {self.pair.function}() OWNER TO {quote(owner)}"
        for statements in self.twins.triggers.values():
            yield from statements

    def _backfill(self) -> Step:
        schema, oid = self.target.schema, self.target.table.oid
        has_triggers = any(t.table == oid and "UPDATE" in t.events for t in schema.triggers)
        has_rules = any(a.table == oid and a.kind == "rule" for a in schema.attachments)
        sql = backfill(
            self.table,
            f"{quote(self.new)} = {self.pair.forward(stored=False)}",
            self.pair.diverges(),
            major=min(self.evidence.source_major, self.evidence.postgres_major),
            sync=self.pair.function,
            silences=has_triggers or has_rules,
        )
        purpose = "Fill the existing rows in committed batches, firing no trigger."
        return Step("batches", (Statement(sql),), purpose)

    def _twins(self) -> Iterator[Step]:
        alter, new = self.target.altering, quote(self.new)
        statements = [
            *self.twins.indexes.values(),
            *(
                alter(f"ADD CONSTRAINT {quote(n)} {sql}")
                for n, sql in self.twins.constraints.items()
            ),
        ]
        # A NOT NULL that is NOT VALID stays on the old column, where it guards both.
        if self.target.column.has_no_nulls:
            statements.append(alter(f"ALTER COLUMN {new} SET NOT NULL"))
        return (transaction([sql]) for sql in statements)

    def validation(self) -> str:
        table = literal(self.table)
        first, last = map(literal, self.pair.triggers)
        typmod = (self.pair.conversion or self.target.column).typmod
        typed = scripts.has_type(self.table, self.new, self.pair.type, typmod)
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
                f"EXISTS (SELECT FROM {self.table} WHERE {self.pair.diverges()})"
            ),
        }
        if self.target.column.has_no_nulls:
            faults["the new column allows NULL"] = scripts.has_column(
                self.table, self.new, "NOT attnotnull"
            )
        for name, definition in self.twins.constraints.items():
            is_unchecked = definition.endswith(("NOT VALID", "NOT ENFORCED"))
            validated = "" if is_unchecked else " AND convalidated"
            faults[f"the constraint {name} is not in place"] = f"""NOT EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = {table}::regclass
        AND conname = {literal(name)}{validated}
    )"""
        for name in self.twins.indexes:
            index = quote(self.target.table.schema, name)
            faults[f"the index {name} is not in place"] = f"""NOT EXISTS (
        SELECT FROM pg_index WHERE indexrelid = to_regclass({literal(index)}) AND indisvalid
    )"""
        return scripts.validation(faults, brief=False)
