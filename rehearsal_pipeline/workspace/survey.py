"""What `rehearsal init` finds in a repository: its migrations, and its version of PostgreSQL."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rehearsal_pipeline.migration_tools.detect import tools_of_folder
from rehearsal_pipeline.migration_tools.tool import Fit, Tool
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.programs.postgresql import SUPPORTED

_NOT_OWN = frozenset(
    "node_modules vendor target build dist site-packages venv __pycache__ testdata".split()  # noqa: SIM905
)
_FOR_MIGRATIONS = re.compile(r"(?i)migrat|changelog|schema|drizzle")
_NOT_DEPLOYED = re.compile(r"(?i)(\b|_)(tests?|examples?|fixtures?|docs?|seeds?|e2e|demo)(\b|_)")
_OTHER_DATABASE = re.compile(r"(?i)mysql|maria|sqlite|clickhouse|mssql|sqlserver|oracle|cockroach")
_POSTGRES = re.compile(r"(?i)postgres|\bpg|psql")
_IN_CODE = {
    "manage.py": "Django",
    "alembic.ini": "Alembic",
    "database.yml": "Rails",
    "mix.exs": "Ecto",
    "knexfile.js": "Knex",
    "knexfile.ts": "Knex",
}
_VERSION = re.compile(
    r"image:\s*[\"']?(?:[\w./-]+/)?(?:postgres(?:ql)?|postgis|pgvector):(?:pg)?(\d\d)\b"
    r"|major_version\s*=\s*(\d\d)\b"
)


@dataclass(frozen=True)
class MigrationFolder:
    path: Path
    tools: list[Tool]  # that fit it equally
    size: int


@dataclass(frozen=True)
class Survey:
    folders: list[MigrationFolder]  # the likeliest first
    tools_in_code: list[str]
    pg_version: int | None


def survey(root: Path) -> Survey:
    files = list(_files(root))
    versions = Counter(version for path in files for version in _versions_in(path))
    return Survey(
        sorted(_migration_folders(root, files), key=lambda each: _unlikeliness(each, root)),
        sorted({_IN_CODE[path.name] for path in files if path.name in _IN_CODE}),
        next((version for version, _ in versions.most_common()), None),
    )


def _files(root: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(root):
        shown = (name for name in inner if name[0] != "." or name in (".github", ".circleci"))
        inner[:] = sorted(name for name in shown if name not in _NOT_OWN)
        yield from (Path(folder, name) for name in sorted(names))


def _migration_folders(root: Path, files: list[Path]) -> Iterator[MigrationFolder]:
    scripts = (path for path in files if path.suffix == ".sql")
    candidates = {p.parents[p.name in ("up.sql", "down.sql", "migration.sql")] for p in scripts}
    found: list[Path] = []
    for folder in sorted(each for each in candidates if each.is_relative_to(root)):
        try:
            fit, tools = tools_of_folder(folder, below=False)
        except InvalidInput:  # a check of that folder says what is wrong with it
            continue
        is_named = _FOR_MIGRATIONS.search(folder.relative_to(root).as_posix())
        if tools and (fit > Fit.POSSIBLE or is_named):
            top, tools = _with_siblings(folder, tools, root)
            if not (tools[0].reads_subfolders and any(map(top.is_relative_to, found))):
                found.append(top)
                yield MigrationFolder(top, tools, len(tools[0].files()))


def _with_siblings(folder: Path, tools: list[Tool], root: Path) -> tuple[Path, list[Tool]]:
    """Flyway and Liquibase read subfolders, which teams name by year or by release."""
    if tools[0].reads_subfolders and re.match(r"(?i)v?\d", folder.name) and folder != root:
        return _with_siblings(folder.parent, [type(tools[0])(folder.parent)], root)
    return folder, tools


def _unlikeliness(folder: MigrationFolder, root: Path) -> tuple[bool, bool, bool, int]:
    name = folder.path.relative_to(root).as_posix()
    is_other = bool(_OTHER_DATABASE.search(name))
    return bool(_NOT_DEPLOYED.search(name)), is_other, not _POSTGRES.search(name), -folder.size


def _versions_in(path: Path) -> Iterator[int]:
    """As compose files, workflows and Supabase's settings name it."""
    may_name = path.suffix in (".yml", ".yaml") or path.parts[-2:] == ("supabase", "config.toml")
    if may_name and path.is_file() and path.stat().st_size < MIB:
        for image, setting in _VERSION.findall(path.read_text("utf-8", errors="replace")):
            if int(image or setting) in SUPPORTED:
                yield int(image or setting)
