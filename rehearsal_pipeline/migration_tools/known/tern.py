"""tern: `001_name.sql`, cut at `---- create above / drop below ----`, in a transaction."""

import re
from collections.abc import Iterator
from pathlib import Path

from rehearsal_pipeline.migration_tools.drafts import Draft, Texts
from rehearsal_pipeline.migration_tools.sections import Markers
from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool, text_of
from rehearsal_pipeline.model.sending import AS_ONE_QUERY_IN_TRANSACTION, ONE_BY_ONE, Batches

_SEPARATOR = "---- create above / drop below ----"
_DISABLE = "---- tern: disable-tx ----"
_OPT_OUT = re.compile(rf"(?m)^{_DISABLE}$")
_VALUE = re.compile(r"\{\{-?\s*\.(\w+)\s*-?\}\}")
_SHARED = re.compile(r'\{\{-?\s*template\s+"([^"]+)"\s*\.?\s*-?\}\}')
_OTHER_ACTION = re.compile(r"\{\{-?\s*[a-z.$/][^\n]*?\}\}")


class Tern(Tool):
    name, title = "tern", "tern"
    pattern = r"\d+_.+\.sql"
    markers = Markers(title, "create above", rf".*{_SEPARATOR}.*")
    manifest = ("go.mod", r"jackc/tern")
    version_table = "schema_version"
    version_columns = "version int NOT NULL"
    repeats_bare_file = True
    template = r"\{\{"
    exact_lines = _DISABLE

    def fit(self, path: Path, text: str) -> Fit:
        if _OPT_OUT.search(text) or path.with_name("tern.conf").exists():
            return Fit.MARKED
        return super().fit(path, text) or (Fit.POSSIBLE if self.is_in_manifest else Fit.NONE)

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        text = _VALUE.sub(self._value, _SHARED.sub(self._shared, text))
        return super().read(path, _OTHER_ACTION.sub("${template}", text))

    def _shared(self, template: re.Match[str]) -> str:
        path = self.folder / template[1]
        is_ours = path.is_file() and path.resolve().is_relative_to(self.folder.resolve())
        return text_of(path) if is_ours else "${template}"

    def _value(self, variable: re.Match[str]) -> str:
        return self.placeholders.get(variable[1], f"${{{variable[1]}}}")

    def batches(self, text: str, *, is_up: bool) -> Batches:
        up, _, down = text.partition(_SEPARATOR)
        return ONE_BY_ONE if _OPT_OUT.search(up if is_up else down) else AS_ONE_QUERY_IN_TRANSACTION

    def write(self, draft: Draft, was: Migration) -> Texts:
        sections = (
            ("" if body.in_transaction else f"{_DISABLE}\n") + body.text
            for body in (draft.up, draft.down)
            if body
        )
        return {draft.path: f"\n{_SEPARATOR}\n\n".join(sections)}

    def has_run(self, migration: Migration, versions: set[str]) -> bool:
        """Its table has only the last version."""
        return any(int(migration.version) <= int(version) for version in versions)
