"""A conversion that depends on the time zone or the date style is made the same for each writer.

It goes into a function that keeps the settings of the session which runs the script. Those are the
ones under which the plain ALTER would have converted each row.
"""

import re
from dataclasses import dataclass

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.made import Table
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.expressions import columns_in, with_columns
from rehearsal_pipeline.sql.names import derived_name, dollar_quote, spell

_SETTINGS = ("TimeZone", "DateStyle", "IntervalStyle")
_NOT_IMMUTABLE = """SELECT proname, pronamespace = 'pg_catalog'::regnamespace
    FROM pg_proc WHERE oid = ANY ($1::oid[]) AND provolatile <> 'i'"""
# These built-in functions are only stable because they print a value of any type,
_PRINTING = re.compile(
    "concat(_ws)?|format|anytextcat|textanycat|array_to_(string|json)|to_jsonb?|jsonb?_build_.*"
)
# and these because they read the settings.
_OF_SETTINGS = re.compile(
    "timestamp(tz)?|date|time|to_(char|date|timestamp)|date_(trunc|part)|extract"
    "|timestamptz_(pl|mi)_interval|make_timestamptz"
)
# date, timestamp, timestamptz and interval, with their arrays and ranges
_OF_TIME = {"1082", "1182", "3912", "1114", "1115", "3908", "1184", "1185", "3910", "1186", "1187"}
_TIME_WITH_ZONE = {"1266", "1270"}  # which takes the offset of the day on which it is converted
_TYPE = """SELECT format_type(atttypid, NULL) FROM pg_attribute
    WHERE attrelid = $1 AND attname = $2"""


@dataclass(frozen=True)
class Pinned:
    call: str  # over the old columns
    making: tuple[str, ...]
    dropping: str


def needs_pinning(session: Session, tree: str, column: str) -> bool:
    """`tree` is the conversion as PostgreSQL stores it. Raises if pinning would not be enough."""
    types = set(re.findall(r":\w*type (\d+)", tree))
    called = "{" + ",".join(re.findall(r":(?:op)?funcid (\d+)", tree)) + "}"
    functions = session.execute(_NOT_IMMUTABLE, [called])
    names = [name or "" if is_built_in == "t" else "" for name, is_built_in in functions]
    others = [name for name in names if not _PRINTING.fullmatch(name)]
    goes_through_text = "{COERCEVIAIO" in tree or len(others) < len(names)
    if (
        "{SQLVALUEFUNCTION" in tree
        or not all(map(_OF_SETTINGS.fullmatch, others))
        or (goes_through_text and types & _TIME_WITH_ZONE)
    ):
        raise NoSafeForm(message("swap_conversion_varies", column=column))
    return bool(others or (goes_through_text and types & _OF_TIME))


def pinned(session: Session, table: Table, column: str, using: str, to: str) -> Pinned:
    """The session prints qualified names."""
    function = spell(table.schema, derived_name(f"{table.name}_{column}", "convert"))
    columns = sorted(columns_in(using))
    types = ", ".join(session.value(_TYPE, [str(table.oid), name]) or "" for name in columns)
    body = f"SELECT {with_columns(using, lambda name: f'${columns.index(name) + 1}')}"
    settings = " ".join(f"SET {name} FROM CURRENT" for name in _SETTINGS)
    return Pinned(
        call=f"{function}({', '.join(map(spell, columns))})",
        making=(
            f"CREATE FUNCTION {function}({types}) RETURNS {to} LANGUAGE sql STABLE\n"
            f"    {settings}\n    AS {dollar_quote(body)}",
            f"GRANT EXECUTE ON FUNCTION {function}({types}) TO PUBLIC",  # each writer's check
        ),
        dropping=f"DROP FUNCTION {function}({types})",
    )
