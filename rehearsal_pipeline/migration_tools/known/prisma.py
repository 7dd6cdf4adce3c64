"""Prisma: a folder each, with `migration.sql`. It says no BEGIN, and splits files from 7.4 on."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.drafts import Draft, Texts
from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool
from rehearsal_pipeline.model.files import MIB, read_text
from rehearsal_pipeline.model.sending import AS_ONE_QUERY, ONE_BY_ONE, Script
from rehearsal_pipeline.sql.script import split
from rehearsal_pipeline.sql.tokens import opening, scan

_SPLITS_FROM = (7, 4)
_VERSION = re.compile(r'"(?:prisma|@prisma/client)"\s*:\s*"([\^~]?)(\d+)\.(\d+)')
# Prisma sends a file whole if its parser rejects a statement. It reads those that it writes itself,
# but not every form of them.
_PARSED = re.compile(
    r"(create|drop) (table|schema|extension|type)|create (unique )?index|drop index"
    r"|alter (table|type|index)|insert|update|delete|begin|commit|set (?!constraints)"
)
_RARE_FORM = re.compile(
    r"^alter .*\b(set (?!default|not null|null|data type)|reset|attach|detach|alter constraint"
    r"|inherit|cluster|owner|replica|identity|expression|depends|attribute|not of)"
    r"|\b(using index|exclude|only|tablespace|on conflict|overriding|storage|compression)\b"
    r"|^create table .*[(,] like\b|^create type .* as range"
)


class Prisma(Tool):
    name, title = "prisma", "Prisma"
    has_folders = True
    manifest = ("package.json", r'"prisma"\s*:')
    version_table = "_prisma_migrations"
    version_columns = "id text, checksum text, migration_name text, finished_at timestamptz"
    versions_query = """SELECT migration_name FROM {table}
        WHERE finished_at IS NOT NULL AND rolled_back_at IS NULL"""
    has_checksums = True

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*/migration.sql"))

    def fit(self, path: Path, text: str) -> Fit:
        folder = path.absolute().parent
        if path.name != "migration.sql":
            return Fit.NONE
        if (folder.parent / "migration_lock.toml").exists():
            return Fit.MARKED
        return Fit.NAMED if re.match(r"\d+_", folder.name) else Fit.NONE

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        name = path.absolute().parent.name
        statements = [statement.text for statement in split(text)]
        heads = [" ".join(opening(sql)) for sql in statements]
        is_rejected = any(head.startswith("drop index concurrently") for head in heads)
        if self._splits is False or is_rejected:
            yield Migration(path, name, name, (name,), Script(text, AS_ONE_QUERY))
            return
        is_certain = self._splits and all(map(_PARSED.match, heads))
        is_certain = is_certain and not any(map(_has_rare_form, statements))
        up, otherwise = Script(text, ONE_BY_ONE), None if is_certain else AS_ONE_QUERY
        yield Migration(path, name, name, (name,), up, or_batches=otherwise)

    def order_of(self, path: Path) -> tuple[Any, ...]:
        return (path.absolute().parent.name,)

    def write(self, draft: Draft, was: Migration) -> Texts:
        """So that it does the same whether Prisma splits it or not."""
        up = draft.up
        if up.in_transaction:
            up = replace(up, statements=("BEGIN;", *up.statements, "COMMIT;"))
        return {draft.path: up.text}

    @cached_property
    def _splits(self) -> bool | None:
        """None, if package.json leaves the version open."""
        for path in self.nearby("package.json"):
            if found := _VERSION.search(read_text(path, 8 * MIB)):
                version = (int(found[2]), int(found[3]))
                may_be_later = found[1] == "^" and version[0] == _SPLITS_FROM[0]
                return True if version >= _SPLITS_FROM else None if may_be_later else False
        return None


def _has_rare_form(sql: str) -> bool:
    return bool(_RARE_FORM.search(" ".join(token.key for token in scan(sql))))
