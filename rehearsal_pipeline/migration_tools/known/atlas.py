"""Atlas: the files beside `atlas.sum`, statement by statement in a transaction."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.sections import blank, has_statement
from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool
from rehearsal_pipeline.model.sending import IN_TRANSACTION, ONE_BY_ONE, Batches, Script

_OF_ANOTHER_TOOL = re.compile(r".*\.(up|down)\.sql|[VUBR][\d._]*__.*")
_PART = re.compile(r"(?m)^-- (\S+\.sql) --$")  # of a file in the txtar format


class Atlas(Tool):
    name, title = "atlas", "Atlas"
    pattern = r".*\.sql"
    version_table = "atlas_schema_revisions"
    # A baseline or a checkpoint leaves no entry for the files before it.
    versions_query = """SELECT version FROM {table} WHERE applied = total
        UNION SELECT 'up to ' || min(version) FROM {table} WHERE version !~ '^[.]'"""
    has_checksums = True

    def fit(self, path: Path, text: str) -> Fit:
        if _directives(text).keys() & {"txmode", "checkpoint", "txtar"}:
            return Fit.MARKED
        # Atlas can keep the sum for a folder in another tool's format.
        is_ours = path.with_name("atlas.sum").exists() and not _OF_ANOTHER_TOOL.fullmatch(path.name)
        return Fit.NAMED if is_ours else Fit.NONE

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        directives = _directives(text)
        migration = next(super().read(path, text))
        if "txtar" in directives and (up := self._part(text, "migration.sql")):
            migration = replace(migration, up=up, down=self._part(text, "down.sql"))
        yield replace(migration, kind="baseline") if "checkpoint" in directives else migration

    def _part(self, text: str, name: str) -> Script | None:
        headers = list(_PART.finditer(text))
        for header, following in zip(headers, [*headers[1:], None], strict=False):
            sql = text[header.end() + 1 : following.start() if following else None]
            if header[1] == name and has_statement(sql):
                is_opted_out = not all(self.batches(each, is_up=True) for each in (text, sql))
                above = blank(text[: header.end() + 1])
                return Script(above + sql, ONE_BY_ONE if is_opted_out else IN_TRANSACTION)
        return None

    def version_of(self, path: Path) -> str:
        return path.stem.split("_")[0]

    def order_of(self, path: Path) -> tuple[Any, ...]:
        return (path.name,)

    def batches(self, text: str, *, is_up: bool) -> Batches:
        return ONE_BY_ONE if _directives(text).get("txmode") == "none" else IN_TRANSACTION

    def has_run(self, migration: Migration, versions: set[str]) -> bool:
        firsts = (version[6:] for version in versions if version.startswith("up to "))
        return migration.version in versions or any(migration.version < first for first in firsts)


def _directives(text: str) -> dict[str, str]:
    """Those of the file: in its opening comments, with an empty line after them."""
    header = re.match(r"(?:--.*\n)+(?=[ \t]*\n|\Z)", text)
    return dict(re.findall(r"(?m)^--\s*atlas:(\w+)[ \t]*(\S*)", header[0] if header else ""))
