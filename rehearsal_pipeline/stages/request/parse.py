"""Stage `request`: read what the engineer wants, from SQL, YAML or JSON."""

import json
import os
import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError

from rehearsal_pipeline.migration_tools.single_file import MigrationFile, read_file
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import KIB, MIB, read_text
from rehearsal_pipeline.model.history import HistoryRule
from rehearsal_pipeline.model.records.request import MODELS, MigrationRequest, Request
from rehearsal_pipeline.operations.base import KINDS
from rehearsal_pipeline.sql.code.expressions import name_parts
from rehearsal_pipeline.sql.files.accepting import acceptances_in, standing_acceptance
from rehearsal_pipeline.sql.files.alter import Alteration
from rehearsal_pipeline.sql.files.migration_file import only_statement, read_migration
from rehearsal_pipeline.sql.files.sending import transactions_of
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.sql.redaction.secrets import is_masked, without_secrets
from rehearsal_pipeline.sql.tokens import opening
from rehearsal_pipeline.workspace.settings import Settings

MAX_REQUEST_BYTES = 64 * KIB
MAX_MIGRATION_BYTES = 8 * MIB
INLINE = "The change"  # in place of a file's name, for text on the command line
Pairs = Sequence[tuple[Any, Any]]  # the keys and values of a mapping, in the order written
_NOT_FOR_USERS = ("parents", "operation", "schema_name", "completes", "detected", "accepts", "was")
_SQL_OPENINGS = """alter begin start set create drop insert update delete merge truncate grant
    revoke comment do call with lock reindex refresh vacuum cluster""".split()  # noqa: SIM905
# The fields that are not plain text, and what they take.
_NESTED = {
    "mapping": "a table's name, or the fields table, old and new",
    "invariants": "names, each followed by a colon and a SELECT",
}


def read_change(
    given: str, settings: Settings, *, down: str | None = None, as_written: bool = False
) -> Request:
    """`given` is a file's name or the text itself."""
    return parse_change(*text_and_name(given), settings, down=down, as_written=as_written)


def text_and_name(given: str) -> tuple[str, str]:
    looks_inline = opening(given)[0] in _SQL_OPENINGS or re.search(r"operation\W*:", given)
    # Unlike Path's, this test does not raise on a text that is too long for a name.
    if looks_inline and len(given.split()) > 2 and not os.path.isfile(given):  # noqa: PTH113
        return without_secrets(given), INLINE
    limit = MAX_MIGRATION_BYTES if given.lower().endswith(".sql") else MAX_REQUEST_BYTES
    return without_secrets(read_text(Path(given), limit)), given


def is_sql(text: str, name: str) -> bool:
    verb, following = opening(text)[:2]
    return name.lower().endswith(".sql") or (verb in _SQL_OPENINGS and following != ":")


def parse_change(
    text: str, name: str, settings: Settings, *, down: str | None = None, as_written: bool = False
) -> Request:
    """SQL is a migration. A lone ALTER TABLE of one column is a request for its safe form, unless
    it comes with a down script or `as_written`."""
    if not is_sql(text, name):
        if down is not None or as_written:
            raise InvalidInput(f"{name} is a request. A down script and --as-written go with SQL.")
        return request_in(text, name)
    file = migration_file(text, name, down, settings)
    request = migration_request(file, settings)
    lone = lone_change(request)  # which also refuses a statement that is nested too deeply
    if lone and not as_written and down is None:
        # The other comments are about the statement as written, which the safe form replaces.
        blind_spots = tuple(a for a in request.accepts if a.rule == "dynamic_sql" and a.line)
        return lone[0].model_copy(update={"accepts": blind_spots})
    if len(ways_to_send(request, file)) > 1:
        raise InvalidInput(
            f"{request.tool} may or may not run {name} as one transaction, so it is not known "
            "what would be signed. Put BEGIN and COMMIT around it, or give each statement a file."
        )
    return request


def migration_file(text: str, name: str, down: str | None, settings: Settings) -> MigrationFile:
    path = Path("migration.sql" if name == INLINE else name)
    if path.suffix.lower() != ".sql":
        path = path.with_name(f"{path.name}.sql")
    folder = settings.path(settings.migrations) if settings.migrations and name != INLINE else None
    return read_file(path, text, down, settings.tool, settings.placeholders, folder)


def migration_request(file: MigrationFile, settings: Settings) -> MigrationRequest:
    migration, down = file.migration, file.migration.down
    up, name = without_secrets(migration.up.text), migration.path.name
    accepts = (*acceptances_in(up), *map(standing_acceptance, settings.accept))
    has_own_folder = file.tool and file.tool.has_folders and name in ("up.sql", "migration.sql")
    return MigrationRequest(
        operation="migration",
        name=f"{migration.name}.sql" if has_own_folder and migration.name[:1].isdigit() else name,
        up=up,
        down=without_secrets(down.text) if down else None,
        doubt=migration.doubt,
        tool=file.tool.title if file.tool else None,
        batches=migration.up.batches,
        down_batches=down.batches if down else (),
        accepts=tuple(each for each in accepts if each.rule not in get_args(HistoryRule)),
    )


def ways_to_send(request: MigrationRequest, file: MigrationFile) -> list[MigrationRequest]:
    """More than one, if the transactions depend on what is not known of the tool."""
    if file.migration.or_batches is None:
        return [request]
    other = request.model_copy(update={"batches": file.migration.or_batches})
    is_alike = transactions_of(other.up_script) == transactions_of(request.up_script)
    return [request] if is_alike else [request, other]


def request_in(text: str, name: str) -> Request:
    """From YAML or JSON."""
    return from_fields(read_pairs(text, name), name)


def lone_change(migration: MigrationRequest) -> tuple[Request, Alteration] | None:
    """If it is one ALTER TABLE of one column: the request that it stands for, and that action."""
    part = only_statement(read_migration(migration.up))
    if part is None or len(part.actions) != 1 or migration.doubt:
        return None
    request = request_for(part.actions[0])
    return (request, part.actions[0]) if request else None


def request_for(action: Alteration) -> Request | None:
    """None, if no operation proves this action."""
    kind = next((kind for kind in KINDS.values() if kind.sql_action == action.action), None)
    if kind is None:
        return None
    fields: dict[str, Any] = {"to": action.to} if action.to else {}
    if action.using:
        if len(action.using) > MAX_REQUEST_BYTES:
            raise InvalidInput(f"USING is longer than the limit of {MAX_REQUEST_BYTES // KIB} KiB.")
        _require_no_password(action.using)
        fields["using"] = action.using
    return MODELS[kind.name](
        operation=kind.name,
        schema_name=action.schema,
        table=action.table,
        column=action.column,
        **fields,
    )


def read_pairs(text: str, name: str) -> Pairs:
    """Pairs, so that a repeated key is seen. Scalars stay text: a column may be called `on`."""

    def plain(node: yaml.Node | None, depth: int = 0) -> Any:
        if not isinstance(node, yaml.MappingNode):
            return node.value if node else None
        if depth == 2:  # no field nests deeper, and an alias may lead back up
            return ()
        return tuple((key.value, plain(value, depth + 1)) for key, value in node.value)

    try:
        if name.lower().endswith(".json"):
            pairs = json.loads(text, object_pairs_hook=tuple)
        else:
            pairs = plain(yaml.compose(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InvalidInput(f"{name} is not valid YAML{line}: {problem}.") from error
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InvalidInput(f"{name} is not valid JSON at {place}: {error.msg}.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} cannot be read: {str(error).splitlines()[0]}.") from error
    return pairs if isinstance(pairs, tuple) else ()


def from_fields(pairs: Pairs, name: str) -> Request:
    if not pairs:
        raise InvalidInput(f"{name} is not a request. It needs operation, table and column.")
    given = _by_key(pairs, name, str.lower)
    operations = ", ".join(sorted(KINDS))
    if "operation" not in given:
        raise InvalidInput(f"{name} lacks operation, which must be one of {operations}.")
    operation = _text(given.pop("operation"), "operation", name).lower()
    if operation not in KINDS:
        raise InvalidInput(f"{name}: operation must be one of {operations}, and not {operation}.")
    model = MODELS[operation]
    known = [field for field in model.model_fields if field not in _NOT_FOR_USERS]
    if unknown := sorted(given.keys() - set(known)):
        expected = ", ".join(get_close_matches(unknown[0], known, n=1) or known)
        hint = " Write the table as schema.table." if "schema" in unknown[0] else ""
        raise InvalidInput(
            f"{name}: {operation} has no field {unknown[0]}. Expected: {expected}.{hint}"
        )
    fields = {field: _value(value, field, name) for field, value in given.items()}
    if "table" in fields:
        *schema, fields["table"] = name_parts(fields["table"], 2)
        if not all([*schema, fields["table"]]):
            raise InvalidInput(f"{name}: table must be a name, as in orders or shop.orders.")
        fields["schema_name"] = schema[0] if schema else None
    if "column" in fields:
        [fields["column"]] = name_parts(fields["column"], 1)
    if "to" in fields and model.to_is_name:
        [fields["to"]] = name_parts(fields["to"], 1)
    if "strategy" in fields:
        fields["strategy"] = fields["strategy"].lower()
        if fields["strategy"] == "swap" and operation != "change_type":
            raise InvalidInput(f"{name}: strategy swap is only for change_type.")
    try:
        return model.model_validate(fields | {"operation": operation})
    except ValidationError as error:
        raise InvalidInput(_what_is_wrong(error, name)) from None


def _what_is_wrong(error: ValidationError, name: str) -> str:
    faults = {".".join(map(str, fault["loc"])): fault for fault in error.errors()}
    for field, fault in faults.items():  # first, since a misspelled field is also a missing one
        if fault["type"] == "extra_forbidden":
            parent = str(fault["loc"][0])
            return f"{name}: there is no field {field}. {parent} must be {_NESTED[parent]}."
    if missing := [field for field, fault in faults.items() if fault["type"] == "missing"]:
        return f"{name} lacks {', '.join(missing)}."
    field, fault = next(iter(faults.items()))
    if fault["type"] == "literal_error":
        choices = fault["ctx"]["expected"].replace("'", "")
        return f"{name}: there is no {field} {fault['input']}. Choose {choices}."
    return f"{name}: {field} must be {_NESTED.get(field, 'text')}."


def _value(value: object, field: str, name: str) -> Any:
    """Text, or for a nested field, names with their texts."""
    if field not in _NESTED or (isinstance(value, str) and value.strip()):
        return _text(value, field, name)
    if not (isinstance(value, tuple) and value):
        raise InvalidInput(f"{name}: {field} must be {_NESTED[field]}.")
    items = _by_key(value, f"{name}: {field}", str)
    return {key: _text(item, f"{field}.{key}", name) for key, item in items.items()}


def _by_key(pairs: Pairs, name: str, fold: Callable[[str], str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        field = fold(_text(key, "each key", name))
        if field in values:
            raise InvalidInput(f"{name} gives {field} twice.")
        values[field] = value
    return values


def _text(value: object, field: str, name: str) -> str:
    if isinstance(value, list):
        raise InvalidInput(f"{name}: {field} must be text, and not a list.")
    if isinstance(value, tuple):
        raise InvalidInput(f"{name}: {field} must be text, and not nested fields.")
    if isinstance(value, int | float):  # JSON's numbers, true and false
        raise InvalidInput(f"{name}: {field} must be text. Put {json.dumps(value)} in quotes.")
    if not isinstance(value, str) or not value.strip():
        raise InvalidInput(f"{name}: {field} must be text, and is empty.")
    if re.search("[\0\ud800-\udfff]", value):
        raise InvalidInput(f"{name}: {field} must be text, without NUL or a lone surrogate.")
    require_shallow(value, f"{name}: {field}")
    _require_no_password(value.strip())
    return value.strip()


def _require_no_password(sql: str) -> None:
    """With the password masked, it would be another migration than the one that was asked for."""
    if is_masked(sql):
        raise InvalidInput(
            "The change holds a password, and its scripts are stored and shown. "
            "Read the password from a setting or a user mapping instead."
        )
