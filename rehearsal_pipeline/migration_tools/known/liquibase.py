"""Liquibase's formatted SQL: changesets, each in a transaction, with `--rollback` lines."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from rehearsal_pipeline.migration_tools.batches import cut_at, of_queries, through_jdbc
from rehearsal_pipeline.migration_tools.changelogs import included_files
from rehearsal_pipeline.migration_tools.drafts import Draft, Texts
from rehearsal_pipeline.migration_tools.sections import blank, has_statement
from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool, text_of
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.sending import Batch, Batches, Script
from rehearsal_pipeline.sql.tokens import line_at

_HEADER = re.compile(r"(?i)\s*--\s*liquibase\s+formatted")
_CHANGESET = re.compile(
    r"""(?im)^[ \t]*--[ \t]*changeset[ \t]+("[^"]+"|[^:\n]+):[ \t]*("[^"]+"|\S+)(.*)"""
)
_PROPERTY = re.compile(r"(?im)^[ \t]*--[ \t]*property[ \t]+(.*)")
_OPTION = re.compile(r"""(\w+):[ \t]*("[^"]*"|\S+)""")
# Liquibase looks for each of these anywhere in the line, whatever stands around it.
_SWITCH = re.compile(r"(?i)(runInTransaction|splitStatements|runOnChange|runAlways|ignore):(\w*)")
_OF_SENDING = re.compile(
    r"""(?i)[ \t]+(runInTransaction|(rollback)?(splitStatements|endDelimiter)):("[^"]*"|\S*)"""
)
_DBMS = re.compile(r"(?i)dbms:([^,][\w!,${}]+)")
_LOGICAL_PATH = re.compile(r"(?i)logicalFilePath:[ \t]*(\S+)")
_NOT_SUMMED = re.compile(
    r"(?im)^[ \t]*--[ \t]*(rollback |comment:? |validCheckSum|precondition|property ).*"
)
_ROLLBACK_LINE = re.compile(r"(?im)^[ \t]*--[ \t]*rollback(?:[ \t]+(.*))?$")
_ROLLBACK_BLOCK = re.compile(r"(?is)/\*\s*liquibase\s+rollback(.*?)\*/")
_IGNORED = re.compile(
    r"(?ims)^[ \t]*--[ \t]*ignoreLines:start\b.*?^[ \t]*--[ \t]*ignoreLines:end\b"
)
_IGNORED_COUNT = re.compile(r"(?im)^--[ \t]*ignoreLines:(\d{1,9})$")
_NO_SQL = re.compile(r"(?i)\s*(empty|not required|changesetId:.*)\s*;?\s*")
_MAY_BE_SKIPPED = re.compile(
    r"(?im)^[ \t]*--[ \t]*preconditions\b.*onFail:[ \t]*(MARK_RAN|CONTINUE)"
)


class Liquibase(Tool):
    name, title = "liquibase", "Liquibase"
    reads_subfolders = True
    version_table = "databasechangelog"
    version_columns = "id text, author text, filename text, dateexecuted timestamp, md5sum text"
    versions_query = """SELECT filename || '::' || author || ':' || id || ' '
        || coalesce(md5sum, '') FROM {table}"""
    has_checksums = True
    has_changesets = has_one_mode = True
    template = r"\$\{[\w:.-]+\}|(?i:--[ \t]*ignoreLines:)"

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
            version, raw = f"{self._name(path)}::includeAll:raw", Script(text, through_jdbc(text))
            yield Migration(path, path.stem, version, (place, 0), raw)
            return
        logical = _LOGICAL_PATH.search(text.lstrip().partition("\n")[0])
        text = self._filled_in(_without_ignored_lines(text))
        headers = list(_CHANGESET.finditer(text))
        ends = [*(header.start() for header in headers[1:]), len(text)]
        for header, end in zip(headers, ends, strict=False):
            options = _options(header[3])
            if options.get("ignore") == "true" or not _is_for_us(header[3]):
                continue
            line, body = line_at(text, header.start()), text[header.end() : end]
            above = "\n" * (line - 1)
            down = above + _rollback_in(body)
            up = above + _ROLLBACK_BLOCK.sub(lambda m: blank(m[0]), body)
            repeats = "true" in (options.get("runonchange"), options.get("runalways"))
            named = _LOGICAL_PATH.search(header[3]) or logical
            author, name = (part.strip('" ') for part in header.group(1, 2))
            yield Migration(
                path,
                path.stem,
                f"{_plain(named[1]) if named else self._name(path)}::{author}:{name}",
                (place, line),
                _script(up, line, options, options.get("enddelimiter")),
                _script(down, line, options, options.get("rollbackenddelimiter"))
                if has_statement(down)
                else None,
                doubt=message("has_precondition") if _MAY_BE_SKIPPED.search(body) else None,
                kind="repeatable" if repeats else "versioned",
            )

    def _filled_in(self, text: str) -> str:
        """The first value that a property gets stays."""
        values = dict(self.placeholders)
        for line in filter(_is_for_us, _PROPERTY.findall(text)):
            options = _options(line)
            values.setdefault(options.get("name", ""), options.get("value", ""))
        return re.sub(r"\$\{([\w:.-]+)\}", lambda found: values.get(found[1], found[0]), text)

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def has_run(self, migration: Migration, versions: set[str]) -> bool:
        """One that runs again when it is edited has only run if its checksum is the same."""
        name, _, changeset = migration.version.partition("::")
        for version in (each for each in versions if f"::{changeset} " in each):
            recorded = _plain(version.partition("::")[0])
            if self._file_recorded_as(recorded) == migration.path or recorded == name:
                return migration.kind != "repeatable" or version.endswith(_checksum(migration))
        return False

    def _file_recorded_as(self, name: str) -> Path | None:
        """The table has a path from some search path, so the file whose own ends most like it."""
        namesakes = (path for path in self._files if path.name == Path(name).name)

        def likeness(path: Path) -> tuple[int, int]:
            ours = path.resolve().parts
            pairs = zip(reversed(ours), reversed(Path(name).parts), strict=False)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))), -len(ours)

        best = max(namesakes, key=likeness, default=None)
        if best is None:
            return None
        # Either path must end with the other, or it is a file of that name that is gone.
        inside = [part for part in Path(self._name(best)).parts if part != ".."]
        return best if likeness(best)[0] >= min(len(inside), len(Path(name).parts)) else None

    def write_all(self, drafts: Sequence[Draft], was: Migration, text: str) -> Texts:
        """The file's other changesets stay as they are."""
        headers = list(_CHANGESET.finditer(text))
        if not _HEADER.match(text):
            changesets = _changesets(drafts, "rehearsal", "step", "")
            return {was.path: f"--liquibase formatted sql\n\n{changesets}"}
        [place] = (n for n, h in enumerate(headers) if line_at(text, h.start()) == was.order[1])
        header, following = headers[place], headers[place + 1 : place + 2]
        rest = f"\n{text[following[0].start() :]}" if following else ""
        changesets = _changesets(drafts, header[1], header[2], header[3])
        return {was.path: text[: header.start()] + changesets + rest}

    def takes_down(self, was: Migration) -> bool:
        return True

    def comes_before(self, new: Migration, merged: Migration) -> bool:
        return False  # teams include their changelogs by feature, and not by date


def _changesets(drafts: Sequence[Draft], author: str, name: str, options: str) -> str:
    """The first keeps the id. Nothing is split, as Liquibase would cut up a block."""
    options, changesets = _OF_SENDING.sub("", options).rstrip(), []
    for step, draft in enumerate(drafts, 1):
        own = name if step == 1 else re.sub(r'"?$', rf"-step-{step}\g<0>", name, count=1)
        sending = "splitStatements:false rollbackSplitStatements:false"
        sending += "" if draft.up.in_transaction else " runInTransaction:false"
        lines = draft.down.text.removesuffix("\n").split("\n") if draft.down else []
        rollback = "".join(f"--rollback {line}\n" for line in lines)
        header = f"--changeset {author}:{own}{options} {sending}"
        changesets.append(f"{header}\n{draft.up.text}{rollback}")
    return "\n".join(changesets)


def _options(text: str) -> dict[str, str]:
    options = {name.lower(): value.strip('"') for name, value in _OPTION.findall(text)}
    return options | {name.lower(): value.lower() for name, value in _SWITCH.findall(text)}


def _plain(path: str) -> str:
    return re.sub(r"^(classpath\*?:)?(\.?/)*", "", path.replace("\\", "/"))


def _without_ignored_lines(text: str) -> str:
    text = _IGNORED.sub(lambda found: blank(found[0]) + "--", text)
    while found := _IGNORED_COUNT.search(text):
        *ignored, rest = f"{text[found.end() :]}\n".split("\n", int(found[1]) + 1)
        text = text[: found.start()] + "\n" * len(ignored) + rest
    return text


def _checksum(migration: Migration) -> str:
    """Version 9: of the SQL without its white space, and then of that sum."""
    summed = re.sub(r"[ \t\r\n]", "", _NOT_SUMMED.sub("", migration.up.text))
    for suffix in (":", ""):
        summed = f"9:{hashlib.md5(summed.encode(), usedforsecurity=False).hexdigest()}{suffix}"
    return summed


def _is_for_us(line: str) -> bool:
    found = _DBMS.search(line)
    if found is None or "$" in found[1]:  # a property that has no value here
        return True
    named = {name.strip(' "') for name in found[1].lower().split(",")} - {""}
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


def _script(sql: str, line: int, options: dict[str, str], delimiter: str | None) -> Script:
    """The JDBC driver makes a pipeline of the statements that Liquibase does not split."""
    cuts: list[int] | None = [] if options.get("splitstatements") == "false" else None
    if delimiter and delimiter != ";":
        plain = re.escape(delimiter.removeprefix("\\n").removesuffix("$") or delimiter)
        pattern = re.compile(rf"(?im)(?<![\w*]){plain}[ \t]*$")
        cuts = [found.start() for found in pattern.finditer(sql)] if cuts is None else cuts
        sql = pattern.sub(lambda found: ";".ljust(len(found[0])), sql)
    if options.get("runintransaction") != "false":
        return Script(sql, through_jdbc(sql, line))
    batches: Batches = ()
    if cuts is not None:
        batches = of_queries(cut_at(sql, cuts), in_transaction=False, protocol="pipeline")
    return Script(sql, (Batch(line=line), *batches[1:]))
