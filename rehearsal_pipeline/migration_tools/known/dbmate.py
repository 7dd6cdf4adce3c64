"""dbmate: `1_name.sql` with `-- migrate:up`, each section as one query in a transaction."""

import re
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.drafts import Body, Draft, Texts
from rehearsal_pipeline.migration_tools.sections import Markers
from rehearsal_pipeline.migration_tools.tool import Migration, Tool
from rehearsal_pipeline.model.sending import AS_ONE_QUERY_IN_TRANSACTION, Batch, Batches
from rehearsal_pipeline.sql.tokens import line_at

_MARKERS = Markers("dbmate", "migrate:", r"--\s*migrate:((?P<up>up)(\s.*)?|down(\s.*)?)")


class Dbmate(Tool):
    name, title = "dbmate", "dbmate"
    markers = _MARKERS
    version_table = "schema_migrations"
    version_columns = "version varchar PRIMARY KEY"

    def version_of(self, path: Path) -> str:
        return re.split(r"\D", path.name, maxsplit=1)[0]  # with its leading zeros

    def order_of(self, path: Path) -> tuple[Any, ...]:
        return (path.name,)

    def batches(self, text: str, *, is_up: bool) -> Batches:
        """A file may have several sections of each kind."""
        batches = tuple(
            Batch(
                line=line_at(text, marker.start),
                in_transaction="transaction:false" not in marker.text.split(),
                protocol="query",
                needs_open_transaction="transaction:false" not in marker.text.split(),
            )
            for marker in _MARKERS.find(text)
            if marker.is_up == is_up
        )
        return batches or AS_ONE_QUERY_IN_TRANSACTION

    def write(self, draft: Draft, was: Migration) -> Texts:
        down = _section("down", draft.down or Body((), in_transaction=True))  # it needs the marker
        return {draft.path: f"{_section('up', draft.up)}\n{down}"}


def _section(way: str, body: Body) -> str:
    return f"-- migrate:{way}{'' if body.in_transaction else ' transaction:false'}\n{body.text}"
