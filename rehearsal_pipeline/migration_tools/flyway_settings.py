"""Flyway's settings, from its own files and from Spring Boot's."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

import yaml

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB, read_text

# Of two that have a setting, the later one wins.
SETTINGS_FILES = (
    "application.yaml",
    "application.yml",
    "application.properties",
    "flyway.conf",
    "flyway.toml",
)
_FROM_ENVIRONMENT = re.compile(r"\$\{[\w.-]+:([^${}]*)\}")  # with its default
_MAX_DEPTH = 5  # YAML can refer to itself


def settings_in(path: Path) -> dict[str, str]:
    """By name in lower case, without `flyway.`."""
    pairs = [(name.lower(), value) for name, value in _pairs(path)]
    if path.stem != "application":
        return {name.removeprefix("flyway."): value for name, value in pairs}
    settings = {}
    for name, written in pairs:
        value = _FROM_ENVIRONMENT.sub(r"\1", written)
        if name.startswith("spring.flyway.") and "${" not in value:
            setting, dot, rest = name.removeprefix("spring.flyway.").partition(".")
            settings[re.sub("[-_]", "", setting) + dot + rest] = value
    return settings


def _pairs(path: Path) -> list[tuple[str, str]]:
    text = read_text(path, MIB)
    if path.suffix in (".conf", ".properties"):
        return re.findall(r"(?m)^\s*([\w.:-]+)\s*=[ \t]*(.*?)\s*$", text)
    try:
        if path.suffix == ".toml":
            return list(_flattened("flyway", tomllib.loads(text).get("flyway")))
        if "flyway" not in text:
            return []
        # Maven fills in `@name@`, which is not YAML. Later documents are for other profiles.
        plain = re.sub(r"(?<=\s)@([\w.-]+)@", r"${\1}", text)
        first = next(yaml.load_all(plain, yaml.BaseLoader), None)
        return [(name.removeprefix("."), value) for name, value in _flattened("", first)]
    except (tomllib.TOMLDecodeError, yaml.YAMLError) as error:
        kind = "TOML" if path.suffix == ".toml" else "YAML"
        raise InvalidInput(f"{path} is not valid {kind}.") from error  # it may hold passwords


def _flattened(name: str, value: object, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items() if depth < _MAX_DEPTH else ():
            yield from _flattened(f"{name}.{key}", inner, depth + 1)
    elif isinstance(value, list):
        yield name, ",".join(each for each in value if isinstance(each, str))
    elif value is not None:
        yield name, str(value)
