"""The commits that a packet calls for, placed in the repository."""

import os
import posixpath
import re
from collections.abc import Iterable

from rehearsal_pipeline.forge.settings import confined
from rehearsal_pipeline.forge.values import Proposal
from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.plan import FileEdit
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.report import pull_requests
from rehearsal_pipeline.report.diffs import Fix
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.workspace.settings import Settings

_WITH_THE_MIGRATION = (
    "migration.sql",
    "validate.sql",
    "rollback.sql",
    "decision.md",
    "impact.json",
)


class OutsideRepository(InvalidInput):
    """The folders in the settings would put a file outside the repository."""


class Proposals:
    """One for the migration, one for the new dbt model, and one for each fix."""

    def __init__(self, proof: Proof, settings: Settings) -> None:
        assert proof.packet and settings.forge
        self.proof = proof
        self.settings = settings
        self.forge = settings.forge
        self.packet = proof.packet.digest
        self._change_prefix = f"rehearsal/{proof.change}/"
        self._packet_prefix = f"{self._change_prefix}{short(self.packet)}/"

    def supersedes(self, branch: str) -> bool:
        """Whether the branch is that of an earlier packet of this change."""
        return branch.startswith(self._change_prefix) and not branch.startswith(self._packet_prefix)

    def migration(self) -> Proposal:
        folder = f"{self.forge.migrations}/{self.proof.change}/{short(self.packet)}"
        artifacts = all_artifacts(self.proof)
        names, request = list(_WITH_THE_MIGRATION), self.proof.request
        if isinstance(request, MigrationRequest):  # these would hold only a comment
            names.remove("validate.sql")
            if request.down is None:
                names.remove("rollback.sql")
        edits = (FileEdit(path=name, after=artifacts[name]) for name in names)
        return self._place("migration", pull_requests.migration_title(self.proof), folder, edits)

    def dbt_model(self) -> Proposal | None:
        """Separate from the migration, which must be deployed before dbt can build the model."""
        assert self.proof.packet
        files = sorted(self.proof.packet.plan.dbt_files.items())
        if not (files and self.settings.dbt):
            return None
        edits = (FileEdit(path=path, after=text) for path, text in files)
        return self._place("dbt", pull_requests.dbt_title(self.proof), self._dbt_folder(), edits)

    def fix(self, fix: Fix) -> Proposal:
        first = fix.mends[0]
        words = "-".join(re.findall(r"[a-z0-9_]+", first.id.lower()))[:50]
        name = f"{words}-{short(digest_of(first.id.encode()), 8)}"
        folder = self._dbt_folder() if first.origin == "dbt" else self.forge.folder
        return self._place(name, pull_requests.fix_title(self.proof, fix), folder, fix.edits)

    def _dbt_folder(self) -> str:
        if self.forge.dbt_folder:
            return self.forge.dbt_folder
        if self.settings.dbt is None:
            raise InvalidInput("The packet edits a dbt project. Set dbt or forge.dbt_folder.")
        relative = os.path.relpath(self.settings.path(self.settings.dbt), self.settings.root)
        return posixpath.join(self.forge.folder, relative)

    def _place(self, name: str, title: str, folder: str, edits: Iterable[FileEdit]) -> Proposal:
        placed = []
        for edit in edits:
            path = posixpath.join(folder, edit.path)
            try:
                placed.append(edit.model_copy(update={"path": confined(path)}))
            except ValueError:
                raise OutsideRepository(
                    f"{path} is not in the repository. Check forge.folder and forge.dbt_folder."
                ) from None
        return Proposal(self._packet_prefix + name, title, self.packet, tuple(placed))
