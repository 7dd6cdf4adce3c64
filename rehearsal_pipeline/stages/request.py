"""Stage `request`: read what the engineer wants, from SQL, YAML or JSON."""

import json
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import KIB, read_text
from rehearsal_pipeline.model.request import Request
from rehearsal_pipeline.sql.alter import read_alter
from rehearsal_pipeline.sql.tokens import opening, tokenize

MAX_REQUEST_BYTES = 64 * KIB
FIELDS = ("operation", "table", "column", "to")
_SQL_OPENINGS = ("alter", "begin", "start", "set")


def read_change(given: str) -> tuple[Request, str | None]:
    """From a file's name or the text itself. With the ALTER TABLE, if it was given as SQL."""
    looks_inline = opening(given)[0] in _SQL_OPENINGS or re.search(r"operation\W*:", given)
    if looks_inline and len(given.split()) > 2:
        return parse_change(given, "The change")
    return parse_change(read_text(Path(given), MAX_REQUEST_BYTES), given)


def parse_change(text: str, name: str) -> tuple[Request, str | None]:
    if name.lower().endswith(".sql") or opening(text)[0] in _SQL_OPENINGS:
        return read_alter(text)
    return from_fields(_fields(text, name), name), None


def _fields(text: str, name: str) -> list[tuple[Any, Any]]:
    """Pairs, so that a repeated key is seen. Scalars stay text: a column may be called `on`."""
    try:
        if name.lower().endswith(".json"):
            pairs = json.loads(text, object_pairs_hook=tuple)
            return list(pairs) if isinstance(pairs, tuple) else []
        node = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InvalidInput(f"{name} is not valid YAML{line}: {error.problem}.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} cannot be read: {str(error).splitlines()[0]}.") from error
    return [(k.value, v.value) for k, v in node.value] if isinstance(node, yaml.MappingNode) else []


def from_fields(pairs: list[tuple[Any, Any]], name: str) -> Request:
    if not pairs:
        raise InvalidInput(f"{name} is not a request. It needs the fields {', '.join(FIELDS)}.")
    fields: dict[str, str] = {}
    for key, value in pairs:
        field = key.strip().lower() if isinstance(key, str) else "?"
        if field in fields:
            raise InvalidInput(f"{name} gives {field} twice.")
        if not isinstance(value, str) or not value.strip() or not _is_storable(value):
            raise InvalidInput(f"{name}: {field} must be a name.")
        fields[field] = value.strip()
    operation = fields.get("operation", "rename_column").lower()
    if operation != "rename_column":
        raise InvalidInput(f"{name}: Rehearsal proves only rename_column, not {operation}.")
    for field in sorted(fields.keys() - set(FIELDS)):
        near = get_close_matches(field, FIELDS, n=1) or [", ".join(FIELDS)]
        raise InvalidInput(f"{name} has an unknown field, {field}. Expected: {near[0]}.")
    if missing := [field for field in FIELDS if field not in fields]:
        raise InvalidInput(f"{name} lacks {', '.join(missing)}.")
    *schema, table = _name_parts(fields["table"], 2)
    return Request(
        operation="rename_column",
        schema_name=schema[0] if schema else None,
        table=table,
        column=_name_parts(fields["column"], 1)[0],
        to=_name_parts(fields["to"], 1)[0],
    )


def _is_storable(text: str) -> bool:
    return not re.search("[\0\ud800-\udfff]", text)


def _name_parts(text: str, most: int) -> list[str]:
    """Names are taken as they are, unless SQL's quotes show that they are spelled as SQL."""
    tokens = tokenize(text)
    names = [token.name for token in tokens[::2] if token.name]
    dotted = len(tokens) == 2 * len(names) - 1 and all(t.key == "." for t in tokens[1::2])
    if dotted and len(names) <= most and any(token.kind == "quoted" for token in tokens):
        return names
    return text.split(".", most - 1)
