"""The statements of a PL/pgSQL block that run, or repeat, by what the sandbox cannot know."""

import re
from collections.abc import Set
from dataclasses import replace

from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.files.migration_file import Part, fragments_of, read_migration
from rehearsal_pipeline.sql.names import dollar_quote
from rehearsal_pipeline.sql.tokens import (
    body_of,
    identifiers,
    line_at,
    literals,
    opening,
    tokenize,
    words,
)

REACHED = "rehearsal: reached "
_ALTERING = frozenset("alter create drop revoke reindex cluster refresh lock".split())  # noqa: SIM905
_HARMLESS = frozenset("grant comment analyze select set insert".split())  # noqa: SIM905
_BY_VALUE = re.compile(r"(?is)\bwhere\b.*(=|\bin\s*\()\s*['\d]")
_SETS_A_TIMEOUT = re.compile(r"(?i)(\w+\s+)?set_config\(\s*'\w+_timeout'")  # which decides nothing
_BEFORE_A_STATEMENT = (";", "begin", "then", "else", "loop")
# Their answers in the sandbox say nothing of production's.
_OF_THE_SERVER = frozenset(
    """current_database current_catalog current_user session_user current_role current_setting
    pg_roles pg_user pg_authid pg_auth_members pg_has_role to_regrole pg_database pg_settings
    inet_server_addr inet_server_port pg_is_in_recovery pg_available_extensions reltuples relpages
    pg_relation_size pg_total_relation_size pg_table_size pg_stat_user_tables pg_stat_all_tables
    pg_stats pg_sequences pg_replication_slots pg_subscription random""".split()  # noqa: SIM905
)


def unfolded(part: Part) -> list[Part]:
    """The statements of a DO block, each on its own line, and without the block's conditions.

    The block itself comes last if it builds SQL, since any word of it may then be a name.
    """
    body = body_of(part.sql) if opening(part.sql)[0] == "do" else None
    fragments = fragments_of(part.sql) if body else []
    if not (body and fragments):
        return [part]
    first, parts, builds_sql = part.line + line_at(part.sql, body.start) - 2, [], False
    for fragment in fragments:
        sql, tokens = fragment.text, tokenize(fragment.text)
        if fragment.kind == "dynamic" and [token.kind for token in tokens] == ["string"]:
            sql = tokens[0].value
        elif fragment.kind == "expression" and (fragment.discarded or fragment.assigns):
            sql = f"SELECT {sql}"
        elif fragment.kind != "statement":
            builds_sql |= fragment.kind == "dynamic"
            continue
        start = first + line_at(body.value, fragment.start) - 1
        for inner in read_migration(sql):
            parts += unfolded(replace(inner, line=start + inner.line))
    return [*parts, part] if builds_sql else parts


def loops_commit(sql: str, tables: Set[str]) -> bool:
    """Whether no loop of a DO block comes to a table twice in one transaction."""
    body = body_of(sql)
    tokens = tokenize(body.value) if body else []
    open_loops, committing = list[int](), set()
    for index, token in enumerate(tokens):
        if token.key == "loop" and tokens[index - 1].key == "end":
            open_loops = open_loops[:-1]
        elif token.key == "loop":
            open_loops.append(index + 1)
        elif token.key == "commit":
            committing.update(open_loops[-1:])
    reading = (
        fragment
        for fragment in fragments_of(sql)
        if identifiers(fragment.text) & tables and verb_of(fragment) not in _ALTERING
    )
    return all(fragment.loops[0] in committing for fragment in reading if fragment.loops)


def with_marks(sql: str) -> str:
    """A DO block that reports each conditional statement when it gets there."""
    body = body_of(sql) if opening(sql)[0] == "do" else None
    if body is None:
        return sql
    before = dict(_starts(body.value))
    edits = [
        Edit(place, place, f"RAISE INFO '{REACHED}{fragment.start}'; ")
        for fragment in fragments_of(sql)
        if _acts(fragment) and (place := before.get(fragment.start))
    ]
    if not edits:
        return sql
    marked = dollar_quote(apply_edits(body.value, edits))
    return apply_edits(sql, [Edit(body.start, body.end, marked)])


def _starts(code: str) -> list[tuple[int, int]]:
    """Where a fragment may start, and where its statement then does. EXECUTE is no part of one."""
    tokens, found = tokenize(code), []
    for earlier, token, following in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if earlier.key in _BEFORE_A_STATEMENT:
            found.append((following.start if token.key == "execute" else token.start, token.start))
    return found


def verb_of(fragment: Fragment) -> str:
    """Of dynamic SQL, as far as its first string shows."""
    text = (
        fragment.text if fragment.kind == "statement" else next(iter(literals(fragment.text)), "")
    )
    return opening(text)[0]


def _acts(fragment: Fragment) -> bool:
    """Whether it is conditional, and may do harm that its text is not judged for."""
    if not (fragment.guards or fragment.loops):
        return False
    if fragment.kind == "dynamic":
        return verb_of(fragment) not in _HARMLESS
    makes_a_role = opening(fragment.text)[1] in ("role", "user", "extension")
    return fragment.kind == "statement" and verb_of(fragment) in _ALTERING and not makes_a_role


def undecided(sql: str, tables: Set[str]) -> list[Fragment]:
    """Those that act if production's rows or its server say so. The schema alone we do know."""
    fragments, body = fragments_of(sql), body_of(sql)
    is_statement = dict(_starts(body.value)) if body else {}
    unknown: list[Fragment] = []
    variables: set[str] = set()

    def is_unknown(text: str) -> bool:
        named = identifiers(text)
        return bool(
            named & variables or named & _OF_THE_SERVER or ("from" in named and named & tables)
        )

    found = []
    for fragment in (each for each in fragments if not _SETS_A_TIMEOUT.match(each.text)):
        is_led = any(is_unknown(g.condition) if g.condition else unknown for g in fragment.guards)
        is_led |= bool(fragment.loops and unknown)
        if is_led and _acts(fragment) and fragment.start in is_statement:
            found.append(fragment)
        reads_rows = (
            fragment.kind == "dynamic" and fragment.assigns and "from" in words(fragment.text)
        )
        if is_unknown(fragment.text) or reads_rows or verb_of(fragment) in ("update", "delete"):
            unknown.append(fragment)
            variables |= {"found", *(name.partition(".")[0] for name in fragment.assigns)}
        elif is_led:
            variables |= {name.partition(".")[0] for name in fragment.assigns}
    return found


def repeated_writes(sql: str, tables: Set[str]) -> set[str]:
    """The tables that a DO block updates or deletes from, in a loop that goes by the rows."""
    fragments = fragments_of(sql) if opening(sql)[0] == "do" else []
    writes = [f for f in fragments if f.loops and verb_of(f) in ("update", "delete", "with")]
    # What picks rows by a value, as a list of names does, goes through only those.
    others = (
        identifiers(f.text) for f in fragments if f not in writes and not _BY_VALUE.search(f.text)
    )
    goes_by_rows = any(named & tables for named in others) or words(sql) & {"found", "row_count"}
    return {name for write in writes for name in words(write.text) & tables if goes_by_rows}
