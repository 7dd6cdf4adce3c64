"""Tell a file of SQL from code and logs, which hold SQL too."""

import re

from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.statements import inner_query
from rehearsal_pipeline.sql.syntax import try_parse
from rehearsal_pipeline.sql.tokens import opening

_SQL_SUFFIX = re.compile(
    r"(?i)\.(?:sql|pgsql|psql|plpgsql|postgres|postgresql|ddl|dml)"
    r"(?:\.(?:j2|jinja2?|tmpl|tpl|template|erb|in))?\Z"
)
_DEFINES_TABLE = re.compile(r"(?im)^\W*create\s+table\s+(?:if\s+not\s+exists\s+)?[\w.\"]+\s*\(")
_MIGRATION_NAME = re.compile(r"(?i)(?:migration|up|down)\.sql")
_SCHEMA_NAME = re.compile(r"(?i)(?:schema|structure)\.")
# The server's own formats: stderr, csvlog and jsonlog.
_LOG_LINE = re.compile(r"\b(?:LOG|STATEMENT):  \S|,LOG,00000,\"|\"error_severity\" ?: ?\"LOG\"")


def sql_stem(file_name: str) -> str | None:
    """The name without its suffixes, if those are SQL's."""
    suffix = _SQL_SUFFIX.search(file_name)
    return file_name[: suffix.start()] if suffix else None


def has_log_line(text: str) -> bool:
    return bool(_LOG_LINE.search(text))


def is_server_log(text: str) -> bool:
    """Whether the text is a PostgreSQL log. A comment that quotes a log line does not make it
    one."""
    if not _LOG_LINE.search(text):
        return False
    first = next(script.split(text, inline_data=False), None)
    return (
        first is not None
        and not _parses(first)
        and any(
            _LOG_LINE.search(line) and not line.lstrip().startswith(("--", "*", "/*"))
            for line in text.splitlines()
        )
    )


def is_all_sql(text: str) -> bool:
    statements = script.split(text, inline_data=False)
    first = next(statements, None)
    return first is not None and _parses(first) and all(map(_parses, statements))


def is_schema(text: str, file_name: str) -> bool:
    """Whether it defines tables, and is a dump, is named as a schema or holds no query."""
    if _MIGRATION_NAME.fullmatch(file_name):
        return bool(re.search(r"(?im)^\W*(?:alter|create|drop)\s", text))
    if not _DEFINES_TABLE.search(text):
        return False
    if _SCHEMA_NAME.match(file_name) or "-- PostgreSQL database dump" in text[:200]:
        return True
    return not any(_uses_rows(statement.text) for statement in script.split(text))


def _uses_rows(sql: str) -> bool:
    keys = opening(sql)
    if keys[0] == "create":
        return "table" in keys and inner_query(sql) is not None
    return keys[0] not in ("alter", "drop", "comment", "grant", "revoke", "set", "begin", "commit")


def _parses(statement: script.Statement) -> bool:
    return statement.is_psql_command or try_parse(for_server(statement.text)) is not None
