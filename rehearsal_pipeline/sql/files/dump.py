"""Sort the statements of a dump into schema, rows, roles and what must not be kept or run."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.model.snapshot import Extension, Locale, Omission, Step
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.files.dump_ending import require_whole
from rehearsal_pipeline.sql.names import dollar_quote, spell
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.sql.syntax import deparse, find, try_parse, unwrap
from rehearsal_pipeline.sql.tokens import (
    body_of,
    identifiers,
    opening,
    quoted_words,
    scan,
    tokenize,
)

Platform = Literal["supabase", "rds"]

_VERSION = re.compile(r"^-- Dumped from database version (\d+)", re.MULTILINE)
_AS_PG_DUMP_BEGINS = re.compile(r"(?ms)^SET statement_timeout = 0;.*^SET row_security = off;")
_ROW_STATEMENTS = frozenset({"copy", "insert", "update", "delete", "merge", "with", "call"})
_WRITES_ROWS = re.compile(
    r"(?i)\b((insert|merge)\s+into|update\s+\S+\s+set|copy|values|call|perform)\b"
)
_READS_MORE_SQL = frozenset({"\\i", "\\ir", "\\include", "\\include_relative", "\\gexec"})
# These reach other servers or the host, and several hold credentials. Their text is not kept.
OUTSIDE = re.compile(
    r"(create|alter|drop|comment on|import) (user mapping|subscription|server|foreign data"
    r"|foreign schema|tablespace|event trigger|system)\b|load\b|security label\b"
)
_NO_EFFECT_HERE = re.compile(
    r"(drop (role|user|group|database|extension|owned)|comment on (extension|database|role)"
    r"|alter (extension|large)|(grant|revoke) .*\bon (database|tablespace|foreign|parameter|large)"
    r"|set (client_encoding|default_tablespace|statement_timeout|transaction_timeout"
    r"|default_with_oids|default_transaction_read_only)|vacuum|analyze|checkpoint)\b"
)
_STATISTICS = frozenset({"pg_restore_relation_stats", "pg_restore_attribute_stats"})


@dataclass
class Dump:
    """One database, read from one or more scripts."""

    named_major: int | None = None
    locale: Locale = field(default_factory=Locale)
    roles: dict[str, Role] = field(default_factory=dict)
    extensions: dict[str, Extension] = field(default_factory=dict)
    schema: list[Step] = field(default_factory=list)
    rows: list[Step] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    row_estimates: dict[str, int] = field(default_factory=dict)  # from `pg_dump --statistics`
    platform: Platform | None = None  # if the caller knows it. Otherwise the SQL may show it
    dumped_until: int = 0  # the last step of `schema` from pg_dump, if that made the first tables
    _position: int = 0
    _begun_at: int = 0
    _database: str = ""
    _databases_with_tables: set[str] = field(default_factory=set)
    _locales: dict[str, dict[str, str]] = field(default_factory=dict)

    def read(self, name: str, text: str) -> None:
        self._read(name, text, script.split(text))

    def read_whole(self, name: str, text: str, *, is_migration: bool = False) -> None:
        """Read the text, after checking that it was not cut short."""
        statements = list(script.split(text))
        require_whole(name, text, statements, is_migration=is_migration)
        self._read(name, text, statements)

    def _read(self, name: str, text: str, statements: Iterable[script.Statement]) -> None:
        if version := _VERSION.search(text, 0, 4096):
            self.named_major = self.named_major or int(version[1])
        self._keep(self.schema, name, "RESET ALL")
        self._keep(self.schema, name, "RESET ROLE")
        is_first = not self._databases_with_tables
        for statement in statements:
            self._sort(statement, f"{name}:{statement.line}")
        if is_first and self._databases_with_tables and _AS_PG_DUMP_BEGINS.search(text, 0, 4096):
            self.dumped_until = self.schema[-1].position
        databases = self._databases_with_tables - {""}
        if len(databases) > 1:
            raise InvalidInput(
                f"{name} holds several databases ({', '.join(sorted(databases))}). "
                "Dump the one that you want to change."
            )
        for database, settings in self._locales.items():
            if database in databases or not databases:
                self.locale = self.locale.model_copy(update=settings)

    def _keep(self, steps: list[Step], where: str, sql: str, data: str | None = None) -> None:
        self._position += 1
        sql = without_secrets(sql) if steps is self.schema else sql
        steps.append(Step(position=self._position, where=where, sql=sql, copy_data=data))

    def _sort(self, statement: script.Statement, where: str) -> None:
        sql = statement.text
        keys = opening(sql, 8)
        head = " ".join(keys)
        if statement.is_psql_command:
            self._psql_command(sql, where)
        elif keys[0] in script.TRANSACTION_CONTROL:
            self._transaction(keys, where)
        elif outside := OUTSIDE.match(head):
            reason = message("omitted_outside")
            self.omissions.append(Omission(where=where, sql=outside[0].upper(), reason=reason))
        elif _NO_EFFECT_HERE.match(head) or self._hoist(sql, keys):
            pass
        elif keys[0] == "select" and _STATISTICS.intersection(keys):
            self._statistics(sql)
        elif keys[0] == "do":
            self._block(sql, where)
        elif _holds_rows(sql, keys):
            self._keep(self.rows, where, sql, statement.copy_data)
        else:
            if keys[:2] == ["create", "table"]:
                self._databases_with_tables.add(self._database)
            if "foreign" in keys[:2]:
                self._foreign_table(sql, where)
            else:
                self._keep(self.schema, where, _portable(sql, keys))

    def _statistics(self, sql: str) -> None:
        """Only a table's size is kept. A column's statistics hold values of its rows."""
        texts = [token.value for token in scan(sql) if token.kind == "string"]
        given = dict(zip(texts[::2], texts[1::2], strict=False))
        with suppress(KeyError, ValueError, OverflowError):
            if (rows := round(float(given["reltuples"]))) >= 0:  # -1 is never analysed
                self.row_estimates[f"{given['schemaname']}.{given['relname']}"] = rows

    def _psql_command(self, text: str, where: str) -> None:
        command, *arguments = text.split()
        if command in ("\\c", "\\connect") and arguments:
            self._database = arguments[-1].strip('"').removeprefix("dbname=").strip("'")
        elif command in _READS_MORE_SQL:
            reason = message("omitted_include")
            self.omissions.append(Omission(where=where, sql=command, reason=reason, kind="include"))
        elif command in ("\\copy", "\\!"):
            reason = message("omitted_psql_command")
            self.omissions.append(Omission(where=where, sql=command, reason=reason, kind="rows"))

    def _transaction(self, keys: list[str], where: str) -> None:
        if keys[0] in ("begin", "start"):
            self._begun_at = self._position
        elif keys[0] in ("rollback", "abort") and "to" not in keys and self._begun_at:
            for steps in (self.schema, self.rows):
                steps[:] = [step for step in steps if step.position <= self._begun_at]
        elif keys[0] in ("commit", "end"):
            self._begun_at = 0
            if self.rows and self.rows[-1].position == self._position:
                # Rows load in one transaction until a definition. A local role must end here.
                self._keep(self.schema, where, "COMMIT")

    def _block(self, sql: str, where: str) -> None:
        """Lift role statements out of a DO block: the loader may not run them."""
        body = body_of(sql)
        if body is None:
            return
        code, edits, first = body.value, [], None
        for token in scan(code):
            if first is None and token.key in ("create", "alter", "grant"):
                first = token
            elif first and token.key == ";":
                inner = code[first.start : token.start]
                if self._hoist(inner, opening(inner)):
                    edits.append(Edit(first.start, token.start, "NULL"))
                first = None
        code = apply_edits(code, edits)
        sql = apply_edits(sql, [Edit(body.start, body.end, dollar_quote(code))])
        spelled = quoted_words(code)
        if "password" in spelled and spelled & {"role", "user"}:
            names = " ".join(spell(name) for name in sorted(identifiers(code)))
            reason = message("omitted_dynamic_roles")
            self.omissions.append(Omission(where=where, sql=f"DO {names}", reason=reason))
            return
        self._keep(self.rows if _WRITES_ROWS.search(code) else self.schema, where, sql)

    def _foreign_table(self, sql: str, where: str) -> None:
        """A plain, empty table stands in, so that what reads it can still be judged."""
        tree = try_parse(sql)
        if isinstance(tree, pb.CreateForeignTableStmt):
            for column in find(tree, pb.ColumnDef):
                del column.fdwoptions[:]
            plain = deparse(create_stmt=tree.base_stmt)
            reason = message("omitted_foreign_table")
            self.omissions.append(Omission(where=where, sql=plain, reason=reason, kind="stand_in"))
            self._keep(self.schema, where, plain)
        elif "options" not in identifiers(sql):
            word = next(token for token in scan(sql) if token.key == "foreign")
            self._keep(self.schema, where, sql[: word.start] + sql[word.end :])

    def _hoist(self, sql: str, keys: list[str]) -> bool:
        """Take a statement about roles, extensions or the database as data. True if it was one."""
        subjects = ("role", "user", "group", "extension", "database")
        if keys[0] not in ("grant", "revoke") and not (
            keys[0] in ("create", "alter") and keys[1] in subjects
        ):
            return False
        tree = try_parse(sql)
        readers: dict[type, Callable[[Any], None]] = {
            pb.CreateRoleStmt: lambda s: self._role(s.role, s.options),
            pb.AlterRoleStmt: lambda s: self._role(s.role.rolename, s.options),
            pb.GrantRoleStmt: self._membership,
            pb.CreateExtensionStmt: self._extension,
            pb.CreatedbStmt: self._create_database,
            pb.AlterDatabaseSetStmt: self._database_setting,
        }
        if reader := readers.get(type(tree)):
            reader(tree)
        return reader is not None or keys[0] not in ("grant", "revoke")

    def _role(self, name: str, options: Any = (), member_of: tuple[str, ...] = ()) -> None:
        role = self.roles.get(name) or Role(name=name, superuser=name == "postgres")
        update: dict[str, Any] = {}
        attributes = {"superuser": "superuser", "bypassrls": "bypass_rls", "inherit": "inherit"}
        for option in map(unwrap, options):
            named = [spec.rolename for spec in find(option, pb.RoleSpec)]
            if option.defname in attributes:
                update[attributes[option.defname]] = option.arg.boolean.boolval
            elif option.defname == "addroleto":
                member_of += tuple(named)
            elif option.defname in ("rolemembers", "adminmembers"):
                for member in named:
                    self._role(member, member_of=(name,))
        update["member_of"] = tuple(sorted({*role.member_of, *member_of}))
        if name:
            self.roles[name] = role.model_copy(update=update)

    def _membership(self, statement: pb.GrantRoleStmt) -> None:
        groups = tuple(role.access_priv.priv_name for role in statement.granted_roles)
        for group in groups:
            self._role(group)
        for member in (node.role_spec.rolename for node in statement.grantee_roles):
            if statement.is_grant:
                self._role(member, member_of=groups)
            elif role := self.roles.get(member):
                kept = tuple(group for group in role.member_of if group not in groups)
                self.roles[member] = role.model_copy(update={"member_of": kept})

    def _extension(self, statement: pb.CreateExtensionStmt) -> None:
        schema = _options(statement.options).get("schema")
        if statement.extname in self.extensions and not schema:  # it stays where it is
            return
        self.extensions[statement.extname] = Extension(name=statement.extname, schema_name=schema)

    def _create_database(self, statement: pb.CreatedbStmt) -> None:
        given = _options(statement.options)
        settings = {
            "encoding": given.get("encoding"),
            "collate": given.get("lc_collate", given.get("locale")),
            "ctype": given.get("lc_ctype", given.get("locale")),
            "icu": given.get("icu_locale"),
        }
        known = {key: value for key, value in settings.items() if value}
        self._locales.setdefault(statement.dbname, {}).update(known)

    def _database_setting(self, statement: pb.AlterDatabaseSetStmt) -> None:
        values = [node.a_const.sval.sval for node in statement.setstmt.args]
        settings = self._locales.setdefault(statement.dbname, {})
        if statement.setstmt.name.lower() == "timezone" and values:
            settings["time_zone"] = values[0]
        elif statement.setstmt.name.lower() == "search_path" and values:
            settings["search_path"] = ", ".join(map(spell, values))


def _options(nodes: Any) -> dict[str, str]:
    return {node.def_elem.defname: node.def_elem.arg.string.sval for node in nodes}


def _holds_rows(sql: str, keys: list[str]) -> bool:
    if keys[0] == "select":
        return "set_config" not in keys
    if keys[0] == "create" and "table" in keys[:4] and "as" in identifiers(sql):
        return isinstance(try_parse(sql), pb.CreateTableAsStmt)
    return keys[0] in _ROW_STATEMENTS


def _portable(sql: str, keys: list[str]) -> str:
    """The statement without the tablespaces and session users that a sandbox does not have."""
    if keys[1:3] == ["session", "authorization"]:
        user = tokenize(sql)[-1]
        return "RESET ROLE" if user.key in ("default", "authorization") else f"SET ROLE {user.text}"
    if keys[0] == "create" and "tablespace" in sql.lower():
        tokens = tokenize(sql)
        if len(tokens) > 2 and tokens[-2].key == "tablespace":
            return sql[: tokens[-2].start]
    return sql
