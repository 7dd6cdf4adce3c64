"""Diesel: a folder each, with `up.sql` and `down.sql`, sent as one query in a transaction."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.drafts import Draft, Texts, with_option
from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool, text_of
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB, read_text
from rehearsal_pipeline.model.sending import AS_ONE_QUERY, AS_ONE_QUERY_IN_TRANSACTION, Script


class Diesel(Tool):
    name, title = "diesel", "Diesel"
    has_folders = True
    version_table = "__diesel_schema_migrations"
    version_columns = "version varchar(50) PRIMARY KEY, run_on timestamp NOT NULL DEFAULT now()"
    numbered = r"(\d[\d-]*\d|\d)"
    has_one_mode = True

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*/up.sql"))

    def fit(self, path: Path, text: str) -> Fit:
        is_ours = path.name == "up.sql" and path.absolute().parent.name[:1].isdigit()
        return Fit.NAMED if is_ours else Fit.NONE

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        name, down_path = path.absolute().parent.name, path.with_name("down.sql")
        version = self.version_of(path)
        batches = AS_ONE_QUERY_IN_TRANSACTION if _wants_transaction(path) else AS_ONE_QUERY
        down = Script(text_of(down_path), batches) if down_path.is_file() else None
        up = Script(text, batches)
        yield Migration(path, name, version, (version,), up, down, down_path if down else None)

    def version_of(self, path: Path) -> str:
        return path.absolute().parent.name.split("_")[0].replace("-", "")

    def order_of(self, path: Path) -> tuple[Any, ...]:
        return (self.version_of(path),)

    def write(self, draft: Draft, was: Migration) -> Texts:
        texts = {draft.path: draft.up.text}
        if draft.down:
            texts[draft.path.with_name("down.sql")] = draft.down.text
        metadata, old = (path.with_name("metadata.toml") for path in (draft.path, was.path))
        if not draft.up.in_transaction or old.is_file():
            line = f"run_in_transaction = {str(draft.up.in_transaction).lower()}"
            texts |= with_option(metadata, "run_in_transaction", line, old)
        return texts

    def takes_down(self, was: Migration) -> bool:
        return True


def _wants_transaction(path: Path) -> bool:
    metadata = path.with_name("metadata.toml")
    try:
        options = tomllib.loads(read_text(metadata, MIB)) if metadata.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{metadata} is not valid TOML: {error}.") from error
    return bool(options.get("run_in_transaction", True))
