"""The contract of dual-write: the old column goes, and the new one takes over what it had."""

from dataclasses import replace

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.contracts.drop import as_drop
from rehearsal_pipeline.expand_contract.definitions import definitions
from rehearsal_pipeline.expand_contract.dual_write.indexes import on_column, twin_name
from rehearsal_pipeline.expand_contract.dual_write.order import OrderedAnalysis, new_order
from rehearsal_pipeline.expand_contract.dual_write.triggers import ColumnPair
from rehearsal_pipeline.expand_contract.interface import ContractStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.tokens import identifiers

_KEYS = {"p": "PRIMARY KEY", "u": "UNIQUE"}
_LAST, _CALLED = "'rehearsal.last_value'", "'rehearsal.is_called'"
_UNVALIDATED_NOT_NULL = """SELECT conname FROM pg_catalog.pg_constraint
    JOIN pg_catalog.pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
    WHERE conrelid = $1::regclass AND attname = $2 AND contype = 'n' AND NOT convalidated"""


class DualWriteContract(ContractStep):
    analysis = OrderedAnalysis

    def __init__(self, pair: ColumnPair) -> None:
        self.pair = pair
        target = pair.target
        self.old, self.new = target.old, pair.new
        self.table = target.table.quoted
        members = target.schema.members
        names = {member.name for member in members if member.table == target.table.oid}
        self.twins = names & {twin_name(name, pair.new) for name in names}
        ours = frozenset({*self.twins, *pair.triggers, pair.function_name})
        # The views that are rebuilt on the new column show its type to their readers.
        shown = pair.conversion if pair.conversion and pair.conversion.is_cast else None
        self.target = replace(as_drop(target), new=pair.new, added_by_expand=ours, conversion=shown)
        self.limits = tuple(new_order(pair))
        self.survives = (quote(pair.new), quote(pair.new))
        if pair.conversion:
            self.no_return = message(
                "second_column_is_final", old=self.old, new=self.new, old_type=target.column.type
            )
            self.no_return_comment = (
                f"Once migration.sql commits, whatever of {self.old} the conversion lost is gone. "
                f"rollback.sql fills it from {self.new}, and fails once that holds a value that "
                f"{target.column.type} cannot."
            )
        else:
            self.no_return = message("second_column_loses_nothing", old=self.old, new=self.new)
            self.no_return_comment = (
                f"No step loses data: rollback.sql fills {self.old} again from {self.new}, and "
                "rewrites the table to do so."
            )

    def patching(self) -> PatchMethod | None:
        return None if self.pair.conversion else PatchMethod("name")

    def _drop_triggers(self, rebuild: Rebuild) -> None:
        triggers = (t.name for t in self.target.schema.triggers if t.table == self.target.table.oid)
        rebuild.run(*self.pair.drop([name for name in triggers if name in self.twins]))

    def _wanted_schema(self, rebuild: Rebuild) -> list[str]:
        """The schema as it would be after RENAME COLUMN. What reads the new column stays as is."""
        with rebuild.elsewhere() as other:
            self._drop_triggers(other)
            other.alter(
                f"DROP COLUMN {quote(self.new)} CASCADE",
                f"RENAME {quote(self.old)} TO {quote(self.new)}",
            )
            renamed = definitions(other.experiment, other.session)
        if self.pair.conversion and not self.pair.conversion.is_cast:
            # Its values mean something else, so what was written for the old column does not carry.
            return [sql for sql in renamed if self.new not in identifiers(sql)]
        return [sql for sql in renamed if not rebuild.sets_default(sql, self.new)]

    def forward(self, rebuild: Rebuild) -> None:
        target = self.target
        wanted = self._wanted_schema(rebuild)
        originals = on_column(rebuild.session, target.table.oid, target.column.number)
        diverging = f"EXISTS (SELECT FROM {self.table} WHERE {self.pair.diverges()})"
        rebuild.require({"the two columns differ in some rows": diverging})
        not_null = self._unvalidated_not_null(rebuild, self.old)
        self._drop_triggers(rebuild)
        rebuild.drop_dependents(self.old)
        self._hand_on_counter(rebuild, self.old, self.new, self.pair.type)
        default = self.pair.final_default
        action = f"SET DEFAULT {default}" if default else "DROP DEFAULT"
        rebuild.alter(f"ALTER COLUMN {quote(self.new)} {action}")
        rebuild.run(target.statement)
        if not_null:
            rebuild.alter(f"ADD CONSTRAINT {quote(not_null)} NOT NULL {quote(self.new)} NOT VALID")
        for original in (o for o in originals if twin_name(o.name, self.new) in self.twins):
            name, twin = quote(original.name), quote(twin_name(original.name, self.new))
            if original.kind in _KEYS:
                rebuild.alter(f"ADD CONSTRAINT {name} {_KEYS[original.kind]} USING INDEX {twin}")
            elif original.kind == "i":
                rebuild.run(f"ALTER INDEX {quote(target.table.schema)}.{twin} RENAME TO {name}")
            else:
                rebuild.alter(f"RENAME CONSTRAINT {twin} TO {name}")
        rebuild.restore(wanted)
        self._resume_identity(rebuild, self.new)

    def backward(self, rebuild: Rebuild) -> None:
        column = self.target.column
        rebuild.drop_dependents(self.new)
        if not_null := self._unvalidated_not_null(rebuild, self.new):
            rebuild.alter(f"DROP CONSTRAINT {quote(not_null)}")
        rebuild.alter(
            f"ADD COLUMN {quote(self.old)} {column.typed}",
            # A rewrite fills it without firing a trigger.
            f"ALTER COLUMN {quote(self.old)} TYPE {column.typed} USING {self.pair.backward()}",
        )
        self._hand_on_counter(rebuild, self.new, self.old, column.type)
        rebuild.alter(f"ALTER COLUMN {quote(self.new)} DROP DEFAULT")
        rebuild.restore(rebuild.original)
        self._resume_identity(rebuild, self.old)

    def _unvalidated_not_null(self, rebuild: Rebuild, column: str) -> str | None:
        """The name of the column's NOT NULL constraint, if that is NOT VALID and so has no twin."""
        rows = rebuild.session.execute(_UNVALIDATED_NOT_NULL, [self.table, column])
        return rows[0][0] if rows else None

    def _hand_on_counter(self, rebuild: Rebuild, giver: str, taker: str, type_name: str) -> None:
        sequence = rebuild.sequence_of(giver)
        if sequence and self.target.column.identity:  # whose sequence cannot change hands
            saving = (
                f"    PERFORM set_config({_LAST}, last_value::text, false),\n"
                f"        set_config({_CALLED}, is_called::text, false) FROM {sequence};"
            )
            rebuild.run(block(saving))
            rebuild.alter(f"ALTER COLUMN {quote(giver)} DROP IDENTITY")
        elif sequence:
            rebuild.run(f"ALTER SEQUENCE {sequence} OWNED BY {self.table}.{quote(taker)}")
            if self.pair.conversion:
                rebuild.count_as(sequence, type_name)

    def _resume_identity(self, rebuild: Rebuild, column: str) -> None:
        if self.target.column.identity and (sequence := rebuild.sequence_of(column)):
            resuming = (
                f"    PERFORM setval({literal(sequence)}, current_setting({_LAST})::bigint, "
                f"current_setting({_CALLED})::boolean);"
            )
            rebuild.run(block(resuming))

    def faults(self) -> dict[str, str]:
        return {
            "the old column is still there": scripts.has_column(self.table, self.old),
            "the new column is missing": f"NOT {scripts.has_column(self.table, self.new)}",
            "the sync function is still there": (
                f"to_regprocedure({literal(self.pair.function + '()')}) IS NOT NULL"
            ),
        }
