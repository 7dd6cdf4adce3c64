"""Drizzle: the files in its journal or, from 1.0, a folder each. A run is one transaction."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from rehearsal_pipeline.migration_tools.batches import cut_at, of_queries
from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB, read_text
from rehearsal_pipeline.model.sending import Script

_BREAKPOINT = "--> statement-breakpoint"


class Drizzle(Tool):
    name, title = "drizzle", "Drizzle"
    has_folders = True
    manifest = ("package.json", r'"drizzle-(orm|kit)"')
    version_table = "__drizzle_migrations"
    versions_query = "SELECT created_at::text FROM {table}"

    def files(self) -> list[Path]:
        if self._journal is None:
            return sorted(self.folder.glob("[0-9]*/migration.sql"))
        return [self.folder / f"{tag}.sql" for tag in self._journal]

    def fit(self, path: Path, text: str) -> Fit:
        if path.with_name("meta").joinpath("_journal.json").exists():
            return Fit.MARKED
        if path.name != "migration.sql" or not path.absolute().parent.name[:14].isdigit():
            return Fit.NONE
        is_marked = _BREAKPOINT in text or path.with_name("snapshot.json").exists()
        return Fit.MARKED if is_marked else Fit.NAMED

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        """Its version is the time when it was generated, in milliseconds."""
        # A breakpoint ends a statement that has no semicolon, and what follows it is no comment.
        text = re.sub(rf";?{_BREAKPOINT}(?=[ \t]*\S)", f";/*{_BREAKPOINT}*/", text)
        text = re.sub(rf";?{_BREAKPOINT}(?!\*/)", f";{_BREAKPOINT}", text)
        queries = cut_at(text, [found.start() for found in re.finditer(_BREAKPOINT, text)])
        up = Script(text, of_queries(queries, in_transaction=True))
        if path.name == "migration.sql" and self._journal is None:
            name = path.absolute().parent.name
            yield Migration(path, name, _milliseconds(name), (name,), up)
        else:
            place, when = (self._journal or {}).get(path.stem, (0, ""))
            yield Migration(path, path.stem, when, (place,), up)

    def has_one_transaction(self) -> bool:
        return True

    def comes_before(self, new: Migration, merged: Migration) -> bool:
        """With a journal, Drizzle skips an entry that is older than the last one that it ran."""
        if self._journal is None:
            return new.order < merged.order
        return int(new.version) <= int(merged.version)

    @cached_property
    def _journal(self) -> dict[str, tuple[int, str]] | None:
        """The place and the time of each tag."""
        path = self.folder / "meta" / "_journal.json"
        if not path.exists():
            return None
        try:
            entries = enumerate(json.loads(read_text(path, 8 * MIB))["entries"])
            return {entry["tag"]: (place, str(int(entry["when"]))) for place, entry in entries}
        except (ValueError, KeyError, TypeError) as error:
            raise InvalidInput(f"{path} is not a journal of Drizzle: {error}.") from error


def _milliseconds(name: str) -> str:
    try:
        moment = datetime.strptime(name[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    except ValueError:
        return name
    return str(int(moment.timestamp()) * 1000)
