"""Column types, between PostgreSQL and DuckDB."""

import re

_IN_BOTH = re.compile(
    r"smallint|integer|bigint|boolean|date|real|double precision|uuid|interval|json"
    r"|numeric\(([1-9]|[12]\d|3[0-8]),\d+\)|time(stamp)? with(out)? time zone"
)
_TO_DUCKDB = {"numeric": "double precision", "jsonb": "json"}
_TO_POSTGRES = {"DOUBLE": "double precision", "HUGEINT": "numeric", "TINYINT": "smallint"}


def in_duckdb(postgres_type: str) -> str:
    """What DuckDB has no match for is text."""
    plain = re.sub(r"(?<=time)\(\d\)|(?<=timestamp)\(\d\)", "", postgres_type)
    return plain if _IN_BOTH.fullmatch(plain) else _TO_DUCKDB.get(plain.split("(")[0], "varchar")


def in_postgres(built_type: str) -> str:
    return _TO_POSTGRES.get(built_type, built_type)
