"""Atlas: the files beside `atlas.sum`, statement by statement in a transaction."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.drafts import Draft, Texts
from rehearsal_pipeline.migration_tools.sections import blank, has_statement
from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool, text_of
from rehearsal_pipeline.model.message import Message, message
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
    has_one_mode = True
    template = r"(?m)^-- (checks\S*\.sql --|atlas:delimiter)"
    exact_lines = r"(-- atlas:.*\n)*-- atlas:.*\n|-- \S+\.sql --"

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

    def write(self, draft: Draft, was: Migration) -> Texts:
        """After a failure it goes on from the statement that failed, so that one stays alone."""
        directives = "" if draft.up.in_transaction else "-- atlas:txmode none\n"
        if draft.down is None:
            return {draft.path: f"{directives}\n".lstrip() + draft.up.text}
        parts = f"-- migration.sql --\n{draft.up.text}\n-- down.sql --\n{draft.down.text}"
        return {draft.path: f"-- atlas:txtar\n{directives}\n{parts}"}

    def takes_down(self, was: Migration) -> bool:
        return was.down is not None  # Atlas computes the others

    def index_files(self, changed: Mapping[Path, bytes | None]) -> Texts:
        return {self.folder / "atlas.sum": self._sum(changed)} if self._is_summed else {}

    def reminders(self, drafts: Sequence[Draft]) -> Iterator[Message]:
        if not self._is_summed:
            yield message("fix_run_atlas_hash")

    @property
    def _is_summed(self) -> bool:
        """A new sum must not vouch for an edit that the old one would have shown."""
        path = self.folder / "atlas.sum"
        return path.is_file() and text_of(path) == self._sum({})

    def _sum(self, changed: Mapping[Path, bytes | None]) -> str:
        files: dict[str, bytes | None] = {path.name: path.read_bytes() for path in self.files()}
        files |= {path.name: data for path, data in changed.items()}
        so_far, of_all, lines = hashlib.sha256(), hashlib.sha256(), ""
        for name, data in sorted(files.items()):
            if data is not None:
                so_far.update(name.encode() + data)
                digest = b64encode(so_far.digest()).decode()
                of_all.update(f"{name}{digest}".encode())
                lines += f"{name} h1:{digest}\n"
        return f"h1:{b64encode(of_all.digest()).decode()}\n{lines}"


def _directives(text: str) -> dict[str, str]:
    """Those of the file: in its opening comments, with an empty line after them."""
    header = re.match(r"(?:--.*\n)+(?=[ \t]*\n|\Z)", text)
    return dict(re.findall(r"(?m)^--\s*atlas:(\w+)[ \t]*(\S*)", header[0] if header else ""))
