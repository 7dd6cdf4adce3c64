"""Write a contract by carrying it out: drop what is in the way, and restore it from pg_dump.

pg_dump words each object with its options, owner, grants and comments, in an order that works.
So whatever a dump held before and lacks now is exactly what has to be made again.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rehearsal_pipeline.impact.bench import Bench
from rehearsal_pipeline.impact.dependents import dependents
from rehearsal_pipeline.migration import scripts
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.sandbox.session import OPERATOR, Failure, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.repairs import without_output
from rehearsal_pipeline.sql.tokens import opening, source_of, tokenize

# What CREATE TABLE holds, as statements. The first come before the rest of the dump.
_COLUMNS = """
    SELECT format('ALTER TABLE %s ADD COLUMN %I %s',
      attrelid::regclass, attname, format_type(atttypid, atttypmod))
        || CASE WHEN attcollation <> 0 THEN ' COLLATE ' || attcollation::regcollation ELSE '' END,
      CASE WHEN attnotnull
        THEN format('ALTER TABLE %s ALTER COLUMN %I SET NOT NULL', attrelid::regclass, attname) END,
      CASE WHEN attgenerated = ''
        THEN format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT ', attrelid::regclass, attname)
          || pg_get_expr(adbin, adrelid) END
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attname"""
_CHECKS = """
    SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s',
      conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE conrelid = ANY ($1::oid[]) AND contype = 'c'
      AND conislocal AND convalidated ORDER BY 1"""
_DEFAULT_GRANTEES = """
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END
    FROM pg_catalog.pg_default_acl, aclexplode(defaclacl)
    WHERE defaclobjtype = 'r' AND grantee <> defaclrole ORDER BY 1"""


def definitions(bench: Bench, session: Session) -> list[str]:
    """The schema as statements. The table's columns are separate ones, so their order is lost."""
    target = bench.target
    dumped = script.split("\n".join(bench.sandbox.server.dump_schema(session.database)))
    family = {(table.schema, table.name) for table in target.family}
    rest = [
        found.text
        for found in dumped
        if opening(found.text)[0] not in ("set", "reset", "select")
        and not found.text.endswith(f"OWNER TO {OPERATOR}")
        and created(found.text, "table") not in family
    ]
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")
        columns = session.execute(_COLUMNS, [str(target.table.oid)])
        checks = session.execute(_CHECKS, ["{" + ",".join(str(t.oid) for t in target.family) + "}"])
    first = [sql for row in columns for sql in row[:2] if sql]
    last = [sql for sql in (*(row[2] for row in columns), *(row[0] for row in checks)) if sql]
    return [*first, *rest, *last]


def created(sql: str, kind: str) -> tuple[str, str] | None:
    """The schema and name of the table or view that a dumped statement creates."""
    keys = opening(sql, 4)
    if keys[0] != "create" or kind not in keys[1:4]:
        return None
    schema, dot, name = tokenize(sql)[keys.index(kind) + 1 :][:3]
    return (schema.name or "", name.name or "") if dot.key == "." else None


class Rebuild:
    """Runs statements on a copy of the database, and keeps those that worked."""

    def __init__(self, bench: Bench, session: Session) -> None:
        self.bench, self.session, self.target = bench, session, bench.target
        self.original = definitions(bench, session)
        self.statements: list[str] = []
        self.last: list[str] = []  # once the functions have their new bodies
        self.afterwards: list[str] = []  # slow checks, which need not hold the table's lock
        self.dropped: list[str] = []
        self.withheld: list[str] = []  # definitions that a rollback cannot restore

    def run(self, *statements: str) -> None:
        for sql in statements:
            if failure := self.attempt(sql):
                why = failure.condition if failure.sqlstate[:2] in ("22", "23") else failure.message
                raise InvalidRequest(
                    "No contract can be written. PostgreSQL refuses "
                    f"`{' '.join(sql.split()[:8])}`: {why}."
                )

    def attempt(self, sql: str) -> Failure | None:
        failure = self.session.run(sql.removesuffix(";")).failure
        if failure is None:
            self.statements.append(sql.removesuffix(";") + ";")
        return failure

    def alter(self, *actions: str) -> None:
        self.run(*(self.target.altering(action) for action in actions))

    def drop_dependents(self, column: str, *, carried: bool = True) -> None:
        family = (table.oid for table in self.target.family)
        drops = [found.drop for found in dependents(self.session, family, column, carried=carried)]
        self.run(*drops)
        self.dropped += drops

    def sequence_of(self, column: str) -> str | None:
        with self.session.scratch():
            self.session.execute("SET LOCAL search_path = pg_catalog")
            return self.session.value(
                "SELECT pg_get_serial_sequence($1, $2)", [self.target.table.quoted, column]
            )

    def sets_default(self, sql: str, column: str) -> bool:
        tokens = tokenize(sql)
        keys = [token.name or token.key for token in tokens[:12]]
        action = ["alter", "column", column, "set", "default"]
        return self.target.table.name in keys and any(keys[i : i + 5] == action for i in range(12))

    def count_as(self, sequence: str | None, type_name: str) -> None:
        """A serial's sequence keeps its own range when its column is widened."""
        if sequence and type_name in ("smallint", "integer", "bigint"):
            self.run(f"ALTER SEQUENCE {sequence} AS {type_name}")

    @contextmanager
    def elsewhere(self) -> Iterator["Rebuild"]:
        with self.bench.sandbox.copy() as session:
            yield Rebuild(self.bench, session)

    def missing(self, wanted: Iterable[str]) -> list[str]:
        present = set(definitions(self.bench, self.session))
        return [
            sql
            for sql in wanted
            if sql not in present and " ADD COLUMN " not in sql.partition("\n")[0]
        ]

    def restore(self, wanted: Iterable[str]) -> None:
        """What cannot be made again stays away, and the impact shows who needed it."""
        grantees = ", ".join(name or "" for (name,) in self.session.execute(_DEFAULT_GRANTEES))
        for sql in self.missing(wanted):
            if view := created(sql, "view"):
                if self._create_view(sql):
                    # Clear what default privileges gave. The view's own grants follow.
                    self.run(*[f"REVOKE ALL ON {quote(*view)} FROM {grantees}"] * bool(grantees))
                    refreshes = opening(sql)[1] == "materialized"
                    self.last += [f"REFRESH MATERIALIZED VIEW {quote(*view)};"] * refreshes
            elif not self._add_key(sql):
                self.attempt(sql)

    def _create_view(self, sql: str | None) -> bool:
        while sql and (failure := self.attempt(sql)):
            sql = without_output(sql, failure.position) if failure.sqlstate == "42703" else None
        return sql is not None

    def _add_key(self, sql: str) -> bool:
        """A foreign key is checked after the commit, when writes can go on meanwhile."""
        tokens = tokenize(sql)
        keys = [token.key for token in tokens]
        if "constraint" not in keys or keys[-1] == "valid":
            return False
        at = keys.index("constraint")
        if keys[at - 1 : at + 3 : 3] != ["add", "foreign"] or self.attempt(f"{sql} NOT VALID"):
            return False
        self.afterwards.append(
            f"{source_of(sql, tokens[: at - 1])} VALIDATE CONSTRAINT {tokens[at + 1].text};"
        )
        return True

    def finish(self, functions: Iterable[str]) -> None:
        self.run(*(found.text for text in functions for found in script.split(text)), *self.last)
        for sql in self.afterwards:
            self.session.run(sql)

    def script(self) -> str:
        """What has been run since the last call, as one transaction."""
        settings = ["SET LOCAL check_function_bodies = off;"]
        text = scripts.transaction([*settings, *self.statements], brief=False)
        if self.afterwards:
            text += "\n-- These scan their tables, while reads and writes go on.\n"
            text += "".join(f"{sql}\n" for sql in self.afterwards)
        self.statements, self.last, self.afterwards = [], [], []
        return text
