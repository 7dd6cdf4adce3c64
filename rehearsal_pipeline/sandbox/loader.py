"""Load a snapshot into the sandbox, going on past whatever this server cannot match."""

import re
from contextlib import ExitStack
from itertools import groupby, islice

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.model.snapshot import Extension, Locale, Omission, Step
from rehearsal_pipeline.sandbox import schema_cache
from rehearsal_pipeline.sandbox.app_settings import allow_setting, supply_settings
from rehearsal_pipeline.sandbox.load_plan import File, Loaded, LoadPlan
from rehearsal_pipeline.sandbox.roles import Roles
from rehearsal_pipeline.sandbox.server import ORIGINAL, Server
from rehearsal_pipeline.sandbox.session import OPERATOR, Failure, Session
from rehearsal_pipeline.sandbox.stand_ins.scripts import STOOD_IN
from rehearsal_pipeline.sql.files.repairs import unfiltered_publication, without_element
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.sqlstates import (
    DUPLICATE_SCHEMA,
    INSUFFICIENT_PRIVILEGE,
    INVALID_SCHEMA_NAME,
    INVALID_TRANSACTION_TERMINATION,
    UNDEFINED_FUNCTION,
    UNDEFINED_OBJECT,
    UNDEFINED_TABLE,
)
from rehearsal_pipeline.sql.tokens import opening

# Extensions that reach no file, program or other server.
_CONFINED = frozenset(
    """autoinc bloom btree_gin btree_gist citext cube dict_int dict_xsyn earthdistance
    fuzzystrmatch hstore insert_username intagg intarray isn lo ltree moddatetime
    pg_stat_statements pg_trgm pgcrypto plpgsql postgis postgis_topology refint seg tablefunc tcn
    tsm_system_rows tsm_system_time unaccent uuid-ossp vector""".split()  # noqa: SIM905
)
EXTENSIONS = _CONFINED | STOOD_IN.keys()  # what a migration may create
# Loading rows as they were dumped means not firing triggers, which only a superuser may arrange.
SKIP_TRIGGERS = "SELECT pg_catalog.rehearsal_skip_triggers({})"
_SKIP_TRIGGERS_FUNCTION = """
    CREATE FUNCTION pg_catalog.rehearsal_skip_triggers(boolean) RETURNS text
    LANGUAGE sql SECURITY DEFINER AS $$
      SELECT pg_catalog.set_config('session_replication_role',
                                   CASE WHEN $1 THEN 'replica' ELSE 'origin' END, true) $$"""
MISSING_ROLE = re.compile(r'role "(.*)" does not exist', re.DOTALL)
_MISSING_COLLATION = re.compile(r'collation "(?:pg_catalog\.)?(.*)" for encoding .* does not exist')
_CLOSED_SCHEMA = re.compile(r"permission denied for schema (.*)", re.DOTALL)
_UNDEFINED = (UNDEFINED_OBJECT, UNDEFINED_FUNCTION, INVALID_SCHEMA_NAME)
_MAX_REPAIRS = 200
# Most of a dump. These do the same in one transaction as one by one, or else fail there.
_BATCHABLE = re.compile(
    r"(CREATE (TABLE|INDEX|UNIQUE INDEX|SEQUENCE|VIEW)|ALTER (TABLE|SEQUENCE)|COMMENT|GRANT)\s",
    re.IGNORECASE,
)
_BATCH = 50


class Loader:
    """Goes on from what the server has loaded, if it has."""

    def __init__(self, server: Server, plan: LoadPlan) -> None:
        self._server, self._plan = server, plan
        self._done = plan.done_in(server.loaded)
        start = server.loaded or Loaded(digest="")
        self.omissions, self.remarks = list(start.omissions), list(start.remarks)
        self._roles = Roles(server.admin(), start.roles)

    @property
    def roles(self) -> dict[str, Role]:
        return self._roles.known

    def load(self) -> None:
        server, plan = self._server, self._plan
        if self._done == len(plan.files):
            return
        if not self._done:
            self._prepare_server(server.admin())
        to_cache = schema_cache.files_worth_keeping(server, plan, self._done)
        with server.connect(ORIGINAL, admin=True) as self._admin, ExitStack() as connected:
            if not self._done:
                self._prepare_database()
            for place in range(self._done, len(plan.files)):
                file, last = plan.files[place], plan.files[place - 1] if place else None
                # Connecting is slow. Only code can leave what DISCARD misses, as a role's setting.
                if place == self._done or (last and not last.only_defines):
                    connected.close()
                    self._session: Session = connected.enter_context(server.connect(ORIGINAL))
                self._apply(file.steps, after_rows=bool(last and last.has_rows))
                self._session.execute("DISCARD ALL")  # now, and not some time after it is closed
                if place + 1 == to_cache:
                    schema_cache.keep(server, plan, self._so_far(file), self._admin)
        server.loaded = self._so_far(plan.files[-1])

    def _so_far(self, file: File) -> Loaded:
        return Loaded(
            digest=file.digest,
            omissions=tuple(self.omissions),
            remarks=tuple(self.remarks),
            roles=tuple(self.roles.values()),
        )

    def _prepare_server(self, admin: Session) -> None:
        snapshot = self._plan.snapshot
        admin.execute(f"CREATE ROLE {OPERATOR} LOGIN BYPASSRLS")
        self._roles.create(snapshot.roles)
        self._create_database(admin, snapshot.locale)
        self._adopt_settings(admin, snapshot.locale)
        supply_settings(admin, self._plan.settings)

    def _prepare_database(self) -> None:
        self._admin.execute(_SKIP_TRIGGERS_FUNCTION)
        # Grants on the database itself are not replayed, and SET ROLE may rely on them.
        self._admin.execute(f"GRANT CREATE ON DATABASE {ORIGINAL} TO PUBLIC")
        if self._server.installation.major < 15:
            self._admin.execute(f"ALTER SCHEMA public OWNER TO {OPERATOR}")
        # Before any of the source's code exists, so that an install script meets none.
        for extension in self._plan.extensions:
            self._create_extension(extension)

    def _create_database(self, admin: Session, locale: Locale) -> None:
        create = f"CREATE DATABASE {ORIGINAL} OWNER {OPERATOR} TEMPLATE template0"
        create += " STRATEGY file_copy" if self._server.installation.major >= 15 else ""
        encoding = f"ENCODING {literal(locale.encoding)}"
        libc = f"LC_COLLATE {literal(locale.collate)} LC_CTYPE {literal(locale.ctype)}"
        icu = f"LOCALE_PROVIDER icu ICU_LOCALE {literal(locale.icu)}"
        choices = []  # the most faithful first
        if locale.icu:
            choices += [f"{encoding} {libc} {icu}", f"{encoding} {icu}"]
        choices += [f"{encoding} {libc}", f"{encoding} LC_CTYPE 'C.UTF-8'", encoding, ""]
        used = next(choice for choice in choices if not admin.run(f"{create} {choice}").failure)
        collation = icu if locale.icu else libc
        if collation not in used or encoding not in used:
            self.remarks.append(
                f"The source's locale ({locale.icu or locale.collate}, {locale.encoding}) is not "
                "available here, so text may sort differently in the sandbox."
            )

    def _adopt_settings(self, admin: Session, locale: Locale) -> None:
        for name, value in (("TimeZone", locale.time_zone), ("search_path", locale.search_path)):
            admin.begin()
            if admin.run("SELECT set_config($1, $2, true)", [name, value]).failure:
                self.remarks.append(f"The source's {name} ({value}) is not available here.")
            else:  # on the role, since a copy of a database does not take its settings along
                admin.execute(f"ALTER ROLE {OPERATOR} SET {name} FROM CURRENT")
            admin.commit()

    def _create_extension(self, extension: Extension) -> None:
        schema = quote(extension.schema_name or "public")
        sql = f"CREATE EXTENSION IF NOT EXISTS {quote(extension.name)}"
        reason = message("omitted_extension_not_allowed")
        if extension.name in _CONFINED:
            self._admin.run(f"CREATE SCHEMA IF NOT EXISTS {schema} AUTHORIZATION {OPERATOR}")
            if not self._admin.run(f"{sql} SCHEMA {schema} CASCADE").failure:
                return
            reason = message("omitted_extension_missing")
        self.omissions.append(Omission(where="extension", sql=sql, reason=reason))

    def _apply(self, steps: list[Step], *, after_rows: bool) -> None:
        for is_data, run in groupby(steps, key=lambda step: step.position in self._plan.of_rows):
            if is_data:
                self._load_rows(list(run))
                after_rows = True
                continue
            # A batch has the time limit of one statement, and indexing many rows may take all that.
            size = 1 if after_rows and not self._plan.has_few_rows else _BATCH
            for is_batchable, alike in groupby(
                run, key=lambda step: bool(_BATCHABLE.match(step.sql))
            ):
                while batch := list(islice(alike, size)):
                    if not (is_batchable and self._session.run_together([s.sql for s in batch])):
                        for step in batch:
                            self._load_definition(step)

    def _load_rows(self, steps: list[Step]) -> None:
        """In one transaction, so that deferred keys may point forwards."""
        self._session.begin()
        for step in steps:
            copying = step.copy_data is not None
            if copying:
                self._session.execute(SKIP_TRIGGERS.format("true"))
            failure = self._session.attempt(step.sql, copy_data=step.copy_data).failure
            while failure and self._create_missing_role(failure):
                failure = self._session.attempt(step.sql).failure
            if copying:
                self._session.execute(SKIP_TRIGGERS.format("false"))
            if failure and failure.sqlstate == INVALID_TRANSACTION_TERMINATION:
                self._commit_rows(steps)  # it commits by itself, as a backfill in batches does
                failure = self._session.run(step.sql).failure
                self._session.begin()
            if failure:
                self._omit_rows(step, failure)
        self._commit_rows(steps)

    def _commit_rows(self, steps: list[Step]) -> None:
        if failure := self._session.commit():
            for step in steps:
                self._omit_rows(step, failure)

    def _omit_rows(self, step: Step, failure: Failure) -> None:
        keys = opening(step.sql)
        may_define = keys[0] in ("do", "create", "select", "call") and "setval" not in keys
        self.omissions.append(
            Omission(
                where=step.where,
                sql=step.sql,
                reason=message("omitted_failed", condition=failure.condition),
                kind="skipped" if may_define else "rows",
            )
        )

    def _load_definition(self, step: Step) -> None:
        sql = step.sql
        for _ in range(_MAX_REPAIRS):
            failure = self._session.run(sql).failure
            if failure is None or self._is_harmless_or_solved(sql, failure):
                return
            if self._create_missing_role(failure) or allow_setting(self._admin, failure):
                continue
            if self._stand_in_collation(step, failure):
                continue
            if failure.sqlstate not in _UNDEFINED:
                break
            weaker = without_element(sql, failure.position)
            if not weaker:
                break
            self._omit(step, message("omitted_part", error=failure.message), stand_in=True)
            sql = weaker
        assert failure
        if opening(sql)[:2] == ["create", "collation"]:
            name = sql[: sql.index("(")] if "(" in sql else sql
            self._session.run(f'{name} FROM "C"')
        self._omit(step, message("omitted_failed", condition=failure.condition))

    def _omit(self, step: Step, reason: Message, *, stand_in: bool = False) -> None:
        self.omissions.append(
            Omission(
                where=step.where,
                sql=step.sql,
                reason=reason,
                kind="stand_in" if stand_in else "skipped",
            )
        )

    def _is_harmless_or_solved(self, sql: str, failure: Failure) -> bool:
        """Whether a failure is of no account, or could be worked around exactly."""
        keys = opening(sql, 12)
        if keys[0] == "set" and keys[1] != "role":
            return True
        if keys[0] == "drop":
            return failure.sqlstate in (UNDEFINED_TABLE, *_UNDEFINED)
        if failure.sqlstate == DUPLICATE_SCHEMA:  # the schema was made for an extension
            return True
        if failure.sqlstate != INSUFFICIENT_PRIVILEGE:
            return False
        if "trigger" in keys and keys[-1] == "" and "all" in keys:  # pg_dump --disable-triggers
            return True
        if keys[1] == "publication":
            publication = unfiltered_publication(sql)
            return publication is None or self._as_admin(publication)
        closed = _CLOSED_SCHEMA.fullmatch(failure.message)
        if closed and keys[0] == "alter":
            return self._give_away(sql, closed[1])
        return False

    def _as_admin(self, sql: str) -> bool:
        path = self._session.value("SHOW search_path")
        self._admin.execute("SELECT pg_catalog.set_config('search_path', $1, false)", [path])
        failure = self._admin.run(sql).failure
        self._admin.execute("RESET search_path")
        return failure is None

    def _give_away(self, sql: str, schema: str) -> bool:
        """Only a superuser may hand an object to a role that could not create it. Lend it that."""
        *_, owner = filter(None, opening(sql, len(sql)))
        lend = f"CREATE ON SCHEMA {quote(schema)}"
        if self._session.run(f"GRANT {lend} TO {owner}").failure:
            return False
        failure = self._session.run(sql).failure
        self._session.run(f"REVOKE {lend} FROM {owner}")
        return failure is None

    def _create_missing_role(self, failure: Failure) -> bool:
        missing = MISSING_ROLE.fullmatch(failure.message)
        if not missing:
            return False
        return self._roles.create([Role(name=missing[1], superuser=missing[1] == "postgres")])

    def _stand_in_collation(self, step: Step, failure: Failure) -> bool:
        missing = _MISSING_COLLATION.fullmatch(failure.message)
        if not missing:
            return False
        if self._admin.run(f'CREATE COLLATION pg_catalog.{quote(missing[1])} FROM "C"').failure:
            return False
        self.omissions.append(
            Omission(
                where=step.where,
                sql=f"CREATE COLLATION {quote(missing[1])}",
                reason=message("omitted_collation"),
                kind="stand_in",
            )
        )
        return True
