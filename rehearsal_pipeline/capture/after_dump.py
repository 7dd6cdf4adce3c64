"""`after.sql`: the database as the command left it, with what `pg_dump` alone would lose."""

import re
from collections.abc import Iterator

from rehearsal_pipeline.model.snapshot import Locale
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import OPERATOR
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.names import comment, literal, quote

# What is left without an owner belongs to whoever loads the dump. The key is new in every dump.
_OF_THIS_SANDBOX = re.compile(rf"(?s)ALTER .* OWNER TO {OPERATOR}|\\(un)?restrict \w+")
_OWNER_IN_TITLE = re.compile(rf"(?m)^(-- (?:Data for )?Name: .*; Owner: ){OPERATOR}$")
_ENDING = "--\n-- PostgreSQL database dump complete"


def dump_with_rows(sandbox: Sandbox, database: str) -> str:
    dump = _OWNER_IN_TITLE.sub(r"\1-", sandbox.server.dump(database))
    statements = list(script.split(dump))
    edits = [Edit(s.start, s.end, "") for s in statements if _OF_THIS_SANDBOX.fullmatch(s.text)]
    first = next(s.start for s in statements if not s.is_psql_command)
    last = dump.rindex(_ENDING)
    start = "".join(f"{sql};\n" for sql in (*_roles(sandbox), *_settings(sandbox, database)))
    edits += [Edit(first, first, start), Edit(last, last, "".join(_not_loaded(sandbox)))]
    return apply_edits(dump, edits)


def _roles(sandbox: Sandbox) -> Iterator[str]:
    """Only those that are more than a name. Loading makes the others as it meets them."""
    for role in sandbox.roles.values():
        flags = [
            *["SUPERUSER"] * (role.superuser and role.name != "postgres"),
            *["BYPASSRLS"] * (role.bypass_rls and role.name != "postgres"),
            *["NOINHERIT"] * (not role.inherit),
        ]
        if flags:
            yield f"CREATE ROLE {quote(role.name)} {' '.join(flags)}"
        yield from (f"GRANT {quote(group)} TO {quote(role.name)}" for group in role.member_of)


def _settings(sandbox: Sandbox, database: str) -> Iterator[str]:
    locale, usual = sandbox.snapshot.locale, Locale()
    creation = ("encoding", "collate", "ctype", "icu")
    if any(getattr(locale, name) != getattr(usual, name) for name in creation):
        libc = f"LC_COLLATE {literal(locale.collate)} LC_CTYPE {literal(locale.ctype)}"
        icu = f" LOCALE_PROVIDER icu ICU_LOCALE {literal(locale.icu)}" if locale.icu else ""
        encoding = f"ENCODING {literal(locale.encoding)}"
        yield f"CREATE DATABASE {database} TEMPLATE template0 {encoding} {libc}{icu}"
    if locale.time_zone != usual.time_zone:
        yield f"ALTER DATABASE {database} SET timezone = {literal(locale.time_zone)}"
    if locale.search_path != usual.search_path:
        yield f"ALTER DATABASE {database} SET search_path = {locale.search_path}"


def _not_loaded(sandbox: Sandbox) -> Iterator[str]:
    """They fail again for whoever loads this, and so stay missing evidence."""
    for omission in (o for o in sandbox.omissions if o.kind != "rows"):
        yield comment(f"From {omission.where}, which the sandbox could not load as written:") + "\n"
        yield "\\include source\n\n" if omission.kind == "include" else f"{omission.sql};\n\n"
