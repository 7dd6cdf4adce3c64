"""Read `pg_stat_statements`, and whatever tells that it lacks statements."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg import errors, sql

from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

Connection = psycopg.Connection[Any]

# Each setting that stops the logging of some statements: its default, and the values that do so.
_OFF = ("off", "of", "false", "f", "no", "n", "0")
SWITCHES = {
    "pg_stat_statements.track": ("top", ("none",)),
    "pg_stat_statements.track_utility": ("on", _OFF),
    "compute_query_id": ("auto", _OFF),
}
_HIDDEN_TEXT = "<insufficient privilege>"
_FREED_SHARE = 0.05  # of the entries, when the log is full

_THIS_DATABASE = "(SELECT oid FROM pg_database WHERE datname = current_database())"
_HOME = """
    SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
    WHERE extname = 'pg_stat_statements'"""
_STATEMENTS = f"""
    SELECT query, sum(calls)::bigint,
      sum(round(coalesce(j ->> 'total_exec_time', j ->> 'total_time')::numeric * 1e6))
    FROM {{}} s, to_jsonb(s) j
    WHERE dbid = {_THIS_DATABASE} AND coalesce(j ->> 'toplevel', 'true') = 'true'
    GROUP BY 1"""
# Views of extensions, such as the log's own, are a part of the server.
_OWN_NAMES = f"""
    SELECT relname, 'relation' FROM pg_class c WHERE oid >= {FIRST_USER_OID} AND NOT (
      relname ~ '^pg_' AND EXISTS (SELECT FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'))
    UNION SELECT proname,
        CASE WHEN min(oid::int8) < {FIRST_USER_OID} THEN 'overload' ELSE 'code' END
      FROM pg_proc WHERE proname !~ '^pg_stat_statements'
      GROUP BY 1 HAVING max(oid::int8) >= {FIRST_USER_OID}
    UNION SELECT oprname,
        CASE WHEN min(oid::int8) < {FIRST_USER_OID} THEN 'overload' ELSE 'code' END
      FROM pg_operator GROUP BY 1 HAVING max(oid::int8) >= {FIRST_USER_OID}
    UNION SELECT typname, 'code' FROM pg_type
      WHERE typname !~ '^_?pg_stat_statements'
      GROUP BY 1 HAVING min(oid::int8) >= {FIRST_USER_OID}"""
# The COPY statements of pg_dump. It reads the names afresh each time, so no change breaks them.
_BACKUPS = """
    SELECT text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
      format('COPY %%I.%%I %%s TO stdout', nspname, relname, (
        SELECT '(' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
        FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '')) text
    WHERE relkind = 'r' AND text = ANY (%s)"""
_SESSION_SETTINGS = """
    SELECT name, setting, source IN ('user', 'database user', 'client', 'session')
    FROM pg_settings WHERE name = ANY (%s)"""
_FILE_SETTINGS = "SELECT lower(name), setting FROM pg_file_settings WHERE applied ORDER BY seqno"
# From the weakest to the strongest. No role stands for every role.
_OVERRIDES = f"""
    SELECT rolname, lower(split_part(item, '=', 1)), split_part(item, '=', 2)
    FROM pg_db_role_setting LEFT JOIN pg_roles r ON r.oid = setrole, unnest(setconfig) item
    WHERE setdatabase IN (0, {_THIS_DATABASE}) AND lower(split_part(item, '=', 1)) = ANY (%s)
    ORDER BY setrole <> 0, setdatabase <> 0"""
_LOGINS = """
    SELECT rolname FROM pg_roles
    WHERE rolcanlogin AND has_database_privilege(oid, current_database(), 'CONNECT') ORDER BY 1"""
# What a role, or a role that it may become, can use. The flag says that it can write there.
_USABLE = f"""
    WITH holder AS (SELECT oid FROM pg_roles WHERE pg_has_role(%s, oid, 'MEMBER'))
    SELECT relname, bool_or(has_any_column_privilege(h.oid, c.oid, 'INSERT, UPDATE')
                            OR has_table_privilege(h.oid, c.oid, 'DELETE'))
    FROM pg_class c, holder h
    WHERE c.oid >= {FIRST_USER_OID} AND relkind IN ('r', 'p', 'v', 'm', 'f')
      AND (has_any_column_privilege(h.oid, c.oid, 'SELECT, INSERT, UPDATE')
           OR has_table_privilege(h.oid, c.oid, 'DELETE'))
    GROUP BY 1
    UNION SELECT proname, false FROM pg_proc p, holder h
    WHERE p.oid >= {FIRST_USER_OID} AND prosecdef
      AND has_function_privilege(h.oid, p.oid, 'EXECUTE')"""


@dataclass(frozen=True)
class LoggingSwitch:
    """A setting that keeps statements out of the log."""

    setting: str
    role: str | None = None  # None is every role that has no value of its own
    may_use: tuple[str, ...] = ()  # the role's relations, and functions that run as their owner


@dataclass
class OwnNames:
    """The names of the database's objects that do not come with PostgreSQL."""

    relations: frozenset[str] = frozenset()
    code: frozenset[str] = frozenset()  # functions, operators and types
    overloads: frozenset[str] = frozenset()  # those whose name PostgreSQL has too


@dataclass(frozen=True, eq=False)  # hashed by identity, so that what is parsed from it is cached
class QueryLog:
    calls: dict[str, int] = field(default_factory=dict)
    nanoseconds: dict[str, int] = field(default_factory=dict)  # that those calls took in all
    read_at: int = 0  # by the server's clock, in seconds since 1970
    names: OwnNames = field(default_factory=OwnNames)
    lacks_grant: str | None = None  # the GRANT that would show other roles' statements
    reset_hours_ago: float | None = None
    evicted: bool = False  # the log has been full, and has dropped statements
    lost_texts: bool = False
    untracked: tuple[LoggingSwitch, ...] = ()
    is_standby: bool = False
    has_standbys: bool = False


def read_query_log(connection: Connection) -> QueryLog | None:
    """None if this database has none to read. The search path has to be pg_catalog."""
    # Only a module that was loaded at the server's start has this setting.
    capacity = connection.execute(
        "SELECT setting::int FROM pg_settings WHERE name = 'pg_stat_statements.max'"
    ).fetchone()
    if capacity is None:
        return None
    home = connection.execute(_HOME).fetchone()
    if home is None:  # hosted servers load the module whether or not anyone uses it
        return None
    role = quote(connection.info.user)
    view = sql.Identifier(home[0], "pg_stat_statements")
    try:
        with connection.transaction():
            rows = connection.execute(sql.SQL(_STATEMENTS).format(view)).fetchall()
    except errors.InsufficientPrivilege:
        return QueryLog(lacks_grant=f"GRANT SELECT ON {view.as_string()} TO {role}")
    calls = {text: number for text, number, _ in rows}
    [(sees_all, is_standby, has_standbys, now)] = connection.execute(
        """SELECT pg_has_role('pg_read_all_stats', 'USAGE'), pg_is_in_recovery(),
             EXISTS (SELECT FROM pg_stat_replication), extract(epoch FROM now())::bigint"""
    )
    copies = [text for text in calls if text and text.startswith("COPY ")]
    backups = {text for (text,) in connection.execute(_BACKUPS, [copies])} if copies else set()
    left_out = {None, _HIDDEN_TEXT, *backups}
    hours, evicted = _age_and_overflow(connection, home[0], capacity[0])
    return QueryLog(
        calls={text: number for text, number in calls.items() if text not in left_out},
        nanoseconds={text: int(spent) for text, _, spent in rows if text not in left_out},
        read_at=now,
        names=_own_names(connection),
        lacks_grant=None if sees_all else f"GRANT pg_read_all_stats TO {role}",
        reset_hours_ago=hours,
        evicted=evicted,
        lost_texts=None in calls,
        untracked=tuple(_untracked(connection)),
        is_standby=is_standby,
        has_standbys=has_standbys,
    )


def _own_names(connection: Connection) -> OwnNames:
    rows = connection.execute(_OWN_NAMES).fetchall()

    def names_of(wanted: str) -> frozenset[str]:
        return frozenset(name for name, kind in rows if kind == wanted)

    return OwnNames(names_of("relation"), names_of("code"), names_of("overload"))


def _age_and_overflow(
    connection: Connection, home: str, capacity: int
) -> tuple[float | None, bool]:
    """The hours since the log was reset, and whether it has dropped statements since."""
    info = sql.SQL(
        "SELECT extract(epoch FROM now() - stats_reset)::float8 / 3600, dealloc > 0 FROM {}"
    ).format(sql.Identifier(home, "pg_stat_statements_info"))
    with suppress(errors.UndefinedTable, errors.InsufficientPrivilege), connection.transaction():
        [(hours, evicted)] = connection.execute(info)
        return hours, evicted
    # Before version 1.9 nothing counts evictions, but a log that has had one stays nearly full.
    view = sql.Identifier(home, "pg_stat_statements")
    [(entries,)] = connection.execute(sql.SQL("SELECT count(*) FROM {}").format(view))
    return None, entries >= capacity - max(10, capacity * _FREED_SHARE)


def _untracked(connection: Connection) -> Iterator[LoggingSwitch]:
    shared = _server_settings(connection)
    own: dict[str, dict[str, str]] = {}
    for role, name, value in connection.execute(_OVERRIDES, [list(SWITCHES)]).fetchall():
        if role:
            own.setdefault(role, {})[name] = value
        else:
            shared[name] = value
    logins = [name for (name,) in connection.execute(_LOGINS)]
    for name, value in shared.items():  # a server lacks the settings of later versions
        stopping = SWITCHES[name][1]
        if value.lower() in stopping and any(name not in own.get(role, {}) for role in logins):
            yield LoggingSwitch(name)
        for role in logins:
            if own.get(role, {}).get(name, "").lower() in stopping:
                usable = connection.execute(_USABLE, [role]).fetchall()
                # A role that is there for Rehearsal is no application.
                if role != connection.info.user or any(writes for _, writes in usable):
                    yield LoggingSwitch(name, role, tuple(sorted({used for used, _ in usable})))


def _server_settings(connection: Connection) -> dict[str, str]:
    """The server-wide values. Where our session overrides one, the server's files show it."""
    rows = connection.execute(_SESSION_SETTINGS, [list(SWITCHES)]).fetchall()
    filed: dict[str, str] = {}
    if any(is_ours for _, _, is_ours in rows):
        with suppress(errors.InsufficientPrivilege), connection.transaction():
            filed = dict(connection.execute(_FILE_SETTINGS).fetchall())
    return {
        name: filed.get(name, SWITCHES[name][0]) if is_ours else value
        for name, value, is_ours in sorted(rows)
    }
