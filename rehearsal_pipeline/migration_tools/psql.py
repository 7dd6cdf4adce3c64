"""Plain files that psql, or a team's own script, runs in the order of their names."""

import re
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.tool import Tool
from rehearsal_pipeline.model.sending import ONE_BY_ONE, Batches

# Of what `rehearsal capture` writes, which spells out its transactions.
FIRST_LINE = "-- Written by `rehearsal capture`."
FIRST_LINE_OF_SAFE_FORM = "-- The safe form of a migration, by Rehearsal."


class Psql(Tool):
    """No file shows it, so it is only ever chosen by name."""

    name, title = "psql", "psql"
    pattern = r"(?!(.*\.)?down\.sql$).*\.sql"

    def version_of(self, path: Path) -> str:
        return path.name

    def order_of(self, path: Path) -> tuple[Any, ...]:
        parts = re.split(r"(\d+)", path.name)  # so that 10 comes after 9
        return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))

    def batches(self, text: str, *, is_up: bool) -> Batches:
        return ONE_BY_ONE
