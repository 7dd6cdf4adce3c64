"""The artifacts' bytes, parsed once for all of their checks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import yaml

from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.sql.queries.outline import (
    Action,
    Outline,
    Output,
    outline_foreign,
    outline_queries,
    outline_script,
)
from rehearsal_pipeline.stages.packet.jinja import Template, read_template
from rehearsal_pipeline.stages.packet.unified_diff import BadPatch, FilePatch, read_patch

SCRIPTS = ("migration.sql", "validate.sql", "rollback.sql")
PATCHES = ("consumers.patch", "dbt.patch")


@dataclass
class File:
    """A script, or a file as a patch leaves it."""

    path: str
    artifact: str
    statements: list[Outline] = field(default_factory=list)
    template: Template | None = None  # of a dbt project's SQL
    properties: Any = None  # of a dbt project's YAML
    error: str | None = None

    @property
    def stem(self) -> str:
        return PurePosixPath(self.path).stem


@dataclass(frozen=True)
class Model:
    """One that dbt.patch adds."""

    name: str
    outputs: tuple[Output, ...]
    contract: tuple[str, ...]
    is_quoted: bool  # so that the letter case of its columns counts


class Contents:
    def __init__(self, evidence: Evidence, plan: Plan, artifacts: Mapping[str, str]) -> None:
        self.evidence = evidence
        self.edits = [edit for patch in plan.patches for edit in patch.edits]
        self.files = [File(n, n, outline_script(artifacts.get(n, ""))) for n in SCRIPTS]
        self.patches: list[FilePatch] = []
        self.unread: list[str] = []  # why a patch could not be read to its end
        self._originals = {c.path: c.definition for c in evidence.consumers if c.path}
        self._originals |= {e.path: e.before for e in self.edits if e.before is not None}
        for name in PATCHES:
            try:
                for patch in read_patch(artifacts.get(name, "")):
                    self.patches.append(patch)
                    self.files.append(self._patched(name, patch))
            except BadPatch as error:
                self.unread.append(f"{name}: {error}")

    def script(self, name: str) -> list[Outline]:
        return self.files[SCRIPTS.index(name)].statements

    def actions(self, name: str) -> list[Action]:
        return [action for statement in self.script(name) for action in statement.actions]

    @cached_property
    def known_statements(self) -> list[Outline]:
        """The users' own SQL, as the evidence has it."""
        consumers = (c for c in self.evidence.consumers if c.definition.strip())
        return [found for c in consumers for found in outline_queries(c.definition)]

    @cached_property
    def view(self) -> tuple[Output, ...] | None:
        """The compatibility view's outputs, if the migration creates it."""
        made = Action("create", "view", (self.evidence.table.schema_name, self.evidence.view_name))
        return next((s.outputs for s in self.script("migration.sql") if made in s.actions), None)

    @cached_property
    def models(self) -> list[Model]:
        ours = [file for file in self.files if file.artifact == "dbt.patch"]
        queries = {file.stem: file.statements for file in ours if file.template}
        found = []
        for model in (model for file in ours for model in entries(file.properties, "models")):
            name, columns = rendered(model.get("name")), list(entries(model, "columns"))
            found.append(
                Model(
                    name,
                    outputs=tuple(o for query in queries.get(name, []) for o in query.outputs),
                    contract=tuple(rendered(column.get("name")) for column in columns),
                    is_quoted=all(column.get("quote") for column in columns),
                )
            )
        return found

    def _patched(self, artifact: str, patch: FilePatch) -> File:
        path = patch.path
        before = "" if patch.is_new else self._originals.get(path)
        if before is None:
            return File(path, artifact, error="the evidence has no such file")
        try:
            after = patch.apply(before)
        except BadPatch as error:
            return File(path, artifact, error=str(error))
        if artifact == "consumers.patch" and path not in self._dbt_paths:
            return File(path, artifact, list(outline_queries(after)))
        file = self._dbt_file(path, artifact, after, is_new=patch.is_new)
        if file.error and self._dbt_file(path, artifact, before, is_new=False).error:
            file.error = None  # it is not the patch that our parser stumbles over
        return file

    @cached_property
    def _dbt_paths(self) -> set[str | None]:
        nodes = (consumer for consumer in self.evidence.consumers if consumer.origin == "dbt")
        return {edit.path for edit in self.edits} | {node.path for node in nodes}

    def _dbt_file(self, path: str, artifact: str, text: str, *, is_new: bool) -> File:
        file, suffix = File(path, artifact), PurePosixPath(path).suffix.lower()
        if suffix in (".yml", ".yaml"):
            try:
                file.properties = yaml.safe_load(text)
            except (yaml.YAMLError, ValueError) as error:
                file.error = getattr(error, "problem", None) or "it is not YAML"
        elif suffix == ".sql":
            template = file.template = read_template(text)
            file.error = template.error
            if is_new and template.text:
                found = self._in_any_dialect(template.text)
                file.statements = [s for s in found if template.is_exact or not s.error]
        return file

    def _in_any_dialect(self, sql: str) -> list[Outline]:
        found = outline_script(sql)
        may_be_foreign = (
            self.evidence.schema_origin != "database" or self.evidence.dbt or self._dbt_paths
        )
        if may_be_foreign and any(s.error for s in found) and (foreign := outline_foreign(sql)):
            return [foreign]
        return found


def entries(parent: Any, key: str) -> Iterator[dict[str, Any]]:
    """The mappings that YAML lists under a key, whatever else it may hold."""
    listed = parent.get(key) if isinstance(parent, dict) else None
    return (item for item in listed if isinstance(item, dict)) if type(listed) is list else iter(())


def rendered(value: object) -> str:
    """dbt renders YAML's strings as Jinja too."""
    text = str(value)
    return (read_template(text).text or text) if "{" in text else text
