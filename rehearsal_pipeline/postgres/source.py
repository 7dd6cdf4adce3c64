"""Read a live database, in read-only transactions with timeouts."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from psycopg import errors, sql
from psycopg.conninfo import make_conninfo

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.model.snapshot import Locale, ValueCounts
from rehearsal_pipeline.postgres.query_log import QueryLog, read_query_log
from rehearsal_pipeline.postgres.urls import is_dsn as is_dsn
from rehearsal_pipeline.postgres.urls import read_dsn
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.redaction.authors import MARK, marked
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.sql.script import TRANSACTION_CONTROL, split
from rehearsal_pipeline.sql.sqlstates import (
    CONNECTION_EXCEPTION_CLASS,
    CONNECTION_FAILURE,
    INSUFFICIENT_RESOURCES_CLASS,
    INTERNAL_ERROR_CLASS,
    LOCK_NOT_AVAILABLE,
    OPERATOR_INTERVENTION_CLASS,
    SYSTEM_ERROR_CLASS,
    TRANSACTION_ROLLBACK_CLASS,
)
from rehearsal_pipeline.sql.tokens import opening

CONNECT_SECONDS = 10
LOCK_SECONDS = 5
STATEMENT_SECONDS = 60
DUMP_SECONDS = 600

_ROLES = """
    SELECT rolname, rolsuper, rolbypassrls, rolinherit,
      ARRAY(SELECT DISTINCT pg_get_userbyid(roleid) FROM pg_auth_members
            WHERE member = r.oid ORDER BY 1)
    FROM pg_roles r WHERE rolname !~ '^pg_' ORDER BY 1"""
_UNREADABLE = """
    SELECT n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_|information_schema$)'
      AND NOT (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))
    ORDER BY 1, 2"""
_DEPENDENTS = f"""
    WITH named AS (
      SELECT c.oid, nspname || '.' || relname AS name
      FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid >= {FIRST_USER_OID}),
    owned (kind, object, holder) AS (
      SELECT 'pg_constraint'::regclass, oid, conrelid FROM pg_constraint
      UNION ALL SELECT 'pg_policy'::regclass, oid, polrelid FROM pg_policy
      UNION ALL SELECT 'pg_rewrite'::regclass, oid, ev_class FROM pg_rewrite),
    uses (holder, used, number) AS (
      SELECT holder, refobjid, refobjsubid FROM pg_depend
      JOIN owned ON (kind, object) = (classid, objid) WHERE refclassid = 'pg_class'::regclass
      UNION ALL SELECT inhrelid, inhparent, NULL FROM pg_inherits)
    SELECT DISTINCT h.name, u.name, attname::text
    FROM uses JOIN named h ON h.oid = holder JOIN named u ON u.oid = used
    JOIN pg_attribute ON attrelid = used AND attnum > 0 AND attnum = coalesce(number, attnum)
    WHERE holder <> used ORDER BY 1, 2, 3"""
_ROW_ESTIMATES = f"""
    SELECT n.nspname || '.' || c.relname,
      greatest(c.reltuples::int8, pg_stat_get_live_tuples(c.oid))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'm') AND c.oid >= {FIRST_USER_OID}
      AND (c.reltuples > 0 OR c.reltuples = 0
        AND current_setting('server_version_num')::int >= 140000)"""  # before, 0 was also unknown
_SUBSCRIBED = """
    SELECT DISTINCT n.nspname || '.' || c.relname FROM pg_subscription_rel
      JOIN pg_class c ON c.oid = srrelid JOIN pg_namespace n ON n.oid = c.relnamespace ORDER BY 1"""
_INVALID_INDEXES = """
    SELECT indrelid::regclass::text, indexrelid::regclass::text, pg_get_indexdef(indexrelid)
    FROM pg_index WHERE NOT (indisvalid AND indisready)"""
# Errors that say nothing about what is deployed: connections, resources, locks, timeouts, faults.
_UNDECIDED = (
    CONNECTION_EXCEPTION_CLASS,
    TRANSACTION_ROLLBACK_CLASS,
    INSUFFICIENT_RESOURCES_CLASS,
    LOCK_NOT_AVAILABLE,
    OPERATOR_INTERVENTION_CLASS,
    SYSTEM_ERROR_CLASS,
    INTERNAL_ERROR_CLASS,
)


@dataclass
class SourceFacts:
    """What a live database shows beyond its dump."""

    major: int
    database: str
    user: str
    locale: Locale
    roles: list[Role]
    unreadable: list[tuple[str, str]]  # the schema and name of each table that `user` may not read
    query_log: QueryLog | None
    row_estimates: dict[str, int]
    subscribed: list[str]  # the tables that logical replication fills
    # Each table whose keys, policies or rules use another's column, or that inherits it.
    dependents: list[tuple[str, str, str]]  # the table, and the other with its column


class Source:
    def __init__(self, dsn: str) -> None:
        connection = read_dsn(dsn)
        self._options, self._settings = connection.options, connection.settings
        self._options.setdefault("connect_timeout", str(CONNECT_SECONDS))
        self._options.setdefault("application_name", "rehearsal")

    @contextmanager
    def _reading(self) -> Iterator[psycopg.Connection[Any]]:
        try:
            conninfo = make_conninfo(**self._options | {"client_encoding": "UTF8"})
            with psycopg.connect(conninfo, prepare_threshold=None) as connection:
                connection.read_only = True
                connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
                connection.execute(f"SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s'")
                connection.execute(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
                for setting in self._settings.items():
                    connection.execute("SELECT pg_catalog.set_config(%s, %s, true)", setting)
                yield connection
                connection.rollback()
        except psycopg.Error as error:
            cause = str(error).strip().splitlines()[0].removeprefix("connection failed: ")
            raise EnvironmentFailure(f"Cannot read the source database: {cause}") from None

    def facts(self) -> SourceFacts:
        with self._reading() as connection:
            [(database, encoding, time_zone, search_path)] = connection.execute(
                """SELECT pg_catalog.to_jsonb(d), pg_catalog.pg_encoding_to_char(encoding),
                     pg_catalog.current_setting('TimeZone'),
                     pg_catalog.current_setting('search_path')
                   FROM pg_catalog.pg_database d WHERE datname = pg_catalog.current_database()"""
            )
            connection.execute("SET LOCAL search_path = pg_catalog")
            unreadable = connection.execute(_UNREADABLE).fetchall()
            icu = None
            if database.get("datlocprovider") == "i":
                icu = database.get("datlocale") or database["daticulocale"]  # renamed in 17
            return SourceFacts(
                major=connection.info.server_version // 10_000,
                database=database["datname"],
                user=connection.info.user,
                locale=Locale(
                    encoding=encoding,
                    collate=database["datcollate"],
                    ctype=database["datctype"],
                    icu=icu,
                    time_zone=time_zone,
                    search_path=search_path,
                ),
                roles=[
                    Role(name=name, superuser=top, bypass_rls=bypass, inherit=inherit, member_of=of)
                    for name, top, bypass, inherit, of in connection.execute(_ROLES)
                ],
                row_estimates=dict(connection.execute(_ROW_ESTIMATES).fetchall()),
                unreadable=unreadable,
                dependents=connection.execute(_DEPENDENTS).fetchall() if unreadable else [],
                query_log=read_query_log(connection),
                subscribed=[name for (name,) in connection.execute(_SUBSCRIBED)],
            )

    def dump_schema(self, pg_dump: Path, without: Sequence[tuple[str, str]]) -> str:
        """pg_dump reads in one read-only transaction of its own."""
        options = dict(self._options)
        environment = dict(os.environ)
        if password := options.pop("password", None):  # a command line is public
            environment["PGPASSWORD"] = password
        if options.pop("sslpassword", None):
            raise InvalidInput("Put sslpassword in a service file: pg_dump would expose it.")
        command = [str(pg_dump), "--schema-only", "--encoding=UTF8", "--no-password"]
        command += ["--no-subscriptions", "--no-tablespaces", "--no-security-labels"]
        command += [f"--lock-wait-timeout={LOCK_SECONDS}s", f"--dbname={make_conninfo(**options)}"]
        command += [f"--exclude-table={quote(*table)}" for table in without]
        try:
            done = subprocess.run(
                command,
                capture_output=True,
                encoding="utf-8",
                env=environment,
                timeout=DUMP_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise EnvironmentFailure(f"pg_dump took more than {DUMP_SECONDS} s.") from None
        if done.returncode:
            cause = done.stderr.strip().partition("\n")[0] or "pg_dump was killed."
            raise EnvironmentFailure(f"Cannot read the source database: {cause}")
        return done.stdout

    def count_values(self, script: str, seconds: float) -> ValueCounts | None:
        """Only three numbers leave the server. None if a grant or a policy hides any row."""
        with self._reading() as connection:
            connection.execute(f"SET LOCAL statement_timeout = {int(seconds * 1000)}")
            connection.execute("SET LOCAL row_security = off")
            connection.execute("SET LOCAL search_path = pg_catalog")
            try:
                with connection.transaction():
                    connection.execute(marked(script).encode())
            except errors.InsufficientPrivilege:
                return None
            [(counts,)] = connection.execute(ValueCounts.READ)
            return ValueCounts.of(counts)

    def has_rows(self, count: str, seconds: float) -> bool | None:
        """Whether a count finds any row. None if a grant or policy hides one, or it cannot run."""
        with self._reading() as connection:
            connection.execute(f"SET LOCAL statement_timeout = {max(int(seconds * 1000), 1)}")
            connection.execute("SET LOCAL row_security = off")
            try:
                with connection.transaction():
                    [(rows,)] = connection.execute(marked(count).encode(), prepare=False)
            except (errors.DataError, errors.IntegrityError):  # a value that a conversion refuses
                return True
            except errors.QueryCanceled:
                raise EnvironmentFailure(
                    f"A count ran for more than {seconds:g} s on the source. "
                    "If it needs longer, raise `statement_timeout`."
                ) from None
            except psycopg.Error as error:
                if (error.sqlstate or CONNECTION_FAILURE).startswith(_UNDECIDED):
                    raise
                return None  # its message may quote a value
            return bool(rows)

    def texts(self, query: str) -> list[str | None]:
        """The first column of a query on a migration tool's version table."""
        with self._reading() as connection:
            return [row[0] for row in connection.execute(marked(query).encode(), prepare=False)]

    def invalid_indexes(self) -> list[tuple[str, str, str]]:
        """The table, the name and the definition of each index that is not valid."""
        with self._reading() as connection:
            connection.execute("SET LOCAL search_path = pg_catalog")
            rows = connection.execute(_INVALID_INDEXES).fetchall()
        return [(table, name, without_secrets(text or "")) for table, name, text in rows]

    def validate(self, script: str, seconds: float) -> str | None:
        """What the script finds wrong. It runs in our transaction, and under our timeouts."""
        with self._reading() as connection:
            connection.execute(f"SET LOCAL statement_timeout = {max(int(seconds * 1000), 1)}")
            connection.execute("SELECT")  # after a query, no statement can make it writable
            try:
                with connection.transaction():
                    for statement in split(script):
                        if not _sets_transaction_or_timeout(statement.text):
                            connection.execute(marked(statement.text).encode())
            except errors.QueryCanceled:
                raise EnvironmentFailure(
                    f"validate.sql ran for more than {seconds:g} s on the source. "
                    "If it needs longer, raise `statement_timeout`."
                ) from None
            except errors.InsufficientPrivilege:
                raise EnvironmentFailure(
                    f"{connection.info.user} may not run validate.sql on the source. It needs "
                    "SELECT on what the script reads and, where that is every row of a table "
                    "with row-level security, BYPASSRLS."
                ) from None
            except psycopg.Error as error:
                state = error.sqlstate or CONNECTION_FAILURE
                message = error.diag.message_primary or ""
                if state.startswith(_UNDECIDED):
                    raise
                # Only the script's own RAISE text is shown. Any other message may quote a row.
                return message if literal(message) in script else f"SQLSTATE {state}"
        return None

    @contextmanager
    def sampler(self) -> Iterator["Sampler"]:
        with self._reading() as connection:
            connection.execute("SET LOCAL DateStyle = ISO")
            yield Sampler(connection)


def _sets_transaction_or_timeout(statement: str) -> bool:
    keys = opening(statement)
    is_timeout = keys[0] == "set" and any(key.endswith("_timeout") for key in keys)
    return is_timeout or keys[0] in TRANSACTION_CONTROL


class Sampler:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    def rows(
        self,
        table: tuple[str, str],
        columns: Sequence[str],
        limit: int,
        matching: tuple[Sequence[str], Sequence[Sequence[str | None]]] | None = None,
    ) -> list[tuple[str | None, ...]]:
        """`matching` is some columns, and the values to look for in them."""
        query = sql.SQL(f"SELECT {MARK} {{}} FROM ONLY {{}}").format(
            sql.SQL(", ").join(sql.SQL("{}::text").format(sql.Identifier(c)) for c in columns),
            sql.Identifier(*table),
        )
        if matching:
            keys, wanted = matching
            names = sql.SQL(", ").join(map(sql.Identifier, keys))
            rows = (sql.SQL("({})").format(sql.SQL(", ").join(map(sql.Literal, r))) for r in wanted)
            query += sql.SQL(" WHERE ({}) IN ({})").format(names, sql.SQL(", ").join(rows))
        try:
            with self._connection.transaction():
                return self._connection.execute(
                    query + sql.SQL(" LIMIT {}").format(limit)
                ).fetchall()
        except errors.InsufficientPrivilege:
            return []
