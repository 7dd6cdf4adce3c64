"""The three scripts of dual-write's expand step."""

from collections.abc import Iterator

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.dual_write.indexes import (
    ColumnCopies,
    TwinConstraint,
    twin_name,
)
from rehearsal_pipeline.expand_contract.dual_write.triggers import ColumnPair
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.rewrites.fill import backfill
from rehearsal_pipeline.sql.files.plan_script import (
    BLANK,
    NO_LIMIT,
    Autocommit,
    Comment,
    Line,
    PlanScript,
    PlanStatement,
    block,
)
from rehearsal_pipeline.sql.names import literal, quote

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

    def migration(self) -> PlanScript:
        slow_steps = Autocommit(
            [self._backfill(), BLANK, *self._indexes(), BLANK, *self._constraints()],
            lock_timeout=scripts.LOCK_TIMEOUT,
            statement_timeout=NO_LIMIT,
            switched_off=["row_security"],
        )
        return PlanScript(
            [
                Comment(self.summary),
                Comment(
                    "Run it with psql and ON_ERROR_STOP, outside a transaction. "
                    "If it stops, run it again:"
                ),
                Comment("each step takes up where it left off. Undo with rollback.sql."),
                BLANK,
                Comment(
                    "1. The column and its triggers appear together, "
                    "so no write falls between them."
                ),
                scripts.transaction([self._column_and_triggers()]),
                BLANK,
                Comment(
                    "2. The backfill commits batch by batch, "
                    "and skips rows that are filled or locked."
                ),
                slow_steps,
            ]
        )

    def rollback(self) -> PlanScript:
        head = [
            f"Undoes migration.sql, also one that stopped halfway. {self.old} holds every write.",
            f"Revert consumers.patch and dbt.patch first: what they moved to {self.new} needs it.",
        ]
        statements = [
            *self.pair.drop(list(self.twins.triggers)),
            self.target.altering(f"DROP COLUMN {quote(self.new)} RESTRICT"),
        ]
        return PlanScript([*map(Comment, head), scripts.transaction(statements)])

    def _column_and_triggers(self) -> str:
        """One block, which does nothing when the script is run again."""
        function = literal(f"{self.pair.function}()")
        body = [f"IF to_regprocedure({function}) IS NOT NULL THEN RETURN; END IF;"]
        if self.evidence.table.row_security:
            hides_rows = f"row_security_active({literal(self.table)})"
            body.append(scripts.raising({_HIDDEN_ROWS: hides_rows}))
        body += [f"{sql};" for sql in (*self._column(), *self._triggers())]
        return block("\n".join(body))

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

    def _backfill(self) -> PlanStatement:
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
        return PlanStatement(sql)

    def _indexes(self) -> Iterator[Line]:
        if self.twins.indexes:
            yield Comment(
                "3. A concurrent build may wait as long as it likes: nothing queues behind it."
            )
        for name, definition in self.twins.indexes.items():
            index = quote(self.target.table.schema, name)
            clearing = (
                f"    IF {_is_invalid(index)} THEN\n"
                f"        DROP INDEX {index};  -- ours, from a run that was stopped\n"
                "    END IF;"
            )
            yield PlanStatement(block(clearing))
            yield PlanStatement(definition, lock_timeout=NO_LIMIT)

    def _constraints(self) -> Iterator[Line]:
        alter = self.target.altering
        constraints = dict(self.twins.constraints)
        not_null = twin_name("not_null", self.new)
        # A NOT NULL that is NOT VALID stays on the old column, where it guards both.
        if self.target.column.has_no_nulls:
            check = f"CHECK ({quote(self.new)} IS NOT NULL)"
            constraints[not_null] = TwinConstraint(check, is_validated=True)
        if constraints:
            yield Comment(
                "4. Constraints are added at once, and checked while reads and writes go on."
            )
        for name, constraint in constraints.items():
            adding = alter(f"ADD CONSTRAINT {quote(name)} {constraint.definition} NOT VALID")
            yield PlanStatement(block(f"    {adding};\nEXCEPTION WHEN duplicate_object THEN NULL;"))
            if constraint.is_validated:
                yield PlanStatement(alter(f"VALIDATE CONSTRAINT {quote(name)}"))
        if self.target.column.has_no_nulls:  # which needs no scan, given that check
            yield PlanStatement(alter(f"ALTER COLUMN {quote(self.new)} SET NOT NULL"))
            yield PlanStatement(alter(f"DROP CONSTRAINT {quote(not_null)}"))

    def validation(self) -> PlanScript:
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
        for name, constraint in self.twins.constraints.items():
            validated = " AND convalidated" if constraint.is_validated else ""
            faults[f"the constraint {name} is not in place"] = f"""NOT EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = {table}::regclass
        AND conname = {literal(name)}{validated}
    )"""
        for name in self.twins.indexes:
            index = quote(self.target.table.schema, name)
            faults[f"the index {name} is not in place"] = (
                f"to_regclass({literal(index)}) IS NULL OR {_is_invalid(index)}"
            )
        return scripts.validation(faults, brief=False)


def _is_invalid(index: str) -> str:
    return (
        f"EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass({literal(index)}) "
        "AND NOT indisvalid)"
    )
