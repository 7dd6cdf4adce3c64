"""Conditions, in Snowflake's SQL, for the values that a cast refuses or changes.

None of them may fail on a value, since Snowflake's error would quote it. A type's name is read as
Snowflake reads it, and only the numbers in it reach the SQL.
"""

import re
from dataclasses import dataclass

_NEVER = "FALSE"
_MAX_DIGITS = 38
_DIGITS_OF_A_DOUBLE = 15

_TYPE = re.compile(r"([a-z][a-z0-9_ ]*?) ?(?:\( ?([0-9]{1,9}) ?(?:, ?([0-9]{1,2}) ?)?\))?")
_DECIMALS = ("number", "numeric", "decimal", "dec")
_INTEGERS = ("int", "integer", "bigint", "smallint", "tinyint", "byteint", "int2", "int4", "int8")
_FLOATS = ("float", "float4", "float8", "double", "double precision", "real")
_TEXTS = ("varchar", "text", "string", "char varying", "character varying")
_CHARACTERS = ("char", "character")
_TIMESTAMPS = ("timestamp", "timestamp_ntz", "timestamp without time zone", "datetime")


@dataclass(frozen=True)
class StoredColumn:
    sql: str  # its quoted name
    type: str  # as INFORMATION_SCHEMA has it
    scale: int = 0
    collation: str | None = None


@dataclass(frozen=True)
class Conditions:
    """For a value that is not NULL. Only one that does not fail is asked whether it is lossy."""

    failing: str = _NEVER
    lossy: str | None = _NEVER  # None if it cannot be expressed


def conditions_for(column: StoredColumn, new_type: str) -> Conditions | None:
    """None if the conversion cannot be expressed."""
    match = _TYPE.fullmatch(" ".join(new_type.lower().split()))
    if match is None:
        return None
    name, sizes = match[1], [int(size) for size in match.groups()[1:] if size]
    if name in _DECIMALS:
        return _to_number(column, *sizes)
    if name in _TEXTS and len(sizes) < 2:
        return _to_text(column, *sizes)
    if name in _CHARACTERS and len(sizes) < 2:
        return _to_text(column, sizes[0] if sizes else 1)
    if sizes:
        return None
    if name in _INTEGERS:
        return _to_number(column)
    if name in _FLOATS:
        return _to_float(column)
    if name in _TIMESTAMPS:
        return _to_timestamp(column)
    if name == "date":
        return _to_date(column)
    return _to_boolean(column) if name in ("boolean", "bool") else None


def _refused(text: str, new_type: str) -> str:
    """TRY_CAST takes only strings."""
    return f"TRY_CAST({text} AS {new_type}) IS NULL"


def _to_number(
    column: StoredColumn, precision: int = _MAX_DIGITS, scale: int = 0
) -> Conditions | None:
    """A cast rounds to the scale, and fails only if the rounded value has too many digits."""
    if not (1 <= precision <= _MAX_DIGITS and scale <= min(precision, _MAX_DIGITS - 1)):
        return None
    value, new_type = column.sql, f"NUMBER({precision}, {scale})"
    if column.type == "NUMBER":
        lossy = f"{value} <> TRUNC({value}, {scale})" if column.scale > scale else _NEVER
        return Conditions(_refused(f"TO_VARCHAR({value})", new_type), lossy)
    if column.type == "FLOAT":  # its text has fewer digits than it has. NaN is above every number
        fits = f"ABS(ROUND({value}, {scale})) < CAST('1e{precision - scale}' AS DOUBLE)"
        converted = f"CAST(IFF({fits}, {value}, NULL) AS {new_type})"
        return Conditions(f"NOT ({fits})", f"CAST({converted} AS DOUBLE) <> {value}")
    if column.type == "TEXT":
        if column.collation:  # regular expressions refuse such a column
            return Conditions(_refused(value, new_type), None)
        # No numeric type holds every string exactly, so the digits are looked for in the text.
        has_more_digits = f"REGEXP_LIKE({value}, '.*[.][0-9]{{{scale}}}0*[1-9].*', 's')"
        converted = f"CAST(TRY_CAST({value} AS {new_type}) AS DOUBLE)"
        differs = f"TRY_CAST({value} AS DOUBLE) <> {converted}"
        has_exponent = f"CONTAINS(UPPER({value}), 'E')"
        return Conditions(
            _refused(value, new_type), f"IFF({has_exponent}, {differs}, {has_more_digits})"
        )
    return None


def _to_float(column: StoredColumn) -> Conditions | None:
    value = column.sql
    if column.type == "NUMBER":
        scale = column.scale
        all_digits = f"REPLACE(TO_VARCHAR(ABS({value})), '.', '')"
        digits = f"LENGTH(REGEXP_REPLACE({all_digits}, '^0+|0+$', ''))"
        double = f"CAST({value} AS DOUBLE)"
        fits = f"ABS({double}) < CAST('1e{_MAX_DIGITS - scale}' AS DOUBLE)"
        back = f"CAST(IFF({fits}, {double}, NULL) AS NUMBER({_MAX_DIGITS}, {scale}))"
        return Conditions(
            lossy=f"{digits} > {_DIGITS_OF_A_DOUBLE} AND {back} IS DISTINCT FROM {value}"
        )
    if column.type == "TEXT":
        return Conditions(_refused(value, "DOUBLE"), None)
    return Conditions() if column.type == "FLOAT" else None


def _to_text(column: StoredColumn, length: int | None = None) -> Conditions | None:
    """How a float, a date or a time is spelt depends on the session that converts it."""
    if column.type not in ("TEXT", "NUMBER", "BOOLEAN"):
        return None
    return Conditions(_NEVER if length is None else f"LENGTH(TO_VARCHAR({column.sql})) > {length}")


def _to_timestamp(column: StoredColumn) -> Conditions | None:
    if column.type == "TEXT":  # it may have an offset, which is dropped
        return Conditions(_refused(column.sql, "TIMESTAMP_NTZ"), None)
    return Conditions() if column.type in ("DATE", "TIMESTAMP_NTZ") else None


def _to_date(column: StoredColumn) -> Conditions | None:
    value = column.sql
    if column.type == "TEXT":
        time = f"TRY_CAST({value} AS TIMESTAMP_NTZ)"
        return Conditions(_refused(value, "DATE"), f"{time} <> DATE_TRUNC('DAY', {time})")
    if column.type == "TIMESTAMP_NTZ":
        return Conditions(lossy=f"{value} <> DATE_TRUNC('DAY', {value})")
    return Conditions() if column.type == "DATE" else None


def _to_boolean(column: StoredColumn) -> Conditions | None:
    if column.type == "TEXT":
        return Conditions(_refused(column.sql, "BOOLEAN"))
    if column.type == "NUMBER":
        return Conditions(lossy=f"{column.sql} NOT IN (0, 1)")
    return Conditions() if column.type == "BOOLEAN" else None
