"""The schema that a packet proved, and how another one differs from it."""

import re
from dataclasses import dataclass
from functools import cached_property

from rehearsal_pipeline.impact.experiment import Experiment, ScriptFailed, run_script
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.results import Difference
from rehearsal_pipeline.model.snapshot import Omission, Rows, Snapshot
from rehearsal_pipeline.sandbox.inventory import (
    GRANTS,
    OWNER,
    PARTITION,
    Inventory,
    Parts,
    take_inventory,
)
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.sql.files.dump import Dump
from rehearsal_pipeline.sql.tokens import identifiers, opening

Key = tuple[str, str]
# These may name a table without being a part of it.
_READERS = {"view", "materialized", "function", "procedure", "publication"}
_UNREAD = "a new {} statement, which the sandbox cannot load and so cannot compare"


@dataclass
class ProvenSchema:
    """It covers the table, what the migration makes or changes, and the functions in play."""

    before: Inventory
    after: Inventory  # migration.sql
    patched: Inventory  # and the functions of consumers.patch
    subjects: set[str]  # the table, and its compatibility view
    dumped: Snapshot  # of `after`
    omitted: set[str]  # the statements that the sandbox could not take
    timeout: float

    @classmethod
    def of(cls, proof: Proof, experiment: Experiment) -> "ProvenSchema":
        assert proof.evidence and proof.packet
        evidence, sandbox = proof.evidence, experiment.sandbox
        functions = {c.id for c in evidence.consumers if c.kind == "function"}
        bodies = [p.view_sql for p in proof.packet.plan.patches if p.id in functions and p.view_sql]
        experiment.generate_rows(evidence.consumers)
        dump = Dump()
        with sandbox.copy() as session:
            before = take_inventory(session)
            if failure := run_script(session, proof.artifacts["migration.sql"]):
                raise ScriptFailed(failure)
            after = take_inventory(session)
            dump.read("pg_dump", "\n".join(sandbox.server.dump_schema(session.database)))
            for body in bodies:
                if failure := run_script(session, body):
                    raise ScriptFailed(failure)
            patched = take_inventory(session) if bodies else after
        names = ((evidence.table.schema_name, n) for n in (evidence.table.name, evidence.view_name))
        return cls(
            before,
            after,
            patched,
            subjects={after.relations[name] for name in names if name in after.relations},
            dumped=sandbox.snapshot.model_copy(update={"steps": tuple(dump.schema)}),
            omitted={omission.sql for omission in sandbox.omissions},
            timeout=sandbox.server.timeout,
        )

    @cached_property
    def _changed(self) -> set[Key]:
        return _unequal(self.before.parts, self.after.parts)

    @cached_property
    def _touched(self) -> set[Key]:
        """With what a contract drops and makes again as it was."""
        remade = {key for key, oid in self.after.ids.items() if oid != self.before.ids.get(key)}
        return self._changed | remade

    @cached_property
    def _whole(self) -> set[str]:
        """Of any other table, only the parts that the migration touches are covered."""
        touched = {name for name, _ in self._touched if not self.after.kind(name).endswith("table")}
        patched = {name for name, _ in _unequal(self.after.parts, self.patched.parts)}
        fired = {name for table, name in self.after.trigger_functions if table in self.subjects}
        return self.subjects | touched | patched | fired

    @cached_property
    def _reloaded(self) -> Parts:
        """PostgreSQL words some expressions differently once they have been through a dump."""
        with open_sandbox(self.dumped, Rows(), self.timeout) as sandbox, sandbox.original() as own:
            return take_inventory(own).parts

    def is_begun(self, found: Inventory) -> bool:
        """Whether any part that the migration makes, changes or drops is no longer as it was."""
        changed = (key for key in self._changed if not self._is_retired(key[0], found))
        return any(found.parts.get(key) != self.before.parts.get(key) for key in changed)

    def unlike(self, found: Inventory, *, begun: bool = True) -> dict[Key, str | None]:
        """What was proven, for each part that is otherwise. Unless begun, the old is expected."""
        wanted = (self.after if begun else self.before).parts
        return {
            key: wanted.get(key)
            for key in sorted(_unequal(wanted, found.parts))
            if (key[0] in self._whole or key in self._touched) and not self._is_allowed(key, found)
        }

    def _is_allowed(self, key: Key, found: Inventory) -> bool:
        (name, part), text = key, found.parts.get(key)
        if self._is_retired(name, found) or text == self.patched.parts.get(key):
            return True
        if part == OWNER:  # a file need not say who owns what
            return key not in self.after.parts
        if part.startswith(GRANTS):
            is_new_function = self.after.kind(name) == "function" and not self.before.kind(name)
            return is_new_function and (part, text) in found.function_defaults
        return text is not None and key in self.after.parts and text == self._reloaded.get(key)

    def _is_retired(self, name: str, found: Inventory) -> bool:
        """Partitions come and go."""
        is_partition = (name, PARTITION) in self.after.parts and name not in self.subjects
        return is_partition and not found.kind(name)

    def unread(self, omissions: list[Omission]) -> list[Difference]:
        """New statements about the covered relations that the sandbox could not take."""
        covered = {n for (_, n), name in self.after.relations.items() if name in self._whole}
        found = (
            Difference(field=name, now=_UNREAD.format(" ".join(opening(omission.sql, 2)).upper()))
            for omission in omissions
            if omission.kind != "rows" and omission.sql not in self.omitted
            for name in sorted(covered & _subjects_of(omission.sql))
        )
        return list(dict.fromkeys(found))


def _subjects_of(sql: str) -> set[str]:
    is_reader = _READERS.intersection(opening(sql))
    return identifiers(re.split(r"(?i)\s(?:as|for|add)\b|\(", sql)[0] if is_reader else sql)


def _unequal(first: Parts, second: Parts) -> set[Key]:
    return {key for key, _ in first.items() ^ second.items()}
