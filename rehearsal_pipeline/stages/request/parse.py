"""Stage `request`: read what the engineer wants, from SQL, YAML or JSON."""

import json
import os
import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import KIB, MIB, read_text
from rehearsal_pipeline.model.records.request import MODELS, Request
from rehearsal_pipeline.operations.base import KINDS
from rehearsal_pipeline.sql.code.expressions import name_parts
from rehearsal_pipeline.sql.files.alter import Alteration
from rehearsal_pipeline.sql.files.migration_file import read_migration, substance
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.sql.redaction.secrets import MASK, without_secrets
from rehearsal_pipeline.sql.tokens import opening

MAX_REQUEST_BYTES = 64 * KIB
MAX_MIGRATION_BYTES = 8 * MIB
INLINE = "The change"
Pairs = Sequence[tuple[Any, Any]]
_NOT_FOR_USERS = ("parents", "operation", "schema_name", "completes", "detected", "accepts", "was")
_SQL_OPENINGS = ("alter", "begin", "start", "set")


def read_change(given: str) -> tuple[Request, str | None]:
    """From a file's name or the text itself. With the ALTER TABLE, if it was given as SQL."""
    return parse_change(*text_and_name(given))


def text_and_name(given: str) -> tuple[str, str]:
    looks_inline = opening(given)[0] in _SQL_OPENINGS or re.search(r"operation\W*:", given)
    # Unlike Path's, this test does not raise on a text that is too long for a name.
    if looks_inline and len(given.split()) > 2 and not os.path.isfile(given):  # noqa: PTH113
        return without_secrets(given), INLINE
    limit = MAX_MIGRATION_BYTES if given.lower().endswith(".sql") else MAX_REQUEST_BYTES
    return without_secrets(read_text(Path(given), limit)), given


def is_sql(text: str, name: str) -> bool:
    return name.lower().endswith(".sql") or opening(text)[0] in _SQL_OPENINGS


def parse_change(text: str, name: str) -> tuple[Request, str | None]:
    if not is_sql(text, name):
        return from_fields(read_pairs(text, name), name), None
    parts = substance(read_migration(text, name))
    only_check = "A request is exactly one change. `rehearsal check` reads a whole migration."
    if len(parts) != 1:
        raise InvalidInput(f"Expected one ALTER TABLE statement, found {len(parts)}. {only_check}")
    [part] = parts
    if part.why:
        raise InvalidInput(f"The statement at line {part.line} cannot be proven. {part.why}")
    if part.syntax_error:
        raise InvalidInput(f"The change is not valid SQL: {part.syntax_error}.")
    if len(part.actions) != 1:
        raise InvalidInput(f"Expected an ALTER TABLE with one action on one column. {only_check}")
    if request := request_for(part.actions[0]):
        return request, part.sql
    raise InvalidInput("Rehearsal proves an ALTER TABLE that renames, drops or retypes a column.")


def request_for(found: Alteration) -> Request | None:
    """None, if no operation proves this action."""
    kind = next((kind for kind in KINDS.values() if kind.sql_action == found.action), None)
    if kind is None:
        return None
    if len(found.using or "") > MAX_REQUEST_BYTES:
        raise InvalidInput(f"USING is longer than the limit of {MAX_REQUEST_BYTES // KIB} KiB.")
    own = {"to": found.to, "using": found.using and _storable(found.using)}
    return MODELS[kind.name](
        operation=kind.name,
        schema_name=found.schema,
        table=found.table,
        column=found.column,
        **{name: value for name, value in own.items() if value},
    )


def read_pairs(text: str, name: str) -> Pairs:
    """Pairs, so that a repeated key is seen. Scalars stay text: a column may be called `on`."""

    def plain(node: yaml.Node | None, depth: int = 0) -> Any:
        if isinstance(node, yaml.MappingNode) and depth < 2:
            return tuple((key.value, plain(value, depth + 1)) for key, value in node.value)
        return node and node.value

    try:
        if name.lower().endswith(".json"):
            pairs = json.loads(text, object_pairs_hook=tuple)
        else:
            pairs = plain(yaml.compose(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InvalidInput(f"{name} is not valid YAML{line}: {error.problem}.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} cannot be read: {str(error).splitlines()[0]}.") from error
    return pairs if isinstance(pairs, tuple) else ()


def from_fields(pairs: Pairs, name: str) -> Request:
    if not pairs:
        raise InvalidInput(f"{name} is not a request. It needs operation, table and column.")
    given = _by_key(pairs, name, str.lower)
    operation = _text(given.pop("operation", ""), "operation", name).lower()
    if operation not in KINDS:
        raise InvalidInput(f"{name}: operation must be one of {', '.join(sorted(KINDS))}.")
    model = MODELS[operation]
    known = [field for field in model.model_fields if field not in _NOT_FOR_USERS]
    if unknown := sorted(given.keys() - set(known)):
        [expected] = get_close_matches(unknown[0], known, n=1) or [", ".join(known)]
        raise InvalidInput(f"{name}: {operation} has no field {unknown[0]}. Expected: {expected}.")
    fields = {field: _value(value, field, name) for field, value in given.items()}
    if isinstance(table := fields.get("table"), str):
        *schema, fields["table"] = name_parts(table, 2)
        fields["schema_name"] = schema[0] if schema else None
    for field in ("column", "to") if model.to_is_name else ("column",):
        if isinstance(text := fields.get(field), str):
            [fields[field]] = name_parts(text, 1)
    if isinstance(strategy := fields.get("strategy"), str):
        fields["strategy"] = strategy.lower()
    try:
        return model.model_validate(fields | {"operation": operation})
    except ValidationError as error:
        raise InvalidInput(_what_is_wrong(error, name)) from None


def _what_is_wrong(error: ValidationError, name: str) -> str:
    faults = {".".join(map(str, fault["loc"])): fault for fault in error.errors()}
    if missing := [field for field, fault in faults.items() if fault["type"] == "missing"]:
        return f"{name} lacks {', '.join(missing)}."
    field, fault = next(iter(faults.items()))
    if fault["type"] == "literal_error":
        return f"{name}: there is no {field} {fault['input']}. Choose {fault['ctx']['expected']}."
    if fault["type"] == "extra_forbidden":
        return f"{name}: there is no field {field}."
    wanted = "names, each with its text" if fault["type"] == "dict_type" else "text"
    return f"{name}: {field} must be {wanted}."


def _value(value: object, field: str, name: str) -> Any:
    """Text, or names with their texts."""
    if isinstance(value, tuple):
        return {key: _text(item, key, name) for key, item in _by_key(value, name, str).items()}
    return _text(value, field, name)


def _by_key(pairs: Pairs, name: str, fold: Callable[[str], str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        field = fold(_text(key, "each key", name))
        if field in found:
            raise InvalidInput(f"{name} gives {field} twice.")
        found[field] = value
    return found


def _text(value: object, field: str, name: str) -> str:
    if not isinstance(value, str) or not value.strip() or re.search("[\0\ud800-\udfff]", value):
        raise InvalidInput(f"{name}: {field} must be text.")
    require_shallow(value, f"{name}: {field}")
    return _storable(value.strip())


def _storable(sql: str) -> str:
    """Masked, it would make another migration than the one that was asked for."""
    if MASK in without_secrets(sql):
        raise InvalidInput(
            "The change holds a password, and its scripts are stored and shown. "
            "Read the password from a setting or a user mapping instead."
        )
    return sql
