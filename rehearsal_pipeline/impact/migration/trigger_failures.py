"""Whether a new trigger can fail on a row that the table accepts, though it writes nothing old."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.delta.restrictions import unique_indexes
from rehearsal_pipeline.impact.migration.new_code import Side
from rehearsal_pipeline.impact.migration.shadows import checked_columns
from rehearsal_pipeline.impact.migration.written_values import Value, rows_written
from rehearsal_pipeline.impact.reach.routines import Code
from rehearsal_pipeline.impact.reach.triggers import beyond_triggers
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.trees import Write
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Attribute, Relation, Trigger
from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.names import dollar_quote, literal, quote
from rehearsal_pipeline.sql.sqlstates import DATA_EXCEPTION_CLASS
from rehearsal_pipeline.sql.tokens import identifiers

_LARGEST = {"smallint": "32767", "integer": "2147483647"}
_LARGE_DIGITS, _LONG_TEXT = 15, 2000  # where the type sets no limit that real values come near
_HEADER = 4  # of a type modifier


def possible_failures(
    side: Side, code: Code, fragments: list[Fragment], trigger: Trigger, cause: Write
) -> Iterator[Assessment]:
    table = side.schema.relations[trigger.table]
    for fragment in (fragment for fragment in fragments if not fragment.handlers):
        if condition := _fails_on_large_values(side, table, fragment, cause):
            yield Assessment("unknown", message("fails_on_some_values", condition=condition))
        repeats = cause.event == "UPDATE" and not identifiers(fragment.text) & {
            "conflict",
            "exists",
        }
        if repeats and fragment.kind == "statement":
            for row in rows_written(side.resolved(code, fragment, trigger), side.schema):
                for index in unique_indexes(side.session, row.table) if row.is_insert else ():
                    values = [row.values.get(key.strip('"'), Value()) for key in index["keys"]]
                    if not any(v.is_fresh or v.is_default or v.sql == "now()" for v in values):
                        reason = message("repeats_a_key", table=row.table.qualified)
                        yield Assessment("unknown", reason)


def _fails_on_large_values(
    side: Side, table: Relation, fragment: Fragment, cause: Write
) -> str | None:
    """PostgreSQL's name for the error, when the fragment runs on the largest old values."""
    named, own = identifiers(fragment.text), side.own_columns(table)
    sql = fragment.text
    if fragment.kind == "expression" and len(fragment.assigns) == 1:
        sql = f"{quote(*fragment.assigns[0].split('.'))} := {sql}"
    elif fragment.kind != "statement" or fragment.assigns:
        return None
    old = {column.number for column in table.attributes if column.name not in own}
    checks = (c for c in table.constraints if c.kind == "c" and old.issuperset(c.columns))
    checked = {number for check in checks for number in check.columns}
    given = _given_values(side, table, fragment, cause)
    values = [
        f"new.{quote(column.name)} := {literal(value)};"
        for column in table.attributes
        if column.name in named - own and column.number not in checked
        if (value := given.get(column.number, _large_value(column)))
    ]
    if not values:
        return None
    guards = (g for g in fragment.guards if g.condition and "tg_op" not in identifiers(g.condition))
    tests = [f"({g.condition}) IS {'' if g.holds else 'NOT '}TRUE" for g in guards]
    block = f"""DECLARE new {table.quoted}%ROWTYPE; old {table.quoted}%ROWTYPE;
        BEGIN {" ".join(values)} IF {" AND ".join(tests) or "true"} THEN {sql}
        ; END IF; END"""
    with side.session.scratch():
        failure = side.session.run(f"DO {dollar_quote(block)}").failure
    return (
        failure.condition if failure and failure.sqlstate.startswith(DATA_EXCEPTION_CLASS) else None
    )


def _given_values(
    side: Side, table: Relation, fragment: Fragment, cause: Write
) -> dict[int, str | None]:
    """For a shadow's conversion: the write's constants, and None for what is known to convert."""
    name = "".join(fragment.assigns).removeprefix("new.")
    if name not in side.change.shadows_of(table) or cause.table != table.oid:
        return {}
    decided = {column.number for column in beyond_triggers(table, side.schema)}
    is_proven = name in checked_columns(table) or side.change.has_only_convertible_rows
    given: dict[int, str | None] = {}
    if cause.columns is not None and (cause.event == "INSERT" or is_proven):
        given = dict.fromkeys(decided - cause.columns)
    return given | {number: text for number, text in cause.constants if number in decided}


def _large_value(column: Attribute) -> str | None:
    name, size = column.type.partition("(")[0], column.typmod - _HEADER
    if column.type.endswith("]"):
        return None
    if name == "numeric" and size >= 0:
        digits = (size >> 16) - (size & 0xFFFF)
        return "9" * digits if digits > 0 else None
    if name in ("numeric", "bigint", "double precision"):
        return "9" * _LARGE_DIGITS
    if name in ("text", "character varying", "character"):
        return "x" * (min(size, _LONG_TEXT) if size > 0 else _LONG_TEXT)
    return _LARGEST.get(name)
