"""The SQL of each stand-in: a file for each of Supabase's schemas, and for each extension."""

from functools import cache
from importlib.resources import files

from rehearsal_pipeline.sandbox.stand_ins.names import subject_of
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.script import split

SUPABASE_SCHEMAS = ("auth", "storage", "realtime", "supabase_functions")
# Each extension, with the schema that it makes. One without a file gets only that schema:
# what its functions do depends on SQL in their arguments, or on the platform itself.
STOOD_IN: dict[str, str | None] = {
    "apg_plan_mgmt": "apg_plan_mgmt",
    "aws_commons": "aws_commons",
    "aws_lambda": "aws_lambda",
    "aws_s3": "aws_s3",
    "http": None,
    "pg_cron": "cron",
    "pg_graphql": "graphql",
    "pg_net": "net",
    "pgaudit": None,
    "pgjwt": None,
    "pgsodium": "pgsodium",
    "rds_tools": "rds_tools",
    "supabase_vault": "vault",
}
# What these answer in production comes from another server.
ASKING_OUTSIDE = {
    "http": {"http", "http_get", "http_post", "http_put", "http_patch", "http_delete", "http_head"},
    "aws_lambda": {"invoke"},
}


def place_of(name: str) -> str:
    """The `where` of a stand-in's steps."""
    return f"the stand-in for {name}"


def of_schema(name: str) -> tuple[str, ...]:
    return _statements("supabase", name)


def of_extension(name: str, schema: str | None) -> list[str]:
    """`schema` is the one that CREATE EXTENSION names."""
    home = quote(STOOD_IN[name] or schema or "public")
    statements = (sql.replace("@extschema@", home) for sql in _statements("extensions", name))
    return [f"CREATE SCHEMA IF NOT EXISTS {home}", *statements]


@cache
def provided() -> dict[str, str]:
    """The kind of each object that a stand-in has, by its qualified name."""
    scripts = [*map(of_schema, SUPABASE_SCHEMAS), *(of_extension(name, None) for name in STOOD_IN)]
    subjects = (subject_of(sql) for script in scripts for sql in script)
    return {s.name: s.kind for s in subjects if s and s.verb == "create" and "." in s.name}


@cache
def _statements(folder: str, name: str) -> tuple[str, ...]:
    file = files(__package__) / folder / f"{name}.sql"
    return tuple(s.text for s in split(file.read_text("utf-8"))) if file.is_file() else ()
