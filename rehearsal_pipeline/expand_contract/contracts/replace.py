"""The contract that drops a replaced key."""

from dataclasses import replace

from rehearsal_pipeline.expand_contract.contracts.drop import DropContract
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.expand_contract.replacement.keys import MISMATCH, KeyPair
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.names import dollar_quote, quote

_LOOKUP_FUNCTION = "pg_temp.rehearsal_old_key"


class ReplaceContract(DropContract):
    """The old key can be looked up again, so the rollback fills it."""

    def __init__(self, keys: KeyPair) -> None:
        mapping, old = keys.mapping.table, keys.column.old
        super().__init__(replace(keys.column, also_reads=(mapping.quoted,)))
        self.keys = keys
        self.no_return = message("old_key_is_looked_up", column=old, mapping=mapping.qualified)
        self.no_return_comment = (
            f"Once migration.sql commits, the values of {old} are gone. rollback.sql looks them up "
            "in the mapping as it is then, and fails if that leaves a constraint unmet."
        )

    def forward(self, rebuild: Rebuild) -> None:
        rebuild.require({MISMATCH: self.keys.mismatch})
        super().forward(rebuild)

    def refill(self, rebuild: Rebuild) -> bool:
        old, new = self.target.column, self.keys.successor
        mapping = self.keys.mapping
        lookup = (
            f"SELECT DISTINCT CAST({quote(mapping.old)} AS {old.type}) "
            f"FROM {mapping.table.quoted} WHERE {quote(mapping.new)} = $1"
        )
        rebuild.run(
            f"CREATE FUNCTION {_LOOKUP_FUNCTION}({new.type}) RETURNS {old.type} "
            f"LANGUAGE sql STABLE AS {dollar_quote(lookup)}"
        )
        # A rewrite fills it without firing a trigger.
        rebuild.alter(
            f"ALTER COLUMN {quote(old.name)} TYPE {old.typed} "
            f"USING {_LOOKUP_FUNCTION}({quote(new.name)})"
        )
        rebuild.run(f"DROP FUNCTION {_LOOKUP_FUNCTION}({new.type})")
        return True
