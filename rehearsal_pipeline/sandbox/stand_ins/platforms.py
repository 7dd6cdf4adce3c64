"""Tell from a project's SQL which platform it runs on, and what it expects to find there."""

import re
from collections.abc import Iterable, Sequence

from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.sandbox.stand_ins.names import Subject, code_of, subject_of, uses_in
from rehearsal_pipeline.sandbox.stand_ins.scripts import SUPABASE_SCHEMAS, provided
from rehearsal_pipeline.sql.files.dump import Platform

ROLES: dict[Platform, tuple[Role, ...]] = {
    "supabase": (
        Role(name="anon"),
        Role(name="authenticated"),
        Role(name="service_role", bypass_rls=True),
        Role(
            name="authenticator",
            inherit=False,
            member_of=("anon", "authenticated", "service_role"),
        ),
        Role(name="supabase_admin", superuser=True),
    ),
    "rds": (
        Role(name="rds_superuser", member_of=("pg_read_all_data", "pg_write_all_data")),
        Role(name="rdsadmin", superuser=True),
        Role(name="postgres", member_of=("rds_superuser",)),  # row security applies to it
    ),
}
# Roles, extensions and a publication that no other host has.
_ONLY_THERE: dict[Platform, re.Pattern[str]] = {
    "supabase": re.compile(r"supabase_(\w*admin|realtime|vault|read_only_user)|pg_graphql"),
    "rds": re.compile(
        r"rds_(superuser|iam|ad|password|replication|tools)|rdsadmin"
        r"|aws_(commons|s3|lambda|ml)|apg_plan_mgmt|aurora_stat_utils"
    ),
}
_MAY_BE_ONLY_THERE = re.compile(
    r"(?i)supabase_|pg_graphql|rds_|rdsadmin|aws_|apg_|aurora_|service_role"
)
_NAMING_ROLES = frozenset({"grant", "revoke", "policy", "privileges", "owner", "publication"})
_FROM_ITS_EXTENSIONS = frozenset(
    {"uuid_generate_v4", "gen_random_uuid", "gen_random_bytes", "gen_salt", "crypt", "digest"}
)


def created_by(statements: Iterable[str]) -> list[Subject]:
    return [s for s in map(subject_of, statements) if s and s.verb == "create"]


def own_schemas(created: Iterable[Subject]) -> set[str]:
    """Those that the SQL sets up itself: in a whole dump, or as a project's own `auth`."""
    own = set()
    for subject in created:
        if subject.kind == "schema" and not subject.is_guarded:
            own.add(subject.name)
        elif subject.name in provided() and (subject.kind == "table" or not subject.is_guarded):
            own.add(subject.name.partition(".")[0])
    return own


def platform_of(statements: Sequence[str], names: Iterable[str]) -> Platform | None:
    """`names` are those of the roles and extensions that are known apart from the statements."""
    named = set(names)
    makes_its_roles = "service_role" in named  # as a project on PostgREST alone may
    for sql in filter(_MAY_BE_ONLY_THERE.search, statements):
        for tokens in code_of(sql):  # elsewhere, such a word may be a column's name
            if any(token.key in _NAMING_ROLES for token in tokens):
                named.update(token.name for token in tokens if token.name)
    shown = (name for name, words in _ONLY_THERE.items() if any(map(words.fullmatch, named)))
    has_its_roles = {"anon", "authenticated", "service_role"} <= named and not makes_its_roles
    if _uses_supabase(statements):
        return "supabase"
    return next(shown, "supabase" if has_its_roles else None)


def _uses_supabase(statements: Sequence[str]) -> bool:
    """Whether they use one of its objects, and do not make it."""
    schemas = frozenset({*SUPABASE_SCHEMAS, "extensions"})
    uses = {
        use
        for sql in statements
        for use in uses_in(sql, schemas)
        if (use.schema == "extensions" and use.is_call and use.name in _FROM_ITS_EXTENSIONS)
        or (use.qualified in provided() and (use.is_call or use.is_table))
    }
    created = created_by(statements) if uses else []
    own, made = own_schemas(created), {subject.name for subject in created}
    if "extensions" in made:
        own.add("extensions")
    return any(use.schema not in own and use.qualified not in made for use in uses)
