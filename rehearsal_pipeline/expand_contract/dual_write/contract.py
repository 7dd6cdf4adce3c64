"""The contract of dual-write: the old column goes, and the new one takes over what it had."""

from dataclasses import replace

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.definitions import definitions
from rehearsal_pipeline.expand_contract.dropping import dropping
from rehearsal_pipeline.expand_contract.dual_write.indexes import on_column, twin_name
from rehearsal_pipeline.expand_contract.dual_write.triggers import Sync
from rehearsal_pipeline.expand_contract.interface import ContractStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.tokens import identifiers

_KEYS = {"p": "PRIMARY KEY", "u": "UNIQUE"}
_LAST, _CALLED = "'rehearsal.last_value'", "'rehearsal.is_called'"
_UNVALIDATED_NOT_NULL = """SELECT conname FROM pg_catalog.pg_constraint
    JOIN pg_catalog.pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
    WHERE conrelid = $1::regclass AND attname = $2 AND contype = 'n' AND NOT convalidated"""


class Handover(ContractStep):
    def __init__(self, sync: Sync) -> None:
        self.sync, target = sync, sync.target
        self.old, self.new, self.table = target.old, sync.new, target.table.quoted
        members = target.schema.members
        names = {member.name for member in members if member.table == target.table.oid}
        self.twins = names & {twin_name(name, sync.new) for name in names}
        ours = frozenset({*self.twins, *sync.triggers, sync.function_name})
        # The views that are rebuilt on the new column show its type to their readers.
        shown = sync.conversion if sync.conversion and sync.conversion.is_cast else None
        self.target = replace(
            dropping(target), new=sync.new, added_by_expand=ours, conversion=shown
        )
        self.survives = (quote(sync.new), quote(sync.new))
        self.no_return = (
            f"No step loses data: rollback.sql fills {self.old} again from {self.new}, and "
            "rewrites the table to do so."
        )
        if sync.conversion:
            self.no_return = (
                f"Once migration.sql commits, whatever of {self.old} the conversion lost is gone. "
                f"rollback.sql fills it from {self.new}, and fails once that holds a value that "
                f"{target.column.type} cannot."
            )

    def patching(self) -> PatchMethod | None:
        return None if self.sync.conversion else PatchMethod("name")

    def _unsync(self, rebuild: Rebuild) -> None:
        triggers = (t.name for t in self.target.schema.triggers if t.table == self.target.table.oid)
        rebuild.run(*self.sync.drop([name for name in triggers if name in self.twins]))

    def _reference(self, rebuild: Rebuild) -> list[str]:
        """The schema as it would be after a plain rename. What reads the new column stays as is."""
        with rebuild.elsewhere() as other:
            self._unsync(other)
            other.alter(
                f"DROP COLUMN {quote(self.new)} CASCADE",
                f"RENAME {quote(self.old)} TO {quote(self.new)}",
            )
            renamed = definitions(other.experiment, other.session)
        if self.sync.conversion and not self.sync.conversion.is_cast:
            # Its values mean something else, so what was written for the old column does not carry.
            return [sql for sql in renamed if self.new not in identifiers(sql)]
        return [sql for sql in renamed if not rebuild.sets_default(sql, self.new)]

    def forward(self, rebuild: Rebuild) -> None:
        wanted, target = self._reference(rebuild), self.target
        originals = on_column(rebuild.session, target.table.oid, target.column.number)
        diverging = f"EXISTS (SELECT FROM {self.table} WHERE {self.sync.diverges()})"
        rebuild.run(scripts.guard({"the two columns differ in some rows": diverging}))
        not_null = self._unvalidated_not_null(rebuild, self.old)
        self._unsync(rebuild)
        rebuild.drop_dependents(self.old)
        self._hand_on_counter(rebuild, self.old, self.new, self.sync.type)
        default = self.sync.final_default
        rebuild.alter(
            f"ALTER COLUMN {quote(self.new)} "
            + (f"SET DEFAULT {default}" if default else "DROP DEFAULT")
        )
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
            f"ALTER COLUMN {quote(self.old)} TYPE {column.typed} USING {self.sync.backward()}",
        )
        self._hand_on_counter(rebuild, self.new, self.old, column.type)
        rebuild.alter(f"ALTER COLUMN {quote(self.new)} DROP DEFAULT")
        rebuild.restore(rebuild.original)
        self._resume_identity(rebuild, self.old)

    def _unvalidated_not_null(self, rebuild: Rebuild, column: str) -> str | None:
        """The name of that constraint, which has no twin."""
        rows = rebuild.session.execute(_UNVALIDATED_NOT_NULL, [self.table, column])
        return rows[0][0] if rows else None

    def _hand_on_counter(self, rebuild: Rebuild, giver: str, taker: str, type_name: str) -> None:
        sequence = rebuild.sequence_of(giver)
        if sequence and self.target.column.identity:  # whose sequence cannot change hands
            saving = (
                f"    PERFORM set_config({_LAST}, last_value::text, false),\n"
                f"        set_config({_CALLED}, is_called::text, false) FROM {sequence};"
            )
            rebuild.run(scripts.block(saving))
            rebuild.alter(f"ALTER COLUMN {quote(giver)} DROP IDENTITY")
        elif sequence:
            rebuild.run(f"ALTER SEQUENCE {sequence} OWNED BY {self.table}.{quote(taker)}")
            rebuild.count_as(sequence if self.sync.conversion else None, type_name)

    def _resume_identity(self, rebuild: Rebuild, column: str) -> None:
        if self.target.column.identity and (sequence := rebuild.sequence_of(column)):
            resuming = (
                f"    PERFORM setval({literal(sequence)}, current_setting({_LAST})::bigint, "
                f"current_setting({_CALLED})::boolean);"
            )
            rebuild.run(scripts.block(resuming))

    def faults(self) -> dict[str, str]:
        return {
            "the old column is still there": scripts.has_column(self.table, self.old),
            "the new column is missing": f"NOT {scripts.has_column(self.table, self.new)}",
            "the sync function is still there": (
                f"to_regprocedure({literal(self.sync.function + '()')}) IS NOT NULL"
            ),
        }
