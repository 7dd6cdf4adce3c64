"""goose: `1_name.sql` with `-- +goose Up`, statement by statement in a transaction."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rehearsal_pipeline.migration_tools.batches import cut_at_line_ends, of_queries, until_broken
from rehearsal_pipeline.migration_tools.drafts import Draft, Texts
from rehearsal_pipeline.migration_tools.sections import Markers, has_comment
from rehearsal_pipeline.migration_tools.tool import Migration, Tool
from rehearsal_pipeline.model.sending import Batches, Script

_SUBSTITUTED = re.compile(r"(?ims)^--\s*\+goose\s*ENVSUB ON\s*?$.*?(^--\s*\+goose\s*ENVSUB OFF|\Z)")
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$([A-Za-z_]\w*)\b(?!\$)")
_KEPT_TOGETHER = re.compile(r"(?im)^--\s*\+goose\s*Statement(Begin|End)\b")
_EDGES = ("-- +goose StatementBegin", "-- +goose StatementEnd")
_MARKERS = Markers("goose", "+goose", r"--\s*\+goose\s*(?i:(?P<up>up)|down)\s*")


class Goose(Tool):
    name, title = "goose", "goose"
    pattern = r"\d+_.*(\.sql|(?<!_test)\.go)"
    markers = _MARKERS
    version_table = "goose_db_version"
    version_columns = "id serial, version_id bigint, is_applied boolean, tstamp timestamp"
    versions_query = """SELECT version_id::text FROM (SELECT DISTINCT ON (version_id) * FROM {table}
        ORDER BY version_id, id DESC) latest WHERE is_applied"""
    repeats_bare_file = has_one_mode = True
    template = r"(?i)\+goose\s*ENVSUB ON"

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        filled_in = _SUBSTITUTED.sub(lambda part: _VARIABLE.sub(self._value, part[0]), text)
        return (as_cut(each, _KEPT_TOGETHER) for each in super().read(path, filled_in))

    def _value(self, variable: re.Match[str]) -> str:
        """Not from our own environment, which may hold secrets and is not the deployment's."""
        name, default = variable[1] or variable[3], variable[2]
        return self.placeholders.get(name, f"${{{name}}}" if default is None else default)

    def batches(self, text: str, *, is_up: bool) -> Batches:
        up, down, _ = _MARKERS.split(text)
        is_opted_out = has_comment(text, r"(?i)--\s*\+goose\s*NO TRANSACTION")
        queries = cut_at_line_ends(up if is_up else down, _KEPT_TOGETHER)
        return of_queries(queries, in_transaction=not is_opted_out)

    def write(self, draft: Draft, was: Migration) -> Texts:
        sections = (
            f"-- +goose {way}\n{body.kept_together(*_EDGES)}"
            for way, body in (("Up", draft.up), ("Down", draft.down))
            if body
        )
        opt_out = "" if draft.up.in_transaction else "-- +goose NO TRANSACTION\n"
        return {draft.path: opt_out + "\n".join(sections)}


def as_cut(migration: Migration, edges: re.Pattern[str]) -> Migration:
    """A function that lacks StatementBegin and StatementEnd fails here, as it does in the tool."""

    def cut(script: Script) -> Script:
        return replace(script, text=until_broken(script.text, edges))

    return replace(migration, up=cut(migration.up), down=migration.down and cut(migration.down))
