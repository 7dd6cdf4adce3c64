"""golang-migrate: `1_name.up.sql`, sent as one query and with no BEGIN."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from rehearsal_pipeline.migration_tools.drafts import Body, Draft, Texts
from rehearsal_pipeline.migration_tools.tool import (
    Fit,
    Migration,
    Tool,
    in_code,
    is_program,
    number_of,
    text_of,
)
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.sending import AS_ONE_QUERY, Batches, Script


class GolangMigrate(Tool):
    name, title = "golang-migrate", "golang-migrate"
    pattern = r"\d+_.*\.up\.\w+"
    manifest = ("go.mod", r"golang-migrate/migrate")
    version_table = "schema_migrations"
    version_columns = "version bigint PRIMARY KEY, dirty boolean NOT NULL"
    versions_query = "SELECT CASE WHEN dirty THEN 'dirty' ELSE version::text END FROM {table}"

    def fit(self, path: Path, text: str) -> Fit:
        """It runs a file with any suffix, for other databases too."""
        is_ours = re.fullmatch(self.pattern, path.name) and path.suffix.lower().endswith("sql")
        return Fit.NAMED if is_ours else Fit.NONE

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        number, down = number_of(path.name), None
        if is_program(path):
            yield in_code(path, str(number), (number,))
            return
        if down_path := self._down_files.get(number):
            undoing = text_of(down_path)
            down = Script(undoing, self.batches(undoing, is_up=False))
        name = path.stem.removesuffix(".up")
        up = Script(text, self.batches(text, is_up=True))
        yield Migration(path, name, str(number), (number,), up, down, down_path)

    @cached_property
    def _down_files(self) -> dict[int, Path]:
        """The two files of a migration are paired by their number, and not by their name."""
        paths = sorted(self.folder.glob("[0-9]*_*.down.*[sS][qQ][lL]"))
        return {number_of(path.name): path for path in paths}

    def batches(self, text: str, *, is_up: bool) -> Batches:
        return AS_ONE_QUERY

    def write(self, draft: Draft, was: Migration) -> Texts:
        texts = {draft.path: self._text(draft.up)}
        if draft.down:
            paired = draft.path.with_name(re.sub(r"\.up(\.\w+)$", r".down\1", draft.path.name))
            own = was.down_path if draft.path == was.path else None
            texts[own or paired] = self._text(draft.down)
        return texts

    def _text(self, body: Body) -> str:
        """A query of several statements is a transaction, and one that cannot be is alone."""
        return body.text

    def takes_down(self, was: Migration) -> bool:
        return ".up." in was.path.name

    def has_run(self, migration: Migration, versions: set[str]) -> bool:
        """Its table has only the last version."""
        if "dirty" in versions:
            raise InvalidInput("The source is dirty: golang-migrate stopped within a migration.")
        return any(int(migration.version) <= int(version) for version in versions)
