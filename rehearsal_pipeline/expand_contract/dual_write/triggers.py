"""Two columns that triggers keep equal, whichever of them a statement writes."""

from dataclasses import dataclass

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.conversion import Conversion
from rehearsal_pipeline.sql.names import dollar_quote, fitted, literal, quote
from rehearsal_pipeline.sql.tokens import identifiers, scan

_BY_ROLE = ("current_user", "current_role", "user", "current_schema")


@dataclass(frozen=True)
class ColumnPair:
    target: Target  # the old column
    new: str
    conversion: Conversion | None = None  # None for a rename
    back: Conversion | None = None

    @property
    def function_name(self) -> str:
        return fitted(f"{self.target.table.name}_sync_{self.new}")

    @property
    def function(self) -> str:
        return quote(self.target.table.schema, self.function_name)

    @property
    def triggers(self) -> tuple[str, str]:
        """Triggers fire in the order of their names, and ours have to come first and last."""
        return fitted(f"!sync_{self.new}"), fitted(f"~sync_{self.new}")

    @property
    def type(self) -> str:
        return self.conversion.type if self.conversion else self.target.column.type

    @property
    def typed(self) -> str:
        return self.type + (self.conversion or self.target.column).collate

    @property
    def final_default(self) -> str | None:
        """The default that the new column has after the contract."""
        return self.conversion.default if self.conversion else self.target.column.default

    @property
    def default(self) -> str | None:
        """The new column's default until the contract.

        One that might give the two columns different values stays on the old column alone.
        """
        default = self.final_default or ""
        schema = self.target.schema
        varying = {*_BY_ROLE, *(routine.name for routine in schema.routines.values())}
        if schema.is_volatile(default) or identifiers(default) & varying:
            return None
        return self.final_default

    @property
    def _rights(self) -> str:
        """A writer needs no access to the schema of a column's type, but naming the type does."""
        used = (self.type, self.default or "", self.forward(), self.backward())
        if not any(token.key == "." for sql in used for token in scan(sql)):
            return ""
        return (
            " SECURITY DEFINER SET search_path = "
            f"pg_catalog, {quote(self.target.table.schema)}, pg_temp"
        )

    def forward(self, row: str = "", *, stored: bool = True) -> str:
        """SQL for the new column's value, from the old. `row` is a prefix, such as `NEW.`."""
        if self.conversion is None:
            return row + quote(self.target.old)
        return self.conversion.of(row=row) if stored else self.conversion.unstored(row=row)

    def backward(self, row: str = "") -> str:
        """SQL for the old column's value, from the new."""
        return self.back.unstored(row + quote(self.new)) if self.back else row + quote(self.new)

    def diverges(self, row: str = "") -> str:
        return scripts.differ(row + quote(self.new), self.forward(row))

    def create(self) -> list[str]:
        table = self.target.table
        first, last = self.triggers
        statements = [
            (
                f"CREATE FUNCTION {self.function}() RETURNS trigger LANGUAGE "
                f"plpgsql{self._rights} AS "
                f"{dollar_quote(self._body())}"
            )
        ]
        for name, argument in ((first, "first"), (last, "last")):
            statements += [
                f"CREATE TRIGGER {quote(name)} BEFORE INSERT OR UPDATE ON {table.quoted}\n"
                f"FOR EACH ROW EXECUTE FUNCTION {self.function}('{argument}')",
                self.target.altering(f"ENABLE ALWAYS TRIGGER {quote(name)}"),
            ]
        return statements

    def drop(self, twins: list[str]) -> list[str]:
        drops = [
            f"DROP TRIGGER {quote(name)} ON {self.target.table.quoted}"
            for name in (*twins, *self.triggers)
        ]
        return [*drops, f"DROP FUNCTION {self.function}()"]

    def _body(self) -> str:
        old, new = (f"NEW.{quote(name)}" for name in (self.target.old, self.new))
        unset = f"CAST({self.default or 'NULL'} AS {self.type})"
        was = f"(CASE TG_OP WHEN 'INSERT' THEN {unset} ELSE OLD.{quote(self.new)} END)"
        unfit = (
            f"this value of {self.new} does not fit {self.target.old}, which still has to hold it"
        )
        refusal = ""
        if self.conversion:
            refusal = f"""
        IF {self.diverges("NEW.")} THEN
            RAISE data_exception USING MESSAGE = {literal(unfit)};
        END IF;"""
        return f"""
BEGIN
    IF TG_ARGV[0] = 'last' THEN
        {new} := {self.forward("NEW.", stored=False)};
    ELSIF {scripts.differ(new, was)}
      AND {self.diverges("NEW.")} THEN
        {old} := {self.backward("NEW.")};{refusal}
    END IF;
    RETURN NEW;
END
"""
