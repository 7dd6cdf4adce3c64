"""Notice a dump that was cut short: it loads well, and lacks the views and triggers."""

import re
from collections.abc import Sequence

from rehearsal_pipeline.model.errors import IncompleteDump
from rehearsal_pipeline.sql.script import Statement, line_comments

_TITLES = ("-- PostgreSQL database dump", "-- PostgreSQL database cluster dump")  # pg_dumpall's
_OBJECT_TITLE = re.compile(r"-- (Data for )?Name: .*; Type: .*; Schema: ")
_FIRST_SETTING = "SET statement_timeout = 0"
_SETTINGS = re.compile(r"SET (standard_conforming_strings|check_function_bodies) = \w+")
_SETTINGS_WITHIN = 20  # statements
_RAILS_VERSIONS = 'INSERT INTO "schema_migrations"'


def require_whole(
    name: str, text: str, statements: Sequence[Statement], *, is_migration: bool
) -> None:
    """Raise if a dump stopped early. A migration may be empty, or an edited piece of a dump."""
    comments = [comment[0].rstrip() for comment in line_comments(text, statements)]
    sign = _missing_last_line(comments)
    if not sign and not is_migration:
        sign = _no_content(text, statements) or _cut_without_title(text, statements, comments)
    if sign:
        raise IncompleteDump(
            f"{name} looks like a dump that stopped early: {sign}. What it lacks could not be "
            "judged, so dump it again."
        )


def _missing_last_line(comments: list[str]) -> str | None:
    """One file may hold several dumps, each between its title and its last line."""
    for title in _TITLES:
        unfinished = 0
        for comment in comments:
            if comment == title:
                unfinished += 1
            elif unfinished and comment == f"{title} complete":
                unfinished -= 1
        if unfinished:
            return f"it lacks the closing line `{title} complete`"
    return None


def _no_content(text: str, statements: Sequence[Statement]) -> str | None:
    if not text.strip():
        return "it is empty"
    if len(statements) < 2 and any(f"--\n{title}".startswith(text.strip()) for title in _TITLES):
        return "it ends within its title"
    return None


def _cut_without_title(
    text: str, statements: Sequence[Statement], comments: list[str]
) -> str | None:
    """Rails and dbmate remove the title, and Supabase removes every comment."""
    if not statements or f"{_TITLES[0]} complete" in comments:
        return None
    commands = [s.text.split()[0] for s in statements if s.is_psql_command]
    if commands.count("\\restrict") > commands.count("\\unrestrict"):
        return "it lacks the closing line `\\unrestrict`"
    opening = [s.text for s in statements[:_SETTINGS_WITHIN] if not s.is_psql_command]
    if opening[:1] != [_FIRST_SETTING] or len(list(filter(_SETTINGS.fullmatch, opening))) < 2:
        return None  # these are not pg_dump's settings, so it is written by hand
    last = statements[-1]
    if not _is_finished(text, last):
        return f"it ends within the statement at line {last.line}"
    if any(map(_OBJECT_TITLE.match, comments)) and not last.text.startswith(_RAILS_VERSIONS):
        return f"it lacks the closing line `{_TITLES[0]} complete`"
    return None


def _is_finished(text: str, statement: Statement) -> bool:
    ending = text[statement.start + len(statement.text) : statement.end].rstrip()
    if statement.copy_data is not None:
        return ending.endswith("\n\\.")
    return statement.is_psql_command or ending.endswith(";")
