"""node-pg-migrate's SQL files: `-- Up Migration`. By default a run is one transaction."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.sections import Markers
from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool, number_of
from rehearsal_pipeline.model.sending import AS_ONE_QUERY_IN_TRANSACTION, Batches


class NodePgMigrate(Tool):
    name, title = "node-pg-migrate", "node-pg-migrate"
    pattern = r"\d.*\.(sql|[cm]?[jt]s)"
    markers = Markers(
        title,
        "migration",
        r"(?i)\s*--[\s-]*((?P<up>up)|down)\s+migration.*",
        needs_number=False,
        only_first=True,
    )
    manifest = ("package.json", r'"node-pg-migrate"')
    version_table = "pgmigrations"
    version_columns = "id serial PRIMARY KEY, name varchar(255), run_on timestamp"
    versions_query = "SELECT name FROM {table}"

    def fit(self, path: Path, text: str) -> Fit:
        """Its markers are ordinary comments too, so they count for less than other tools' do."""
        if super().fit(path, text):
            return Fit.NAMED
        return Fit.POSSIBLE if path.suffix == ".sql" and self.is_in_manifest else Fit.NONE

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        """Without an up marker it runs all of the file, the down section too."""
        is_whole = self.markers is not None and not self.markers.are_in(text)
        for each in super().read(path, text):
            yield replace(each, up=replace(each.up, text=text)) if is_whole else each

    def version_of(self, path: Path) -> str:
        return path.stem

    def order_of(self, path: Path) -> tuple[Any, ...]:
        """The number is a time: in milliseconds or, with 17 digits, spelled out."""
        number = number_of(path.name)
        if len(str(number)) == 17:
            with suppress(ValueError):
                moment = datetime.strptime(str(number), "%Y%m%d%H%M%S%f").replace(tzinfo=UTC)
                number = round(moment.timestamp() * 1000)
        return (number, path.name)

    def batches(self, text: str, *, is_up: bool) -> Batches:
        return AS_ONE_QUERY_IN_TRANSACTION

    def has_one_transaction(self) -> bool:
        return True
