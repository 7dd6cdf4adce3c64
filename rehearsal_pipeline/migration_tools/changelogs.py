"""The order in which a Liquibase changelog in XML, YAML or JSON includes SQL files."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import yaml

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB, read_text

_SUFFIXES = (".xml", ".yaml", ".yml", ".json")
_MAX_DEPTH = 20
Entry = tuple[str, dict[str, object]]  # such as `include`, and its attributes


def included_files(folder: Path) -> list[Path]:
    """Those of the changelog that includes the most. None, if there is no changelog."""
    beside = [*folder.rglob("*.*"), *folder.absolute().parent.glob("*.*")]
    changelogs = sorted(path for path in beside if _is_changelog(path))
    lists = ([*dict.fromkeys(_included(path, folder, 0))] for path in changelogs)
    return max(lists, key=len, default=[])


def _is_changelog(path: Path) -> bool:
    is_small = path.suffix in _SUFFIXES and path.is_file() and path.stat().st_size <= 8 * MIB
    return is_small and b"databaseChangeLog" in path.read_bytes()


def _included(changelog: Path, folder: Path, depth: int) -> Iterator[Path]:
    if depth > _MAX_DEPTH:
        raise InvalidInput(f"{changelog} is included more than {_MAX_DEPTH} levels deep.")
    for kind, attributes in _entries(changelog):
        if kind == "changeSet":
            raise InvalidInput(
                f"{changelog} has changesets that are not formatted SQL. "
                "Run Liquibase under `rehearsal capture`, and check what that writes."
            )
        if kind not in ("include", "includeAll"):
            continue
        named = _located(str(attributes.get("file") or attributes.get("path")), changelog)
        for path in sorted(named.rglob("*.*"), key=Path.as_posix) if named.is_dir() else [named]:
            if path.suffix == ".sql":
                yield _from(folder, path)
            elif _is_changelog(path) and path != changelog.resolve():
                yield from _included(path, folder, depth + 1)


def _located(name: str, changelog: Path) -> Path:
    """It starts from the changelog's folder, or from a search path, which is some folder above."""
    relative = re.sub(r"^classpath\*?:", "", name).lstrip("/")
    for above in changelog.resolve().parents:
        if (above / relative).exists():
            return (above / relative).resolve()
    raise InvalidInput(f"{changelog} includes {name}, which is not there.")


def _from(folder: Path, path: Path) -> Path:
    """Spelled as the folder was, where it lies in it."""
    top = folder.resolve()
    return folder / path.relative_to(top) if path.is_relative_to(top) else path


def _entries(changelog: Path) -> list[Entry]:
    text = read_text(changelog, 8 * MIB)
    try:
        if changelog.suffix == ".xml":
            elements = ElementTree.fromstring(text)
            return [(each.tag.rpartition("}")[2], dict(each.attrib)) for each in elements]
        listed = yaml.safe_load(text)["databaseChangeLog"] or []
        return [
            (kind, attributes if isinstance(attributes, dict) else {})
            for entry in listed
            for kind, attributes in entry.items()
        ]
    except (ElementTree.ParseError, yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise InvalidInput(f"{changelog} cannot be read as a changelog: {error}.") from error
