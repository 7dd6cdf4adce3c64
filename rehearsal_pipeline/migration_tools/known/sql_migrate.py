"""sql-migrate: `-- +migrate Up`, statement by statement in a transaction."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.batches import cut_at_line_ends, of_queries
from rehearsal_pipeline.migration_tools.drafts import Draft, Texts
from rehearsal_pipeline.migration_tools.known.goose import as_cut
from rehearsal_pipeline.migration_tools.sections import Markers
from rehearsal_pipeline.migration_tools.tool import Migration, Tool, number_of
from rehearsal_pipeline.model.sending import Batches

_MARKERS = Markers(
    "sql-migrate", "+migrate", r"-- \+migrate \s*((?P<up>Up)|Down)(\s.*)?", needs_number=False
)
_EDGES = ("-- +migrate StatementBegin", "-- +migrate StatementEnd")
_KEPT_TOGETHER = re.compile(r"(?m)^-- \+migrate \s*Statement(Begin|End)\b")


class SqlMigrate(Tool):
    name, title = "sql-migrate", "sql-migrate"
    pattern = r".*\.sql"
    markers = _MARKERS
    version_table = "gorp_migrations"
    version_columns = "id text PRIMARY KEY, applied_at timestamptz"
    versions_query = "SELECT id FROM {table}"
    repeats_bare_file = True

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        return (as_cut(each, _KEPT_TOGETHER) for each in super().read(path, text))

    def version_of(self, path: Path) -> str:
        return path.name

    def order_of(self, path: Path) -> tuple[Any, ...]:
        return (not path.name[0].isdigit(), number_of(path.name), path.name)

    def batches(self, text: str, *, is_up: bool) -> Batches:
        markers = (marker for marker in _MARKERS.find(text) if marker.is_up == is_up)
        is_opted_out = any("notransaction" in marker.text.split() for marker in markers)
        up, down, _ = _MARKERS.split(text)
        queries = cut_at_line_ends(up if is_up else down, _KEPT_TOGETHER)
        if is_opted_out:
            return of_queries(queries, in_transaction=False)
        *earlier, last = of_queries(queries, in_transaction=True)
        return (*earlier, last.model_copy(update={"needs_open_transaction": True}))

    def write(self, draft: Draft, was: Migration) -> Texts:
        sections = (
            f"-- +migrate {way}{'' if body.in_transaction else ' notransaction'}\n"
            + body.kept_together(*_EDGES)
            for way, body in (("Up", draft.up), ("Down", draft.down))
            if body
        )
        return {draft.path: "\n".join(sections)}
