"""Copy what dbt reads of a project's folder. No profile is ever among it."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB, read_text
from rehearsal_pipeline.model.snapshot import DbtAdapter, DbtProject
from rehearsal_pipeline.sql.redaction.secrets import (
    setting_without_secrets,
    without_secrets,
    yaml_without_secrets,
)

PROJECT_FILE = "dbt_project.yml"
MAX_FILES, MAX_FILE_BYTES, MAX_BYTES = 50_000, 32 * MIB, 256 * MIB
_FOLDERS = {
    "model-paths": "models",
    "test-paths": "tests",
    "seed-paths": "seeds",
    "macro-paths": "macros",
    "snapshot-paths": "snapshots",
    "analysis-paths": "analyses",
    "function-paths": "functions",
    "docs-paths": None,
}
_SUFFIXES = (".sql", ".yml", ".yaml", ".csv", ".md", ".py", ".jinja")


class NotADbtProject(InvalidInput):
    """The folder has no project file."""


class FolderOutsideProject(InvalidInput):
    """The project file names a folder that cannot be copied with the project."""


class PackagesNotInstalled(InvalidInput):
    """The project lists packages, and `dbt deps` has not been run."""


def read_project(
    root: Path, adapter: DbtAdapter | None, env: Mapping[str, str]
) -> tuple[DbtProject, dict[str, str]]:
    """The project, and apart from it the seeds, which are rows. It keeps only their headers."""
    if not (root / PROJECT_FILE).is_file():
        raise NotADbtProject(f"{root} is not a dbt project: it has no {PROJECT_FILE}.")
    config = _yaml(root / PROJECT_FILE)
    files: dict[str, str] = {}
    seeds: dict[str, str] = {}
    size = 0
    for path in _files(root, root, config):
        name = path.relative_to(root).as_posix()
        text = read_text(path, MAX_FILE_BYTES, verbatim=True)
        size += len(text)
        if size > MAX_BYTES or len(files) >= MAX_FILES:
            limit = f"{MAX_FILES:,} files and {MAX_BYTES // MIB} MiB"
            raise InvalidInput(f"The dbt project {root} is larger than the limit of {limit}.")
        if path.suffix.lower() == ".csv":
            seeds[name] = text
            text = "".join(text.splitlines(keepends=True)[:1])
        is_yaml = path.suffix.lower() in (".yml", ".yaml")
        files[name] = yaml_without_secrets(text) if is_yaml else without_secrets(text)
    adapter = adapter or _adapter(root, config)
    env = {name: setting_without_secrets(name, value) for name, value in env.items()}
    return DbtProject(adapter=adapter, files=dict(sorted(files.items())), env=env), seeds


def folder_for(project: DbtProject, key: str) -> str:
    """Where the project keeps the files of one kind, such as `model-paths`."""
    folders = _folders(yaml.safe_load(project.files[PROJECT_FILE]), key)
    return folders[0] if folders else str(_FOLDERS[key])


def files_in(project: DbtProject, key: str) -> dict[str, str]:
    """The SQL files of one kind, such as `macro-paths`."""
    folders = tuple(
        f"{name}/" for name in _folders(yaml.safe_load(project.files[PROJECT_FILE]), key)
    )
    sql = ((path, text) for path, text in project.files.items() if path.lower().endswith(".sql"))
    return {path: text for path, text in sql if path.startswith(folders)}


def empty_project() -> DbtProject:
    return DbtProject(files={PROJECT_FILE: "name: rehearsal\nconfig-version: 2\n"})


def _yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(path, MIB))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)  # not its text, which quotes the line
        line = f" at line {mark.line + 1}" if mark else ""
        raise InvalidInput(f"{path} is not valid YAML{line}.") from None
    return content if isinstance(content, dict) else {}


def _folders(config: Mapping[str, Any], key: str) -> list[str]:
    listed = config.get(key, [_FOLDERS[key]] if _FOLDERS[key] else [])
    if not isinstance(listed, list):
        raise InvalidInput(f"{key} in {PROJECT_FILE} has to be a list of folders.")
    return [_inside(str(name), key) for name in listed]


def _inside(name: str, key: str) -> str:
    """What lies outside could not be copied, and its models would go unseen."""
    plain = posixpath.normpath(name)
    if plain.startswith(("/", "~")) or plain.split("/")[0] == ".." or "{" in plain:
        raise FolderOutsideProject(
            f"{key} in {PROJECT_FILE} has to name a folder inside it, not {name}."
        )
    return plain


def _files(root: Path, home: Path, config: Mapping[str, Any]) -> Iterator[Path]:
    """The files of the project or package at `home`, but not packages.yml: it may have a token."""
    yield from (path for name in (PROJECT_FILE, ".dbtignore") if (path := home / name).is_file())
    for name in sorted({name for key in _FOLDERS for name in _folders(config, key)}):
        for folder, inner, names in os.walk(home / name, followlinks=True):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
            yield from (p for p in paths if p.suffix.lower() in _SUFFIXES and p.stem != "profiles")
    if home != root:
        return
    key = "packages-install-path"
    installed = sorted((root / _inside(str(config.get(key, "dbt_packages")), key)).glob("*/"))
    lists = (root / name for name in ("packages.yml", "dependencies.yml"))
    if not installed and any(_yaml(path).get("packages") for path in lists if path.is_file()):
        raise PackagesNotInstalled(
            f"The packages of {root} are not installed. Run `dbt deps` there."
        )
    for package in (path for path in installed if (path / PROJECT_FILE).is_file()):
        yield from _files(root, package, _yaml(package / PROJECT_FILE))


def _adapter(root: Path, config: Mapping[str, Any]) -> DbtAdapter:
    """Of a profile in the project's own folder, only the adapter's name is looked at."""
    profiles = _yaml(root / "profiles.yml") if (root / "profiles.yml").is_file() else {}
    profile = profiles.get(str(config.get("profile")))
    outputs = profile.get("outputs") if isinstance(profile, dict) else None
    targets = outputs.values() if isinstance(outputs, dict) else ()
    kinds = {str(target.get("type")) for target in targets if isinstance(target, dict)}
    return "duckdb" if "duckdb" in kinds and "postgres" not in kinds else "postgres"
