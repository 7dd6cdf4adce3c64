"""Reading URNs. They are followed as given, since case matters in them."""

import re
from typing import NamedTuple

from datahub.utilities.urns.field_paths import get_simple_field_path_from_v2_field_path

POSTGRES = "postgres"
_DATASET = re.compile(r"urn:li:dataset:\(urn:li:dataPlatform:([^,]+),(.*),([^,]+)\)", re.DOTALL)
_FIELD = re.compile(r"urn:li:schemaField:\((.*),([^,]*)\)", re.DOTALL)
_ESCAPED = {"%28": "(", "%29": ")", "%2C": ","}


class DatasetName(NamedTuple):
    platform: str
    name: str
    environment: str

    @property
    def table(self) -> tuple[str, str]:
        parts = ["public", *self.name.split(".")]
        return parts[-2], parts[-1]

    @property
    def database(self) -> tuple[str, ...]:
        """What two datasets of one database have in common."""
        return self.platform, self.environment, *self.name.split(".")[:-2]


def _unescaped(text: str) -> str:
    return re.sub("|".join(_ESCAPED), lambda match: _ESCAPED[match[0]], text)


def dataset_name(urn: str) -> DatasetName | None:
    match = _DATASET.fullmatch(urn)
    return DatasetName(match[1], _unescaped(match[2]), match[3]) if match else None


def in_lower_case(urn: str) -> str:
    """The dataset's URN with its name in lower case, as DataHub's SQL parser writes it."""
    match = _DATASET.fullmatch(urn)
    assert match
    name = match[2].lower().replace("%2c", "%2C")
    return urn[: match.start(2)] + name + urn[match.end(2) :]


def dataset_of(urn: str) -> str:
    """The entity that a field belongs to. Any other URN is returned as it is."""
    match = _FIELD.fullmatch(urn)
    return match[1] if match else urn


def column_name(field_path: str) -> str:
    return get_simple_field_path_from_v2_field_path(field_path)


def field_of(urn: str) -> tuple[str, str]:
    """A field's entity and column, the column in lower case: sources disagree on case."""
    match = _FIELD.fullmatch(urn)
    return (match[1], column_name(_unescaped(match[2])).lower()) if match else (urn, "")


def entity_type(urn: str) -> str:
    return urn.split(":")[2]


def last_part(urn: str) -> str:
    name = dataset_name(urn)
    return name.name if name else urn.split(":", 3)[-1].strip("()").rpartition(",")[2]
