"""Flyway: `V1_2__name.sql`, each in a transaction unless a statement of it cannot be."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.batches import through_jdbc
from rehearsal_pipeline.migration_tools.drafts import Body, Draft, Texts, with_option
from rehearsal_pipeline.migration_tools.flyway_settings import SETTINGS_FILES, settings_in
from rehearsal_pipeline.migration_tools.numbering import numbers_after
from rehearsal_pipeline.migration_tools.tool import (
    Fit,
    Migration,
    Tool,
    in_code,
    is_program,
    text_of,
)
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.sending import ONE_BY_ONE, Script
from rehearsal_pipeline.sql.script import split
from rehearsal_pipeline.sql.tokens import opening

_SUFFIX = r"\.(sql|java|kt|py|sh|bash|ps1|bat|cmd)"
_VERSIONED = re.compile(rf"(?P<prefix>[VUB])(?P<version>\d+([._]\d+)*)(__.*)?{_SUFFIX}")
_REPEATABLE = re.compile(rf"R__(?P<description>.*){_SUFFIX}")
_CALLBACK = re.compile(r"(?P<event>(before|after)[A-Z][A-Za-z]*)(__.*)?\.sql")
# Flyway's own list, which lacks REINDEX CONCURRENTLY.
_NOT_TRANSACTIONAL = re.compile(
    r"(create|drop)( unique)? index concurrently|(create|drop) (database|tablespace|subscription)"
    r"|alter system|reindex( verbose)? (schema|database|system)|vacuum|discard all"
)
_FIRST, _VERSIONS, _REPEATABLES, _LAST = range(4)
# The callbacks of a run that succeeds, in their order.
_BEFORE = ("afterConnect", "beforeValidate", "afterValidate", "beforeMigrate", "beforeEachMigrate")
_AFTER = ("afterEachMigrate", "afterVersioned", "beforeRepeatables", "afterMigrateApplied")
_EVENTS = (*_BEFORE, *_AFTER, "afterMigrate")


class Flyway(Tool):
    name, title = "flyway", "Flyway"
    reads_subfolders = True
    version_table = "flyway_schema_history"
    version_columns = "installed_rank int, version text, description text, success boolean"
    versions_query = """SELECT CASE WHEN version IS NULL THEN description || ' ' || checksum
        WHEN type ~ 'BASELINE' THEN 'up to ' || version ELSE version END
        FROM {table} h WHERE success AND type !~ 'UNDO|DELETE' AND NOT EXISTS (
          SELECT FROM {table} WHERE installed_rank > h.installed_rank AND success
            AND coalesce(version, description) = coalesce(h.version, h.description))"""
    has_checksums = True
    numbered, name_gap = r"[VU](\d+([._]\d+)*)", "__"
    repeats_bare_file = True
    template = r"\$\{[\w:.-]+\}"

    def files(self) -> list[Path]:
        return [p for p in self._all if self.fit(p, "") and not p.name.startswith("U")]

    def fit(self, path: Path, text: str) -> Fit:
        is_ours = any(p.fullmatch(path.name) for p in (_VERSIONED, _REPEATABLE, _CALLBACK))
        return Fit.NAMED if is_ours else Fit.NONE

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        up = self._script(path, text)
        if repeatable := _REPEATABLE.fullmatch(path.name):
            description = repeatable["description"].replace("_", " ")
            order = (_REPEATABLES, description)
            migration = Migration(path, path.stem, description, order, up)
            program = in_code(path, description, order) if is_program(path) else None
            yield replace(program or migration, kind="repeatable")
        elif callback := _CALLBACK.fullmatch(path.name):
            if (event := callback["event"]) in _EVENTS:
                order = (_FIRST if event in _BEFORE else _LAST, f"{_EVENTS.index(event):02}")
                yield Migration(path, path.stem, path.name, order, up, kind="repeatable")
        else:
            yield self._versioned(path, up)

    def _versioned(self, path: Path, up: Script) -> Migration:
        found = _VERSIONED.fullmatch(path.name)
        parts = _parts(found["version"]) if found else ()
        version, order = ".".join(map(str, parts)), (_VERSIONS, parts, False)
        if is_program(path):
            return in_code(path, version, order)
        if path.name.startswith("B"):
            order = (_VERSIONS, parts, True)
            return Migration(path, path.stem, f"baseline {version}", order, up, kind="baseline")
        undo = self._undo_files.get(parts) if path.name.startswith("V") else None
        down = self._script(undo, text_of(undo)) if undo else None
        return Migration(path, path.stem, version, order, up, down, undo)

    def _script(self, path: Path, text: str) -> Script:
        conf = path.with_name(f"{path.name}.conf")
        own = settings_in(conf) if conf.is_file() else {}
        settings = self._settings | own
        values = {
            name.removeprefix("placeholders."): value
            for name, value in settings.items()
            if name.startswith("placeholders.")
        }
        values |= {name.lower(): value for name, value in self.placeholders.items()}
        values.setdefault("flyway:defaultschema", self._schema or "public")
        if settings.get("placeholderreplacement", "").lower() != "false":
            text = re.sub(r"\$\{([\w:.-]+)\}", lambda m: values.get(m[1].lower(), m[0]), text)
        alone = [bool(_NOT_TRANSACTIONAL.match(" ".join(opening(s.text)))) for s in split(text)]
        is_allowed = all(alone) or settings.get("mixed", "").lower() == "true"
        is_opted_out = settings.get("executeintransaction", "").lower() == "false"
        is_allowed &= own.get("executeintransaction", "").lower() != "true"
        # Flyway refuses a mixed file. So does PostgreSQL, in a transaction.
        is_bare = is_opted_out or (any(alone) and is_allowed)
        return Script(text, ONE_BY_ONE if is_bare else through_jdbc(text))

    def order_of(self, path: Path) -> tuple[Any, ...]:
        return self._versioned(path, Script("")).order

    def write(self, draft: Draft, was: Migration) -> Texts:
        texts = self._with_conf(draft.path, draft.up, was.path)
        if draft.down and was.down_path:
            paired = was.down_path.with_name(f"U{draft.path.name[1:]}")
            path = was.down_path if draft.path == was.path else paired
            texts |= self._with_conf(path, draft.down, was.down_path)
        return texts

    def _with_conf(self, path: Path, body: Body, was: Path) -> Texts:
        conf, old = (each.with_name(f"{each.name}.conf") for each in (path, was))
        is_default = self._settings.get("executeintransaction", "").lower() != "false"
        if body.in_transaction and is_default and not old.is_file():
            return {path: body.text}
        line = f"executeInTransaction={str(body.in_transaction).lower()}"
        return {path: body.text} | with_option(conf, r"(flyway\.)?executeInTransaction", line, old)

    def takes_down(self, was: Migration) -> bool:
        return was.down_path is not None  # only the paid editions run them

    def numbers_below(self, number: str) -> list[Iterator[str]]:
        dot = "_" if "_" in number else "."
        return [numbers_after(f"{number}{f'{dot}0' * depth}") for depth in (1, 2)]

    def reminders(self, drafts: Sequence[Draft]) -> Iterator[Message]:
        names = (f"postgresql.transactional{gap}lock" for gap in (".", "-", ""))
        is_off = any(self._settings.get(name, "").lower() == "false" for name in names)
        if not (is_off or all(draft.up.in_transaction for draft in drafts)):
            yield message("fix_flyway_lock")

    def has_run(self, migration: Migration, versions: set[str]) -> bool:
        place, key = migration.order[:2]
        if place == _REPEATABLES and not is_program(migration.path):
            recorded = {_checksum(text_of(migration.path)), _checksum(migration.up.text)}
            return any(f"{migration.version} {checksum}" in versions for checksum in recorded)
        if place != _VERSIONS:
            return True
        return any(
            key <= _parts(version) if version.startswith("up to ") else key == _parts(version)
            for version in versions
            if re.fullmatch(r"(up to )?[\d._]+", version)
        )

    def has_one_transaction(self) -> bool:
        return self._settings.get("group", "").lower() == "true"

    def default_schema(self) -> str | None:
        return self._schema

    @property
    def _schema(self) -> str | None:
        first = self._settings.get("schemas", "").split(",")[0].strip()
        return self._settings.get("defaultschema") or first or None

    @cached_property
    def _all(self) -> list[Path]:
        """Flyway reads the folders below too, except hidden ones."""
        found = (path.relative_to(self.folder) for path in self.folder.rglob("*.*"))
        shown = (path for path in found if not any(part[0] == "." for part in path.parts))
        return [*(self.folder / path for path in sorted(shown)), *self._classes()]

    def _classes(self) -> Iterator[Path]:
        """On the class path, `resources/db/migration` and `java/db/migration` are one folder."""
        folder = self.folder.resolve()
        for top in (above for above in folder.parents if above.name == "resources"):
            for language in ("java", "kotlin"):
                package = top.with_name(language) / folder.relative_to(top)
                for each in (package, package.with_name(f"{package.name}s")):  # or its plural
                    yield from sorted(filter(is_program, each.rglob("*.*")))

    @cached_property
    def _undo_files(self) -> dict[tuple[int, ...], Path]:
        matches = ((path, _VERSIONED.fullmatch(path.name)) for path in self._all)
        return {_parts(m["version"]): path for path, m in matches if m and m["prefix"] == "U"}

    @cached_property
    def _settings(self) -> dict[str, str]:
        """Not from our own environment, which may hold secrets and is not the deployment's."""
        paths = (path for name in SETTINGS_FILES for path in reversed([*self.nearby(name)]))
        return {name: value for path in paths for name, value in settings_in(path).items()}


def _parts(version: str) -> tuple[int, ...]:
    """1.0 is the same version as 1."""
    parts = [int(part) for part in re.findall(r"\d+", version)]
    while len(parts) > 1 and not parts[-1]:
        parts.pop()
    return tuple(parts)


def _checksum(text: str) -> int:
    """The CRC-32 of its lines without their ends, as Java's signed integer."""
    return int.from_bytes(zlib.crc32(text.replace("\n", "").encode()).to_bytes(4), signed=True)
