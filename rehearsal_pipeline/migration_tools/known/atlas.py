"""Atlas: the files beside `atlas.sum`, statement by statement in a transaction."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool
from rehearsal_pipeline.model.sending import IN_TRANSACTION, ONE_BY_ONE, Batches


class Atlas(Tool):
    name, title = "atlas", "Atlas"
    pattern = r".*\.sql"
    version_table = "atlas_schema_revisions"
    # A baseline or a checkpoint leaves no entry for the files before it.
    versions_query = """SELECT version FROM {table} WHERE applied = total
        UNION SELECT 'up to ' || min(version) FROM {table} WHERE version !~ '^[.]'"""
    has_checksums = True

    def fit(self, path: Path, text: str) -> Fit:
        if _directives(text).keys() & {"txmode", "checkpoint"}:
            return Fit.MARKED
        # Atlas can keep the sum for a folder in another tool's format.
        return Fit.NAMED if path.with_name("atlas.sum").exists() else Fit.NONE

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        for migration in super().read(path, text):
            is_checkpoint = "checkpoint" in _directives(text)
            yield replace(migration, kind="baseline") if is_checkpoint else migration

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
