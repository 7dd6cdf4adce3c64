"""What the sandbox runs for each statement of a migration.

A migration is confined as a dump is. What reaches other servers is not run, and roles, which
belong to the whole server, are made once before any of it runs.
"""

import re
from dataclasses import dataclass, field, replace

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.model.snapshot import Snapshot
from rehearsal_pipeline.sandbox.loader import EXTENSIONS
from rehearsal_pipeline.sql.files.blocks import with_marks
from rehearsal_pipeline.sql.files.dump import OUTSIDE, Dump
from rehearsal_pipeline.sql.files.migration_file import Part, read_migration
from rehearsal_pipeline.sql.files.sending import as_sent
from rehearsal_pipeline.sql.tokens import identifiers, opening, words

# PostgreSQL lets a database's owner install these, so they are made where the script says.
_TRUSTED = frozenset(
    """btree_gin btree_gist citext cube dict_int fuzzystrmatch hstore intarray isn lo ltree pg_trgm
    pgcrypto plpgsql seg tablefunc tcn tsm_system_rows tsm_system_time unaccent uuid-ossp
    """.split()  # noqa: SIM905
)
_ROLE_WORDS = frozenset({"role", "user", "group"})
_MAKES_ROLE = re.compile(r"create (role|user|group)\b")
_DROPS_ROLE = re.compile(r"drop (role|user|group|owned)\b")
_WITHOUT_EFFECT = re.compile(
    r"(comment on (extension|database|role)|grant .*\bon (database|tablespace)|checkpoint)\b"
)
_OF_THE_SERVER = re.compile(
    r"((alter|drop) (role|user|group|database|owned)|create database|reassign|prepare transaction"
    r"|(commit|rollback) prepared|(grant|revoke) .*\bon (database|tablespace|parameter))\b"
)
_ALTERS_ROLE = re.compile(r"(?i)\balter\s+(role|user|group|database)\b")


@dataclass(frozen=True)
class Step:
    part: Part
    sql: str | None  # None if there is nothing to run
    why_not: Message | None = None  # if production runs more than that
    # Of a DO block: where its conditional statements start that any run has come to.
    reached: set[int] = field(default_factory=set, compare=False)

    @property
    def line(self) -> int:
        return self.part.line

    @property
    def verb(self) -> str:
        return opening(self.part.sql)[0]


def steps_of(script: Script, undoing: str = "") -> list[Step]:
    """`undoing` is the up script, if this is its down script."""
    made = made_in_advance(undoing)
    return [_step(part, {*made.roles, *made.extensions}) for part in as_sent(script)]


def _step(part: Part, made_by_up: set[str]) -> Step:
    sql, keys = part.sql, opening(part.sql, 12)
    head = " ".join(keys)
    if part.role == "ignored" or _WITHOUT_EFFECT.match(head):
        return Step(part, None)
    if sql == "\\not_captured":
        return Step(part, None, message("unjudged_not_captured"))
    if part.role == "psql_command":
        return Step(part, None, message("unjudged_psql_command"))
    if part.role == "placeholder":
        return Step(part, None, message("unjudged_placeholder"))
    if OUTSIDE.match(head):
        return Step(part, None, message("unjudged_outside"))
    if (_DROPS_ROLE.match(head) or keys[:2] == ["drop", "extension"]) and (
        identifiers(sql) & made_by_up
    ):
        return Step(part, None)
    if _is_membership(sql, keys) and (keys[0] == "grant" or identifiers(sql) & made_by_up):
        return Step(part, None)
    if _OF_THE_SERVER.match(head) or _is_membership(sql, keys):
        return Step(part, None, message("unjudged_server"))
    if _MAKES_ROLE.match(head) and not part.syntax_error:
        return Step(part, None)
    if keys[:2] == ["create", "extension"]:
        return _extension(part)
    if "foreign" in keys[:2] or (keys[0] == "do" and _ROLE_WORDS & words(sql)):
        return _as_in_a_dump(part)
    return Step(part, with_marks(sql))


def _is_membership(sql: str, keys: list[str]) -> bool:
    return keys[0] in ("grant", "revoke") and "on" not in opening(sql, len(sql))


def _extension(part: Part) -> Step:
    name = next(iter(_read(part).extensions), None)
    if name is None or name in _TRUSTED:
        return Step(part, part.sql)
    if name in EXTENSIONS:
        return Step(part, None)
    return Step(part, None, message("unjudged_extension", name=name))


def _as_in_a_dump(part: Part) -> Step:
    """A plain table stands in for a foreign one, and a block loses its statements about roles."""
    dump = _read(replace(part, sql=with_marks(part.sql)))
    kept = [step.sql for step in (*dump.schema, *dump.rows) if not step.sql.startswith("RESET")]
    is_whole = kept and not _ALTERS_ROLE.search(part.sql)
    return Step(part, next(iter(kept), None), None if is_whole else message("unjudged_server"))


def _read(part: Part) -> Dump:
    dump = Dump()
    dump.read("migration", part.sql)
    return dump


def made_in_advance(script: str) -> Dump:
    """The roles and extensions that the script makes, and that the sandbox's role could not."""
    made = Dump()
    for part in read_migration(script):
        keys = opening(part.sql)
        is_block = keys[0] == "do" and _ROLE_WORDS & words(part.sql)
        is_grant = keys[0] == "grant" and _is_membership(part.sql, keys)
        is_untrusted = keys[:2] == ["create", "extension"] and _extension(part).sql is None
        if is_block or is_grant or is_untrusted or _MAKES_ROLE.match(" ".join(keys)):
            made.read("migration", part.sql)
    return made


def prepared_for(snapshot: Snapshot, script: str) -> Snapshot:
    """With what the script makes in advance."""
    made = made_in_advance(script)
    roles = {role.name: role for role in snapshot.roles}
    for name, role in made.roles.items():
        known = roles.get(name, role)
        groups = tuple(sorted({*known.member_of, *role.member_of}))
        roles[name] = known.model_copy(update={"member_of": groups})
    extensions = made.extensions | {extension.name: extension for extension in snapshot.extensions}
    added = [e for e in extensions.values() if e not in snapshot.extensions]
    return snapshot.model_copy(
        update={"roles": tuple(roles.values()), "extensions": (*snapshot.extensions, *added)}
    )
