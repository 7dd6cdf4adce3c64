"""The scripts, and the files as the plan's edits leave them, parsed once for all their checks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import yaml

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.plan import FileEdit, Plan
from rehearsal_pipeline.report.diffs import fixes
from rehearsal_pipeline.sql.queries.outline import (
    Action,
    Outline,
    Output,
    outline_foreign,
    outline_queries,
    outline_script,
)
from rehearsal_pipeline.stages.packet.jinja import Template, read_template

SCRIPTS = ("migration.sql", "validate.sql", "rollback.sql")


@dataclass
class ParsedFile:
    """A script, or a file as an edit leaves it."""

    path: str
    artifact: str  # the script itself, or the patch that has the edit
    statements: list[Outline] = field(default_factory=list)
    template: Template | None = None  # of a dbt project's SQL
    properties: Any = None  # of a dbt project's YAML
    error: Message | None = None  # in its YAML or Jinja

    @property
    def stem(self) -> str:
        return PurePosixPath(self.path).stem


@dataclass(frozen=True)
class DbtModel:
    """A model that dbt.patch adds."""

    name: str
    outputs: tuple[Output, ...]
    contract: tuple[str, ...]  # the columns that its YAML lists
    is_quoted: bool

    def folded(self, column: str | None) -> str:
        """The name as dbt compares it: letter case counts only where columns are quoted."""
        name = column or ""
        return name if self.is_quoted else name.lower()


class ParsedArtifacts:
    def __init__(self, evidence: Evidence, plan: Plan, artifacts: Mapping[str, str]) -> None:
        self.evidence, self.plan = evidence, plan
        self.dbt_edits = [edit for patch in plan.patches for edit in patch.edits]
        self.edits: list[FileEdit] = []  # of both patches
        self.files = [
            ParsedFile(name, name, outline_script(artifacts.get(name, ""))) for name in SCRIPTS
        ]
        for edit in dict.fromkeys(edit for fix in fixes(evidence, plan) for edit in fix.edits):
            self._add("consumers.patch", edit)
        for path, text in sorted(plan.dbt_files.items()):
            self._add("dbt.patch", FileEdit(path=path, after=text))

    def script(self, name: str) -> list[Outline]:
        return self.files[SCRIPTS.index(name)].statements

    def actions(self, name: str) -> list[Action]:
        return [action for statement in self.script(name) for action in statement.actions]

    @cached_property
    def users_statements(self) -> list[Outline]:
        """The users' own SQL, as the evidence has it."""
        consumers = (c for c in self.evidence.consumers if c.definition.strip())
        return [statement for c in consumers for statement in outline_queries(c.definition)]

    @cached_property
    def view(self) -> tuple[Output, ...] | None:
        """The compatibility view's outputs, if the migration creates it."""
        made = Action("create", "view", (self.evidence.table.schema_name, self.evidence.view_name))
        return next((s.outputs for s in self.script("migration.sql") if made in s.actions), None)

    @cached_property
    def models(self) -> list[DbtModel]:
        added = [file for file in self.files if file.artifact == "dbt.patch"]
        queries = {file.stem: file.statements for file in added if file.template}
        models = []
        for file in added:
            for entry in entries(file.properties, "models"):
                name = rendered(entry.get("name"))
                columns = entries(entry, "columns")
                models.append(
                    DbtModel(
                        name,
                        outputs=tuple(o for query in queries.get(name, []) for o in query.outputs),
                        contract=tuple(rendered(column.get("name")) for column in columns),
                        is_quoted=all(column.get("quote") for column in columns),
                    )
                )
        return models

    def _add(self, artifact: str, edit: FileEdit) -> None:
        if edit.after == (edit.before or ""):  # its diff is empty
            return
        self.edits.append(edit)
        path = PurePosixPath(edit.path).as_posix()
        if artifact == "consumers.patch" and path not in self._dbt_paths:
            self.files.append(ParsedFile(path, artifact, list(outline_queries(edit.after))))
            return
        file = self._dbt_file(path, artifact, edit.after, is_new=edit.before is None)
        if file.error and self._dbt_file(path, artifact, edit.before or "", is_new=False).error:
            file.error = None  # it is not the edit that our parser stumbles over
        self.files.append(file)

    @cached_property
    def _dbt_paths(self) -> set[str | None]:
        nodes = (consumer for consumer in self.evidence.consumers if consumer.origin == "dbt")
        return {edit.path for edit in self.dbt_edits} | {node.path for node in nodes}

    def _dbt_file(self, path: str, artifact: str, text: str, *, is_new: bool) -> ParsedFile:
        file = ParsedFile(path, artifact)
        suffix = PurePosixPath(path).suffix.lower()
        if suffix in (".yml", ".yaml"):
            try:
                file.properties = yaml.safe_load(text)
            except (yaml.YAMLError, ValueError) as error:
                mark = getattr(error, "problem_mark", None)
                line = mark.line + 1 if mark else None
                file.error = message("artifact_bad_yaml", path=path, line=line)
        elif suffix == ".sql":
            template = file.template = read_template(text)
            if template.error_line:
                file.error = message("artifact_bad_jinja", path=path, line=template.error_line)
            if is_new and template.text:
                statements = self._in_any_dialect(template.text)
                file.statements = [s for s in statements if template.is_exact or not s.error]
        return file

    def _in_any_dialect(self, sql: str) -> list[Outline]:
        statements = outline_script(sql)
        may_be_foreign = (
            self.evidence.schema_origin != "database" or self.evidence.dbt or self._dbt_paths
        )
        if may_be_foreign and any(statement.error for statement in statements):
            foreign = outline_foreign(sql)
            if foreign:
                return [foreign]
        return statements


def entries(parent: Any, key: str) -> list[dict[str, Any]]:
    """The mappings that YAML lists under a key, whatever else it may hold."""
    items = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(items, list):
        return []
    return [item for item in items if isinstance(item, dict)]


def rendered(value: object) -> str:
    """dbt renders YAML's strings as Jinja too."""
    text = str(value)
    if "{" not in text:
        return text
    return read_template(text).text or text
