"""Indexes and constraints that are built beside the old ones, and take their names in the swap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Step, transaction
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.forms.constraint import validation
from rehearsal_pipeline.rewrites.forms.index import built
from rehearsal_pipeline.rewrites.swap.column import commenting
from rehearsal_pipeline.rewrites.swap.remade import Constraint, Index, Remade, twin_name
from rehearsal_pipeline.rewrites.swap.shadow import Shadow
from rehearsal_pipeline.sql.files.ddl import new_index
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import literal, spell

_ONLY_REFUSING = "ar"  # NO ACTION and RESTRICT


@dataclass
class Twins:
    shadows: Sequence[Shadow]
    old: Sequence[Constraint]  # all that there are while the rows are copied
    indexes: list[Index] = field(default_factory=list)
    checks: list[Constraint] = field(default_factory=list)
    keys: list[Constraint] = field(default_factory=list)
    # These get no twin. The swap adds them as NOT VALID, which holds for new rows at once.
    late: list[tuple[Constraint, Constraint]] = field(default_factory=list)

    def adopt(self, remade: Remade, *, is_carried: bool) -> list[str]:
        """The swap's statements. `is_carried`: the change of type itself makes these again."""
        statements = [sql for pair in remade.indexes for sql in self._index(*pair)]
        for index, _ in remade.indexes:
            if index.parent:
                part = spell(index.table.schema, index.name)
                statements.append(f"ALTER INDEX {index.parent} ATTACH PARTITION {part}")
        statements += [sql for index, _ in remade.indexes for sql in _roles_of(index)]
        for own, twin in remade.constraints:
            if own.kind == "f" or not own.is_inherited:
                statements += self._constraint(own, twin, is_carried=is_carried)
        return statements

    def _index(self, index: Index, twin: Index) -> Iterator[str]:
        if index.is_exclusion:
            raise NoSafeForm(message("no_form_for_exclusion"))
        table, name = index.table, spell(index.name)
        if table.is_partitioned:
            adding = f"ALTER TABLE ONLY {table.sql} ADD CONSTRAINT {name} {index.key}"
            yield adding if index.key else index.definition
            return
        self.indexes.append(twin)
        if index.key:
            yield (
                f"ALTER TABLE {table.sql} ADD CONSTRAINT {name} "
                f"{'PRIMARY KEY' if index.kind == 'p' else 'UNIQUE'} "
                f"USING INDEX {spell(twin_name(index.name))}{index.timing}"
            )
        else:
            yield f"ALTER INDEX {spell(table.schema, twin_name(index.name))} RENAME TO {name}"

    def _constraint(self, own: Constraint, twin: Constraint, *, is_carried: bool) -> Iterator[str]:
        is_key = own.kind == "f"
        if own.is_valid and (self._can_stand_beside(own, twin) if is_key else is_carried):
            (self.keys if is_key else self.checks).append(twin)
            names = f"{spell(twin_name(own.name))} TO {spell(own.name)}"
            yield f"ALTER TABLE {own.table.sql} RENAME CONSTRAINT {names}"
        elif own.is_valid:
            self.late.append((own, twin))
            if _waits_for_partitions(own):
                return
            yield own.adding(own.name)
        elif not own.is_inherited:
            yield own.adding(own.name)
        yield from comment_on(own)

    def _can_stand_beside(self, own: Constraint, twin: Constraint) -> bool:
        """Whether the twin of a foreign key can change nothing for a writer.

        PostgreSQL does not promise which of two keys acts first. A twin that set a shadow would be
        undone by the trigger, and one that the application cannot defer by name would refuse it.
        """
        assert own.parent
        sets_columns = own.on_update not in _ONLY_REFUSING or own.on_delete in "nd"
        return (
            twin.definition != own.definition
            and any((old.table, old.definition) == (own.table, own.definition) for old in self.old)
            and not (sets_columns and twin.columns != own.columns)
            and not (own.is_deferred_by_name or own.parent.is_partitioned)
        )

    def builds(self, *, unique: bool) -> Iterator[Step]:
        for index in (each for each in self.indexes if each.is_unique == unique):
            table, written = index.table, new_index(index.definition)
            assert written
            yield built(table.schema, table.sql, twin_name(index.name), written)

    def key_steps(self) -> Iterator[Step]:
        for key in self.keys:
            name = twin_name(key.name)
            adding = key.adding(name, is_checked=_waits_for_partitions(key))
            yield transaction([adding], f"Add the twin of the foreign key {key.name}.")
            if not _waits_for_partitions(key):
                yield validation(key.table.sql, name)

    def searches_for_orphans(self) -> Iterator[Step]:
        """So that a conversion which breaks a late key fails while the old columns are there."""
        changing = {(s.table, s.name) for s in self.shadows if not s.only_widens}
        for _, key in self.late:
            if key.parent is None or key.is_inherited:
                continue
            own = {(key.table, name) for name in key.columns}
            if changing.isdisjoint(own | {(key.parent, name) for name in key.parent_columns}):
                continue
            pairs = [
                (spell(a), spell(b)) for a, b in zip(key.columns, key.parent_columns, strict=True)
            ]
            refusal = literal(f"the converted values would break {key.name}")
            body = f"""SET LOCAL row_security = off;
IF EXISTS (SELECT FROM {key.table.sql} c
    WHERE {" AND ".join(f"c.{a} IS NOT NULL" for a, _ in pairs)}
    AND NOT EXISTS (SELECT FROM {key.parent.sql} p
        WHERE {" AND ".join(f"p.{b} = c.{a}" for a, b in pairs)}))
THEN
    RAISE foreign_key_violation USING MESSAGE = {refusal};
END IF;"""
            yield transaction([block(body)], f"Stop if the new values would break {key.name}.")

    def late_steps(self) -> Iterator[Step]:
        for own, _ in self.late:
            if _waits_for_partitions(own):
                adding = [own.adding(own.name, is_checked=True), *comment_on(own)]
                yield transaction(adding, f"Let {own.name} adopt the keys of the partitions.")
            else:
                yield validation(own.table.sql, own.name)


def _waits_for_partitions(constraint: Constraint) -> bool:
    """Before PostgreSQL 18 such a key cannot be NOT VALID, but it adopts valid ones unread."""
    return constraint.kind == "f" and constraint.table.is_partitioned


def comment_on(own: Constraint) -> list[str]:
    return commenting(f"CONSTRAINT {spell(own.name)} ON {own.table.sql}", own.comment)


def _roles_of(index: Index) -> Iterator[str]:
    table, name = index.table.sql, spell(index.name)
    if index.is_replica_identity:
        yield f"ALTER TABLE ONLY {table} REPLICA IDENTITY USING INDEX {name}"
    if index.is_clustered:
        yield f"ALTER TABLE {table} CLUSTER ON {name}"
    yield from commenting(f"INDEX {spell(index.table.schema, index.name)}", index.comment)
    yield from commenting(f"CONSTRAINT {name} ON {table}", index.key_comment)
