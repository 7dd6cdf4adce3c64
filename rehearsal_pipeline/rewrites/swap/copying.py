"""Add a table's shadows, keep them right with a trigger, fill them, and have the copy proven."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rehearsal_pipeline.model.safe_form import Step, transaction
from rehearsal_pipeline.rewrites.fill import quiet_fill
from rehearsal_pipeline.rewrites.made import Table
from rehearsal_pipeline.rewrites.swap.column import Properties
from rehearsal_pipeline.rewrites.swap.remade import Constraint, twin_name
from rehearsal_pipeline.rewrites.swap.shadow import Shadow
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.expressions import with_columns
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import derived_name, dollar_quote, spell
from rehearsal_pipeline.sql.tokens import scan

_TRIGGER = "~rehearsal_sync"
_BEFORE_ROW_TRIGGERS = """SELECT tgname FROM pg_catalog.pg_trigger
    WHERE tgrelid = ANY ($1::oid[]) AND tgtype & 3 = 3"""


def last_trigger_name(session: Session, family: Sequence[Table]) -> str:
    """Triggers fire in the order of their names, and ours has to see what the others have set."""
    oids = "{" + ",".join(str(table.oid) for table in family) + "}"
    last = max(
        (name or "" for (name,) in session.execute(_BEFORE_ROW_TRIGGERS, [oids])), default=""
    )
    if last < _TRIGGER:
        return _TRIGGER
    return max("\u00ff", chr(ord(last[0]) + 1)) + _TRIGGER


@dataclass(frozen=True)
class Copy:
    """Of one table, with its partitions."""

    columns: Sequence[tuple[Shadow, Properties]]
    trigger: str

    @property
    def shadows(self) -> list[Shadow]:
        return [shadow for shadow, _ in self.columns]

    @property
    def table(self) -> Table:
        return self.shadows[0].table

    @property
    def function(self) -> str:
        return spell(self.table.schema, derived_name(self.table.name, "sync"))

    def trial(self) -> Iterator[Step]:
        """Once the trigger is there, a row that does not convert could not be updated any more."""
        shadows = [shadow for shadow in self.shadows if not shadow.only_widens]
        if not shadows:
            return
        names = [f"rehearsal_{number}" for number in range(len(shadows))]
        declare = (f"    {name} {s.type};" for name, s in zip(names, shadows, strict=True))
        values = ", ".join(f"{s.using} AS {name}" for name, s in zip(names, shadows, strict=True))
        body = f"""SET LOCAL row_security = off;
FOR rehearsal_row IN SELECT {values} FROM {self.table.sql} LOOP
    {" ".join(f"{name} := rehearsal_row.{name};" for name in names)}
END LOOP;"""
        purpose = f"Stop before anything changes if a row of {self.table.name} does not convert."
        yield transaction(
            [block(body, "\n".join(["    rehearsal_row record;", *declare]))], purpose
        )

    def start(self, twins: Sequence[Constraint]) -> Step:
        altering, trigger = f"ALTER TABLE {self.table.sql}", spell(self.trigger)
        statements = [sql for s in self.shadows if s.pinned for sql in s.pinned.making]
        for shadow, properties in self.columns:
            adding = f"{altering} ADD COLUMN {spell(shadow.name)} {shadow.type}{shadow.collate}"
            statements += [adding, *properties.at_once]
        statements += [
            self._function(),
            f"CREATE TRIGGER {trigger} BEFORE INSERT OR UPDATE ON {self.table.sql}\n"
            f"    FOR EACH ROW EXECUTE FUNCTION {self.function}()",
            f"{altering} ENABLE ALWAYS TRIGGER {trigger}",
            *(adding for _, _, adding in self._checks(twins)),
        ]
        names = ", ".join(shadow.column for shadow in self.shadows)
        return transaction(
            statements, f"Add a shadow of {names} to {self.table.name}, which each write fills."
        )

    def fills(self, session: Session) -> Iterator[Step]:
        assignment = ", ".join(f"{spell(s.name)} = {s.value}" for s in self.shadows)
        pending = f"NOT ({' AND '.join(s.is_copied for s in self.shadows)})"
        for leaf in (table for table in self.shadows[0].family if not table.is_partitioned):
            yield quiet_fill(session, leaf, assignment, pending, self.function)

    def proofs(self, twins: Sequence[Constraint]) -> Iterator[Step]:
        checks = list(self._checks(twins))
        for table in dict.fromkeys(table for table, _, _ in checks):
            names = (f"VALIDATE CONSTRAINT {spell(name)}" for of, name, _ in checks if of == table)
            purpose = f"Check the copy in each row of {table.name}, while reads and writes go on."
            yield transaction([f"ALTER TABLE {table.sql} " + ",\n    ".join(names)], purpose)

    def ending(self) -> list[str]:
        return [
            f"DROP TRIGGER {spell(self.trigger)} ON {self.table.sql}",
            f"DROP FUNCTION {self.function}()",
        ]

    def _checks(self, twins: Sequence[Constraint]) -> Iterator[tuple[Table, str, str]]:
        """Each one's table and name, and the statement that adds it."""
        for shadow, properties in self.columns:
            own = [(self.table, derived_name(shadow.column, "is_copied"), shadow.is_copied)]
            # For a row type, IS NOT NULL would ask it of every field.
            is_filled = f"{spell(shadow.name)} IS DISTINCT FROM NULL"
            own += [(table, name, is_filled) for table, name in properties.checks]
            for table, name, condition in own:
                adding = f"ADD CONSTRAINT {spell(name)}\n    CHECK ({condition}) NOT VALID"
                yield table, name, f"ALTER TABLE {table.sql} {adding}"
        for twin in (each for each in twins if each.table in self.shadows[0].family):
            yield twin.table, twin_name(twin.name), twin.adding(twin_name(twin.name))

    def _function(self) -> str:
        def new(column: str) -> str:
            return f"NEW.{spell(column)}"

        lines = [f"    {new(s.name)} := {with_columns(s.value, new)};" for s in self.shadows]
        body = "\n".join(["", "BEGIN", *lines, "    RETURN NEW;", "END", ""])
        rights = ""
        # A writer needs no access to the schema of a column's type, but naming the type does.
        if any(token.key == "." for shadow in self.shadows for token in scan(shadow.value)):
            path = f"pg_catalog, {spell(self.table.schema)}, pg_temp"
            rights = f"\n    SECURITY DEFINER SET search_path = {path}"
        return (
            f"CREATE FUNCTION {self.function}() RETURNS trigger LANGUAGE plpgsql{rights} "
            f"AS {dollar_quote(body)}"
        )
