"""The schema that a packet proved, and how a deployed one differs from it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

from rehearsal_pipeline.execution.run import run_migration
from rehearsal_pipeline.impact.experiment import Experiment, ScriptFailed, run_script
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.records.results import Difference
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.model.snapshot import Omission, Rows, Snapshot
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.parts import (
    EVERY_KIND,
    PartChange,
    PartKind,
    PartName,
    Parts,
    compare_parts,
    kind_of,
    text_of,
)
from rehearsal_pipeline.sandbox.sandbox import Sandbox, open_sandbox
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.dump import Dump
from rehearsal_pipeline.sql.tokens import identifiers, opening

_COMPARED = set(get_args(PartKind)) - {"settings", "owner_grants"}
_DEFAULT_GRANTS = """
    SELECT 'grants to ' || CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
      privilege_type || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
    FROM pg_catalog.pg_default_acl, pg_catalog.aclexplode(defaclacl) WHERE defaclobjtype <> 'f'"""
# These may name a table without being a part of it.
_READERS = {"view", "materialized", "function", "procedure", "publication"}


def read_for_receipt(session: Session) -> Schema:
    """The schema with the parts that a receipt compares. An aggregate has none of those."""
    schema = read_schema(session, parts=_COMPARED)
    compared = schema.relations.keys() | schema.routines.keys()
    parts = {name: part for name, part in schema.parts.items() if part.object_id in compared}
    return replace(schema, parts=parts)


def read_every_object(session: Session) -> Schema:
    """For a team's own migration, which may change types, schemas and the like too."""
    schema = read_schema(session, parts=EVERY_KIND)
    parts = {
        name: part
        for name, part in schema.parts.items()
        # Default privileges are named after whoever runs the migration.
        if part.kind in _COMPARED and kind_of(schema.parts, name.object) != "default acl"
    }
    return replace(schema, parts=parts)


@dataclass
class ProvenSchema:
    """Covers the tables, what the migration makes or changes, and the functions involved."""

    before: Schema
    after: Schema  # migration.sql
    patched: Schema  # and the functions of consumers.patch
    subjects: set[int]  # the touched tables and the new relations, in `after`
    dumped: Snapshot  # of `after`
    omitted: set[str]  # the statements that the sandbox could not load
    timeout: float
    read: Callable[[Session], Schema] = read_for_receipt
    # The label and privilege of each grant that a new table may get, depending on who makes it.
    default_grants: frozenset[tuple[str | None, ...]] = frozenset()

    @classmethod
    def of(cls, proof: Proof, experiment: Experiment) -> "ProvenSchema":
        assert proof.evidence and proof.packet
        evidence, sandbox = proof.evidence, experiment.sandbox
        functions = {c.id for c in evidence.consumers if c.kind == "function"}
        bodies = [p.view_sql for p in proof.packet.plan.patches if p.id in functions and p.view_sql]
        experiment.generate_rows(evidence.consumers)
        dump = Dump()
        with sandbox.copy() as session:
            before = read_for_receipt(session)
            _apply(session, proof.artifacts["migration.sql"])
            after = read_for_receipt(session)
            dump.read("pg_dump", "\n".join(sandbox.server.dump_schema(session.database)))
            for body in bodies:
                _apply(session, body)
            patched = read_for_receipt(session) if bodies else after
        subjects = {
            relation.oid
            for relation in after.relations.values()
            if relation.schema == evidence.table.schema_name
            and relation.name in (evidence.table.name, evidence.view_name)
        }
        return cls(
            before,
            after,
            patched,
            subjects,
            dumped=sandbox.snapshot.model_copy(update={"steps": tuple(dump.schema)}),
            omitted={omission.sql for omission in sandbox.omissions},
            timeout=sandbox.server.timeout,
        )

    @classmethod
    def of_migration(cls, proof: Proof, sandbox: Sandbox) -> "ProvenSchema":
        assert proof.evidence and isinstance(proof.request, MigrationRequest)
        script = Script(proof.artifacts["migration.sql"], proof.request.batches)
        dump = Dump()
        with sandbox.copy() as session:
            before = read_every_object(session)
            if failed := run_migration(sandbox, session, script):
                raise ScriptFailed(failed.failure)
            after = read_every_object(session)
            default_grants = frozenset(map(tuple, session.execute(_DEFAULT_GRANTS)))
            dump.read("pg_dump", "\n".join(sandbox.server.dump_schema(session.database)))
        touched = {changed.table.qualified for changed in proof.evidence.tables}
        untouched = {oid for oid, r in before.relations.items() if r.qualified not in touched}
        return cls(
            before,
            after,
            after,
            subjects=after.relations.keys() - untouched,
            dumped=sandbox.snapshot.model_copy(update={"steps": tuple(dump.schema)}),
            omitted={omission.sql for omission in sandbox.omissions},
            timeout=sandbox.server.timeout,
            read=read_every_object,
            default_grants=default_grants,
        )

    @property
    def shows_in_schema(self) -> bool:
        return bool(compare_parts(self.before.parts, self.after.parts))

    def is_begun(self, deployed: Schema) -> bool:
        """Whether any part that the migration makes, changes or drops is no longer as it was."""
        migrated = compare_parts(self.before.parts, self.after.parts)
        return any(
            name in migrated and not self._is_dropped_partition(name.object, deployed)
            for name in compare_parts(self.before.parts, deployed.parts)
        )

    def differences(self, deployed: Schema, *, is_begun: bool) -> list[Difference]:
        """Until the migration is begun, the schema from before it is expected."""
        expected = self.after if is_begun else self.before
        return [
            Difference(
                field=f"{name.object}: {name.label}",
                approved=text_of(expected.parts, name),
                now=text_of(deployed.parts, name),
            )
            for name, change in compare_parts(expected.parts, deployed.parts).items()
            if self._covers(name) and not self._is_allowed(name, change, deployed)
        ]

    def not_compared(self, omissions: list[Omission]) -> list[Difference]:
        """New statements about the covered relations, which the sandbox could not load."""
        covered = {
            relation.name
            for relation in self.after.relations.values()
            if (relation.is_table or relation.is_view)
            and self._object_names.get(relation.oid) in self._covered_whole
        }
        differences = []
        for omission in omissions:
            if omission.kind == "rows" or omission.sql in self.omitted:
                continue
            command = " ".join(opening(omission.sql, 2)).upper()
            now = message("new_statement_not_compared", command=command)
            for name in sorted(covered & _subjects_of(omission.sql)):
                differences.append(Difference(field=name, now=now))
        return list(dict.fromkeys(differences))

    def _covers(self, name: PartName) -> bool:
        return name.object in self._covered_whole or name in self._touched

    @cached_property
    def _touched(self) -> set[PartName]:
        """What the migration changes, and what a contract drops and makes again as it was."""
        return set(compare_parts(self.before.parts, self.after.parts, ids=True))

    @cached_property
    def _covered_whole(self) -> set[str]:
        """The objects of which every part is compared. Of other tables, only touched parts are."""
        fired = {t.function for t in self.after.triggers if t.table in self.subjects}
        involved = self.subjects | fired
        covered = {name for oid, name in self._object_names.items() if oid in involved}
        for name in self._touched:
            if not (kind_of(self.after.parts, name.object) or "").endswith("table"):
                covered.add(name.object)
        patched = compare_parts(self.after.parts, self.patched.parts)
        return covered | {name.object for name in patched}

    @cached_property
    def _object_names(self) -> dict[int, str]:
        return {part.object_id: name.object for name, part in self.after.parts.items()}

    @cached_property
    def _reloaded(self) -> Parts:
        """PostgreSQL prints some expressions differently once they have been through a dump."""
        with (
            open_sandbox(self.dumped, Rows(), self.timeout) as sandbox,
            sandbox.original() as session,
        ):
            return self.read(session).parts

    def _is_allowed(self, name: PartName, change: PartChange, deployed: Schema) -> bool:
        text = text_of(deployed.parts, name)
        if self._is_dropped_partition(name.object, deployed):
            return True
        if text == text_of(self.patched.parts, name):
            return True
        if change.kind == "owner":  # a file need not say who owns what
            return name not in self.after.parts
        if change.kind == "grants" and self._is_new_relation_or_type(name.object):
            return self._follows_from_its_maker(name, deployed)
        if change.kind == "grants":
            is_by_default = (name.label, text) in deployed.function_defaults
            return is_by_default and self._is_new_function(name.object)
        if text is None or name not in self.after.parts:
            return False
        return text == text_of(self._reloaded, name)

    def _is_new_relation_or_type(self, object_name: str) -> bool:
        is_new = kind_of(self.before.parts, object_name) is None
        kind = kind_of(self.after.parts, object_name)
        return self.read is read_every_object and is_new and kind not in (None, "function")

    def _follows_from_its_maker(self, name: PartName, deployed: Schema) -> bool:
        """Whoever deploys owns a new object, and passes on their default privileges."""
        if name.label == f"grants to {text_of(deployed.parts, PartName(name.object, 'owner'))}":
            return True
        proven, now = (
            set(filter(None, (text_of(parts, name) or "").split(", ")))
            for parts in (self.after.parts, deployed.parts)
        )
        return proven <= now and {(name.label, p) for p in now - proven} <= self.default_grants

    def _is_new_function(self, object_name: str) -> bool:
        is_function = kind_of(self.after.parts, object_name) == "function"
        return is_function and kind_of(self.before.parts, object_name) is None

    def _is_dropped_partition(self, object_name: str, deployed: Schema) -> bool:
        """Partitions come and go, so a missing one is no difference."""
        partition = self.after.parts.get(PartName(object_name, "partition of"))
        if partition is None or partition.object_id in self.subjects:
            return False
        return kind_of(deployed.parts, object_name) is None


def _apply(session: Session, script: str) -> None:
    if failure := run_script(session, script):
        raise ScriptFailed(failure)


def _subjects_of(sql: str) -> set[str]:
    """The names that a statement may define something on."""
    if _READERS.intersection(opening(sql)):
        sql = re.split(r"(?i)\s(?:as|for|add)\b|\(", sql)[0]
    return identifiers(sql)
