"""Put the stand-ins that a source needs into its snapshot, and say what they cannot show."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.model.snapshot import Extension, Locale, Omission, Snapshot, Step
from rehearsal_pipeline.sandbox.stand_ins import scripts
from rehearsal_pipeline.sandbox.stand_ins.jobs import jobs_in
from rehearsal_pipeline.sandbox.stand_ins.names import Subject, calls_in, subject_of, uses_in
from rehearsal_pipeline.sandbox.stand_ins.platforms import (
    ROLES,
    created_by,
    own_schemas,
    platform_of,
)
from rehearsal_pipeline.sandbox.stand_ins.scripts import STOOD_IN, SUPABASE_SCHEMAS
from rehearsal_pipeline.sql.files.dump import Dump, Platform
from rehearsal_pipeline.sql.files.migration_file import with_inner_statements
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.script import split
from rehearsal_pipeline.sql.tokens import identifiers, opening

_API_ROLES = "anon, authenticated, service_role"
_PUBLICATION = "supabase_realtime"
_INSTALLED = ("pgcrypto", "uuid-ossp", "pg_stat_statements")  # in every Supabase project
_SEARCH_PATH = '"$user", public, extensions'
_DEFAULT_PRIVILEGES = tuple(
    f"ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON {objects} TO {_API_ROLES}"
    for objects in ("TABLES", "SEQUENCES", "FUNCTIONS")
)
_DEFAULTS_OF_POSTGRES = re.compile(
    r'(?i)(alter\s+default\s+privileges)\s+for\s+(?:role|user)\s+"?postgres"?(?=\s+[a-z])'
)
_ATTACHED = ("policy", "trigger")  # a project may put these on the platform's tables


@dataclass
class StandIns:
    """What was stood in for."""

    platform: Platform | None = None
    schemas: list[str] = field(default_factory=list)
    extensions: list[str] = field(default_factory=list)
    is_assumed: bool = False  # only the migration shows the platform, and a whole dump does not
    follows_dump: bool = False  # which lacks the project's triggers and policies in those schemas
    changed: list[str] = field(default_factory=list)  # the platform's objects, by the migration
    called: list[str] = field(default_factory=list)  # by the migration, to ask another server
    dropped_trigger_functions: list[str] = field(default_factory=list)  # with no known trigger


def snapshot_of(
    dump: Dump, major: int, migration: str = "", *, is_live: bool = False
) -> tuple[Snapshot, StandIns]:
    """The migration is only searched for what it needs. The dump is left as it is."""
    supply = _Supply(dump, migration, is_live)
    snapshot = Snapshot(
        postgres_major=major,
        locale=supply.locale,
        roles=tuple(supply.roles.values()),
        extensions=tuple(supply.extensions.values()),
        steps=tuple(sorted((*dump.schema, *supply.steps), key=lambda step: step.position)),
        omissions=(*dump.omissions, *supply.omissions),
    )
    return snapshot, supply.used


class _Supply:
    def __init__(self, dump: Dump, migration: str, is_live: bool) -> None:
        self.locale, self.roles = dump.locale, dict(dump.roles)
        self.extensions = dict(dump.extensions)
        self.steps: list[Step] = []
        self.omissions: list[Omission] = []
        self.used = StandIns()
        self._dump = dump
        self._source = sorted((*dump.schema, *dump.rows), key=lambda step: step.position)
        self._migration = [s.text for s in split(migration) if not s.is_psql_command]
        self._made = _roles_and_extensions(self._migration)

        statements = [step.sql for step in self._source]
        names = [*dump.roles, *dump.extensions]
        shown = dump.platform or platform_of(statements, names)
        platform, made = shown, [*self._made.roles, *self._made.extensions]
        if not shown and not is_live and platform_of(self._migration, made):
            platform = platform_of([*statements, *self._migration], [*names, *made])
        if platform and not is_live:  # a database shows its roles and schemas itself
            self.used.platform = platform
            self._add_roles(platform)
            if platform == "supabase":
                self._add_supabase(with_migration=not shown)
                self.used.is_assumed = not shown and dump.named_major is not None
        if platform == "supabase":
            self._add_default_privileges(is_live)
        self._add_extensions()
        self._note_limits()
        self._note_calls()

    def _add(self, name: str, statements: Iterable[str], position: int = 0) -> None:
        """They run after the source's statement of that position."""
        where = scripts.place_of(name)
        self.steps += (Step(position=position, where=where, sql=sql) for sql in statements)

    def _add_roles(self, platform: Platform) -> None:
        for role in ROLES[platform]:
            known = self.roles.get(role.name, Role(name=role.name))
            groups = tuple(sorted({*role.member_of, *known.member_of}))
            bypass = role.bypass_rls or known.bypass_rls
            self.roles[role.name] = role.model_copy(
                update={"member_of": groups, "bypass_rls": bypass}
            )

    def _add_supabase(self, *, with_migration: bool) -> None:
        dump = self._dump
        created = created_by(
            step.sql for step in self._source if step.position <= dump.dumped_until
        )
        later = created_by(step.sql for step in self._source if step.position > dump.dumped_until)
        later += created_by(self._migration) if with_migration else ()
        # On Supabase, a migration's CREATE TABLE IF NOT EXISTS auth.users does nothing.
        created += (subject for subject in later if not (dump.platform and subject.is_guarded))
        own = own_schemas(created)
        self.used.schemas = [name for name in SUPABASE_SCHEMAS if name not in own]
        self.used.follows_dump = dump.dumped_until > 0 and "auth" not in own
        for name in self.used.schemas:
            self._add(name, scripts.of_schema(name))
        grant = f"GRANT USAGE ON SCHEMA public, extensions TO {_API_ROLES}"
        self._add("Supabase", ["CREATE SCHEMA IF NOT EXISTS extensions", grant])
        subjects = (subject_of(s.sql) for s in self._source if _PUBLICATION in s.sql.lower())
        first = next((s for s in subjects if s and s.name == _PUBLICATION), None)
        if not first or first.verb != "create":
            self._add(_PUBLICATION, [f"CREATE PUBLICATION {_PUBLICATION}"])
        for name in _INSTALLED:
            known = self.extensions.get(name)
            if not (known and known.schema_name and dump.dumped_until):
                self.extensions[name] = Extension(name=name, schema_name="extensions")
        if "vault" not in own:
            self.extensions.setdefault("supabase_vault", Extension(name="supabase_vault"))
        if self.locale.search_path == Locale().search_path:
            self.locale = self.locale.model_copy(update={"search_path": _SEARCH_PATH})

    def _add_default_privileges(self, is_live: bool) -> None:
        """Migrations run as `postgres` there, so its defaults must be those of our own role."""
        until, is_dumped = self._dump.dumped_until, is_live
        for step in self._dump.schema:
            if _DEFAULTS_OF_POSTGRES.match(step.sql):
                is_dumped |= step.position <= until
                self._add("postgres", [_DEFAULTS_OF_POSTGRES.sub(r"\1", step.sql)], step.position)
        if not is_dumped:  # after a dump, whose objects have the grants that it spells out
            self._add("postgres", ["RESET ROLE", *_DEFAULT_PRIVILEGES], until)

    def _add_extensions(self) -> None:
        wanted = self._made.extensions | self.extensions
        if wanted.keys() & {"aws_lambda", "aws_s3"}:  # as CASCADE does
            wanted.setdefault("aws_commons", Extension(name="aws_commons"))
        self.used.extensions = [name for name in STOOD_IN if name in wanted]
        for name in self.used.extensions:
            self._add(name, scripts.of_extension(name, wanted[name].schema_name))
        if "pg_cron" in wanted:
            functions, self.omissions = jobs_in(self._source)
            unchecked = ["RESET ROLE", "SET check_function_bodies = off", *functions]
            last = self._dump.schema[-1].position if self._dump.schema else 0
            self._add("pg_cron", unchecked, last)

    def _note_limits(self) -> None:
        homes = (STOOD_IN[name] for name in self.used.extensions)
        schemas = frozenset({*self.used.schemas, *filter(None, homes)})
        if not schemas:
            return
        statements = [step.sql for step in self._source]
        made = {subject.name for subject in created_by([*statements, *self._migration])}
        uses = (use for sql in (*statements, *self._migration) for use in uses_in(sql, schemas))
        known = made | scripts.provided().keys()
        lacking = {use for use in uses if use.is_call or use.is_table}
        for use in sorted(use for use in lacking if use.qualified not in known):
            self._omit("FUNCTION" if use.is_call else "TABLE", quote(use.schema, use.name))
        for subject in self._subjects_of_migration():
            table = subject.on or subject.name
            schema = table if subject.kind == "schema" else table.rpartition(".")[0]
            if schema not in schemas:
                self._note_dropped(subject, statements)
            elif subject.kind not in _ATTACHED:
                if not (subject.verb == "create" and subject.kind == "schema"):
                    self.used.changed.append(table)
            elif subject.verb != "create" and self.used.follows_dump and subject.name not in made:
                self._omit(subject.kind.upper(), quote(subject.name))

    def _note_calls(self) -> None:
        asking = {f for name in self.used.extensions for f in scripts.ASKING_OUTSIDE.get(name, ())}
        for sql in self._migration if asking else ():
            subject = subject_of(sql)
            if not subject or subject.kind not in ("function", "procedure", "view"):
                self.used.called += sorted(asking & calls_in(sql))

    def _subjects_of_migration(self) -> Iterator[Subject]:
        for sql in self._migration:
            yield from filter(None, map(subject_of, with_inner_statements(sql)))

    def _omit(self, kind: str, name: str) -> None:
        """So that what fails for want of it is not blamed on the migration."""
        sql, reason = f"CREATE {kind} {name}", message("omitted_of_platform")
        self.omissions.append(Omission(where="platform", sql=sql, reason=reason, kind="stand_in"))

    def _note_dropped(self, subject: Subject, statements: list[str]) -> None:
        if not (self.used.follows_dump and subject[:2] == ("drop", "function")):
            return
        name = subject.name.rpartition(".")[2]
        naming = [sql for sql in statements if name in sql and name in identifiers(sql)]
        is_for_triggers = any(re.search(r'(?i)\breturns\s+"?trigger\b', sql) for sql in naming)
        if is_for_triggers and not any(made.kind == "trigger" for made in created_by(naming)):
            self.used.dropped_trigger_functions.append(subject.name)


def _roles_and_extensions(statements: list[str]) -> Dump:
    made = Dump()
    for sql in statements:
        keys = opening(sql)
        if keys[0] == "do" or keys[:2] in (["create", "extension"], ["create", "role"]):
            made.read("migration", sql)
    return made
