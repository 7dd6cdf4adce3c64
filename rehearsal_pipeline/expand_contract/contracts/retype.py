"""The contract that converts a column in place."""

from dataclasses import replace

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.column_defaults import read_defaults
from rehearsal_pipeline.expand_contract.definitions import created
from rehearsal_pipeline.expand_contract.interface import ContractStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.conversion import Conversion
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.sandbox.schema import Attribute, Relation
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.tokens import scan


class RetypeContract(ContractStep):
    def __init__(
        self,
        target: Target,
        reverse: Conversion,
        patches: PatchMethod | None,
        zone: str | None,
        *,
        lossless: bool,
    ) -> None:
        """`zone` is the time zone to convert in, if the values depend on one."""
        assert target.conversion
        self.target = target
        self.conversion = target.conversion
        self.reverse = reverse
        self.patches = patches
        self.zone = zone
        self.survives = (self.conversion.of(), quote(target.old))
        self.no_return = message(
            "conversion_is_final", column=target.old, old_type=target.column.type, lossless=lossless
        )
        self.no_return_comment = (
            f"rollback.sql converts {target.old} back, and cannot restore a value written "
            f"later that {target.column.type} does not hold."
        )
        if not lossless:
            lost = "Once migration.sql commits, whatever the conversion loses is gone."
            self.no_return_comment = f"{lost} {self.no_return_comment}"

    def patching(self) -> PatchMethod | None:
        return self.patches

    def forward(self, rebuild: Rebuild) -> None:
        target = self.target
        self._fix_zone(rebuild)
        rebuild.drop_dependents(target.old, carried=False)
        self._convert(rebuild)
        self._retype_sequence(rebuild, self.conversion.type)
        rebuild.restore(
            self._unconverted(sql)
            for sql in rebuild.original
            if not rebuild.sets_default(sql, target.old)
        )
        self._give_views_default(rebuild)

    def _convert(self, rebuild: Rebuild) -> None:
        """Take away no more than PostgreSQL needs: first nothing, then defaults, then the rest."""
        conversion, target = self.conversion, self.target
        converting = target.altering(conversion.clause)
        # PostgreSQL would cast a default, and not put it through `using`.
        can_keep_defaults = conversion.is_implied or not self._defaults
        if can_keep_defaults and rebuild.attempt(converting) is None:
            return
        self._drop_defaults(rebuild)
        if rebuild.attempt(converting) is not None:
            rebuild.drop_dependents(target.old)
            rebuild.run(converting)
        for table, column in self._defaults:
            if default := replace(conversion, column=column).default:
                rebuild.run(
                    f"ALTER TABLE ONLY {table.quoted} ALTER COLUMN {quote(target.old)} "
                    f"SET DEFAULT {default}"
                )

    def _retype_sequence(self, rebuild: Rebuild, type_name: str) -> None:
        if not self.target.column.identity:  # whose sequence follows by itself
            rebuild.count_as(rebuild.sequence_of(self.target.old), type_name)

    def _give_views_default(self, rebuild: Rebuild) -> None:
        """Our view's column is writable now, and an earlier one's has the default from before."""
        target, column = self.target, self.target.column
        if column.default is None or column.generated:
            return
        default = read_defaults(rebuild.session, target.table.quoted).get(target.old)
        action = f"SET DEFAULT {default}" if default else "DROP DEFAULT"
        for view in target.schema.relations.values():
            shown = view.attribute(target.old)
            if view.kind != "v" or not shown or target.table.oid not in view.uses_relations:
                continue
            setting = f"ALTER VIEW {view.quoted} ALTER COLUMN {quote(target.old)} {action}"
            if view.name in target.added_by_expand and view.schema == target.table.schema:
                rebuild.run(setting)
            elif shown.default == column.default and not self.conversion.is_implied:
                rebuild.attempt(setting)  # the impact reports a view that could not be made again

    def _unconverted(self, sql: str) -> str:
        """Our own view no longer has anything to convert."""
        table = self.target.table
        our_views = {(table.schema, name) for name in self.target.added_by_expand}
        if created(sql, "view") not in our_views:
            return sql
        head = sql[: next(token.end for token in scan(sql) if token.key == "as")]
        columns = ", ".join(quote(attribute.name) for attribute in table.attributes)
        return f"{head} SELECT {columns} FROM {table.quoted}"

    def backward(self, rebuild: Rebuild) -> None:
        target = self.target
        self._fix_zone(rebuild)
        rebuild.drop_dependents(target.old)
        self._drop_defaults(rebuild)
        rebuild.alter(self.reverse.clause)
        self._retype_sequence(rebuild, target.column.type)
        rebuild.restore(rebuild.original)

    @property
    def _defaults(self) -> list[tuple[Relation, Attribute]]:
        """The column wherever it has a default. A partition or a child table may have its own."""
        columns = ((table, table.attribute(self.target.old)) for table in self.target.family)
        return [(table, a) for table, a in columns if a and a.default and not a.generated]

    def _drop_defaults(self, rebuild: Rebuild) -> None:
        if self._defaults:
            rebuild.alter(f"ALTER COLUMN {quote(self.target.old)} DROP DEFAULT")

    def _fix_zone(self, rebuild: Rebuild) -> None:
        if self.zone:
            rebuild.run(f"SET LOCAL TimeZone = {literal(self.zone)}")

    def faults(self) -> dict[str, str]:
        typed = scripts.has_type(
            self.target.table.quoted, self.target.old, self.conversion.type, self.conversion.typmod
        )
        return {"the column does not have its new type": f"NOT {typed}"}
