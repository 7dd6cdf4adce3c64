"""What a file's name and folder say about the migration tool that runs it."""

import re
from collections.abc import Iterable
from pathlib import Path

_FLYWAY = re.compile(r"([VUB]\d[\d._]*?|R)__.*\.sql|(before|after)[A-Z]\w*\.sql|V\d[\d._]*\.sql")
_PAIRED = re.compile(r"(?i).*\.(up|down)\.sql")
_DOWN = re.compile(r"U\d[\d._]*(__.*)?\.sql|(?i:(.*\.)?down\.sql|\d+\.undo\.(.*\.)?sql)")
# Flyway, golang-migrate and Postgrator pair two files by their version alone.
_VERSIONED = (
    re.compile(r"(?P<way>[VU])(?P<key>\d[\d._]*?)(__.*)?\.sql"),
    re.compile(r"(?i)(?P<key>\d+)_.*\.(?P<way>up|down)\.sql"),
    re.compile(r"(?i)(?P<key>\d+)\.(?P<way>do|undo)\.(.*\.)?sql"),
    re.compile(r"(?i)(?P<key>(.*[._-])?)(?P<way>up|down)\.sql"),
    re.compile(r"(?i)(?P<key>.*?)(?P<way>\.rollback|)\.sql"),
)
_WAYS_DOWN = ("u", "down", "undo", ".rollback")


def tool_without_sections(path: Path) -> str | None:
    """The tool that the file belongs to, if it is one that runs a file whole."""
    name, folder = path.name, path.absolute().parent
    if path.suffix.lower() != ".sql":
        return None
    if _FLYWAY.fullmatch(name):
        return "Flyway"
    if _PAIRED.fullmatch(name):
        return "golang-migrate or sqlx"
    if name.lower() in ("up.sql", "down.sql"):
        return "Diesel"
    is_prisma = re.match(r"\d+_", folder.name) or (folder.parent / "migration_lock.toml").exists()
    if name == "migration.sql" and is_prisma:
        return "Prisma"
    if folder.parts[-2:] == ("supabase", "migrations"):
        return "Supabase"
    if (folder / "meta" / "_journal.json").exists():
        return "Drizzle"
    return "Atlas" if (folder / "atlas.sum").exists() else None


def is_migration(path: Path) -> bool:
    """Whether the file's name and folder show a migration, and not a dump."""
    in_folder = re.search(r"(?i)migrat", path.absolute().parent.name)
    return bool(tool_without_sections(path) or (in_folder and path.name[0].isdigit()))


def is_down_file(path: Path) -> bool:
    """Whether the name alone marks a down script. `3_drill_down.sql` may not be one."""
    return bool(_DOWN.fullmatch(path.name))


def has_up_file(path: Path, others: Iterable[Path]) -> bool:
    """Whether it is the down script of one of `others`."""
    version, is_down = _version(path)
    return is_down and (version, False) in map(_version, others)


def _version(path: Path) -> tuple[Path, bool]:
    """What the two files of one migration share, and whether this one is the way down."""
    for pattern in _VERSIONED:
        if found := pattern.fullmatch(path.name):
            return path.parent / found["key"], found["way"].lower() in _WAYS_DOWN
    return path, False
