"""goose: `1_name.sql` with `-- +goose Up`, statement by statement in a transaction."""

import re
from collections.abc import Iterator
from pathlib import Path

from rehearsal_pipeline.migration_tools.sections import Markers, has_comment
from rehearsal_pipeline.migration_tools.tool import Migration, Tool
from rehearsal_pipeline.model.sending import IN_TRANSACTION, ONE_BY_ONE, Batch, Batches
from rehearsal_pipeline.sql.tokens import line_at

_SUBSTITUTED = re.compile(r"(?ims)^--\s*\+goose\s*ENVSUB ON\s*?$.*?(^--\s*\+goose\s*ENVSUB OFF|\Z)")
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$([A-Za-z_]\w*)\b(?!\$)")
_KEPT_TOGETHER = re.compile(r"(?im)^--\s*\+goose\s*Statement(Begin|End)\b")


class Goose(Tool):
    name, title = "goose", "goose"
    pattern = r"\d+_.*(\.sql|(?<!_test)\.go)"
    markers = Markers(title, "+goose", r"--\s*\+goose\s*(?i:(?P<up>up)|down)\s*")
    version_table = "goose_db_version"
    version_columns = "id serial, version_id bigint, is_applied boolean, tstamp timestamp"
    versions_query = """SELECT version_id::text FROM (SELECT DISTINCT ON (version_id) * FROM {table}
        ORDER BY version_id, id DESC) latest WHERE is_applied"""

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        filled_in = _SUBSTITUTED.sub(lambda part: _VARIABLE.sub(self._value, part[0]), text)
        return super().read(path, filled_in)

    def _value(self, variable: re.Match[str]) -> str:
        """Not from our own environment, which may hold secrets and is not the deployment's."""
        name, default = variable[1] or variable[3], variable[2]
        return self.placeholders.get(name, f"${{{name}}}" if default is None else default)

    def batches(self, text: str, *, is_up: bool) -> Batches:
        if has_comment(text, r"(?i)--\s*\+goose\s*NO TRANSACTION"):
            return blocks_as_queries(text, _KEPT_TOGETHER)
        return IN_TRANSACTION


def blocks_as_queries(text: str, edges: re.Pattern[str]) -> Batches:
    """Without a transaction, what stands between StatementBegin and StatementEnd is one query."""
    batches = [
        Batch(
            line=line_at(text, edge.start()),
            protocol="query" if edge[1].lower() == "begin" else "statements",
        )
        for edge in edges.finditer(text)
    ]
    return (Batch(), *batches) if batches else ONE_BY_ONE
