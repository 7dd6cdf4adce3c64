"""Liquibase's formatted SQL: changesets, each in a transaction, with `--rollback` lines."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from rehearsal_pipeline.migration_tools.changelogs import included_files
from rehearsal_pipeline.migration_tools.sections import blank, has_statement
from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool, text_of
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.sending import Batch, Script
from rehearsal_pipeline.sql.tokens import line_at

_HEADER = re.compile(r"(?i)\s*--\s*liquibase\s+formatted")
_CHANGESET = re.compile(
    r"""(?im)^[ \t]*--[ \t]*changeset[ \t]+("[^"]+"|[^:\n]+):[ \t]*("[^"]+"|\S+)(.*)"""
)
_PROPERTY = re.compile(r"(?im)^[ \t]*--[ \t]*property[ \t]+(.*)")
_OPTION = re.compile(r"""(\w+):[ \t]*("[^"]*"|\S+)""")
_ROLLBACK_LINE = re.compile(r"(?im)^[ \t]*--[ \t]*rollback(?:[ \t]+(.*))?$")
_ROLLBACK_BLOCK = re.compile(r"(?is)/\*\s*liquibase\s+rollback(.*?)\*/")
_IGNORED = re.compile(
    r"(?ims)^[ \t]*--[ \t]*ignoreLines:start\b.*?^[ \t]*--[ \t]*ignoreLines:end\b"
)
_NO_SQL = re.compile(r"(?i)\s*(empty|not required|changesetId:.*)\s*;?\s*")
_MAY_BE_SKIPPED = re.compile(
    r"(?im)^[ \t]*--[ \t]*preconditions\b.*onFail:[ \t]*(MARK_RAN|CONTINUE)"
)


class Liquibase(Tool):
    name, title = "liquibase", "Liquibase"
    reads_subfolders = True
    version_table = "databasechangelog"
    version_columns = "id text, author text, filename text, dateexecuted timestamp, md5sum text"
    versions_query = """SELECT regexp_replace(filename, '.*[/\\\\]', '')
        || '::' || author || ':' || id FROM {table}"""
    has_checksums = True

    def files(self) -> list[Path]:
        return self._files

    @cached_property
    def _files(self) -> list[Path]:
        """In the order of the changelog that includes them, or else of their paths."""
        by_path = sorted(self.folder.rglob("*.sql"), key=Path.as_posix)
        if not any(_HEADER.match(text_of(path)) for path in by_path):
            return []
        return included_files(self.folder) or by_path

    def fit(self, path: Path, text: str) -> Fit:
        return Fit.MARKED if _HEADER.match(text) else Fit.NONE

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        place = self._files.index(path) if path in self._files else 0
        if not _HEADER.match(text):  # Liquibase makes one changeset of a file without the header
            raw = Script(text, (Batch(in_transaction=True),))
            yield Migration(path, path.stem, f"{path.name}::includeAll:raw", (place, 0), raw)
            return
        text = self._filled_in(_IGNORED.sub(lambda m: blank(m[0]) + "--", text))
        headers = list(_CHANGESET.finditer(text))
        ends = [*(header.start() for header in headers[1:]), len(text)]
        for header, end in zip(headers, ends, strict=False):
            options = _options(header[3])
            if options.get("ignore", "").lower() == "true" or not _is_for_us(options):
                continue
            line, body = line_at(text, header.start()), text[header.end() : end]
            in_transaction = options.get("runintransaction", "").lower() != "false"
            is_whole = options.get("splitstatements", "").lower() == "false"
            batches = (
                Batch(
                    line=line,
                    in_transaction=in_transaction,
                    protocol="query" if is_whole else "statements",
                ),
            )
            above = "\n" * (line - 1)
            down = _with_semicolons(_rollback_in(body), options.get("rollbackenddelimiter"))
            up = _with_semicolons(
                _ROLLBACK_BLOCK.sub(lambda m: blank(m[0]), body), options.get("enddelimiter")
            )
            repeats = "true" in (
                options.get(name, "").lower() for name in ("runonchange", "runalways")
            )
            author, name = (part.strip('" ') for part in header.group(1, 2))
            yield Migration(
                path,
                path.stem,
                f"{path.name}::{author}:{name}",
                (place, line),
                Script(above + up, batches),
                Script(above + down, batches) if has_statement(down) else None,
                doubt=message("has_precondition") if _MAY_BE_SKIPPED.search(body) else None,
                kind="repeatable" if repeats else "versioned",
            )

    def _filled_in(self, text: str) -> str:
        """The first value that a property gets stays."""
        values = dict(self.placeholders)
        for options in map(_options, _PROPERTY.findall(text)):
            if _is_for_us(options):
                values.setdefault(options.get("name", ""), options.get("value", ""))
        return re.sub(r"\$\{([\w:.-]+)\}", lambda found: values.get(found[1], found[0]), text)

    def comes_before(self, new: Migration, merged: Migration) -> bool:
        return False  # teams include their changelogs by feature, and not by date


def _options(text: str) -> dict[str, str]:
    return {name.lower(): value.strip('"') for name, value in _OPTION.findall(text)}


def _is_for_us(options: dict[str, str]) -> bool:
    named = {name.strip() for name in options.get("dbms", "all").lower().split(",")}
    only_excludes = all(name.startswith("!") for name in named)
    return "!postgresql" not in named and (only_excludes or bool(named & {"postgresql", "all"}))


def _rollback_in(body: str) -> str:
    """With the lines where they are."""
    pieces = [*_ROLLBACK_LINE.finditer(body), *_ROLLBACK_BLOCK.finditer(body)]
    text, position = "", 0
    for piece in sorted(pieces, key=lambda found: found.start()):
        sql = piece[1] or ""
        text += blank(body[position : piece.start()]) + ("" if _NO_SQL.fullmatch(sql) else sql)
        position = piece.end()
    return text


def _with_semicolons(sql: str, delimiter: str | None) -> str:
    if not delimiter or delimiter == ";":
        return sql
    plain = re.escape(delimiter.removeprefix("\\n").removesuffix("$") or delimiter)
    return re.sub(rf"(?im)(?<![\w*]){plain}[ \t]*$", ";", sql)
