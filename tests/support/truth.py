"""Write a case's expected.json from what PostgreSQL does, or check the one that is there.

Each consumer runs before and after the ALTER TABLE, and the two runs are compared. None of
Rehearsal's judging is used. tests/data/cases/README.md says what counts as a difference.
"""

import argparse
import itertools
import json
import re
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psycopg
import yaml
from psycopg import errors, sql

from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from support.cases import Case, all_cases
from support.databases import running_server

SESSION_OPTIONS = "-c timezone=UTC -c datestyle=ISO,MDY -c statement_timeout=30s"
INVALID_REQUEST = (
    errors.InvalidSchemaName,
    errors.UndefinedTable,
    errors.UndefinedColumn,
    errors.UndefinedObject,
    errors.DuplicateColumn,
    errors.InvalidTableDefinition,
)
_QUOTED_OR_WORD = re.compile(
    r"""--.*?$ | /\*.*?\*/ | '[^']*' | "[^"]*" | (?P<tag>\$[a-z_]*\$).*?(?P=tag)
        | (?P<token>[()]|\w+)""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


class UnsoundCase(Exception):
    """The case cannot give an answer as it is written."""


@dataclass(frozen=True)
class Statement:
    text: str
    parameters: tuple = ()  # as text, so that the server infers their types

    @property
    def is_copy(self):
        return self._tokens()[:1] == ["copy"]

    @property
    def has_outermost_order(self):
        tokens = self._tokens()
        outermost = 1 if tokens[:2] == ["copy", "("] else 0
        depth = 0
        for token, following in itertools.pairwise(tokens):
            depth += {"(": 1, ")": -1}.get(token, 0)
            if depth <= outermost and (token, following) == ("order", "by"):
                return True
        return False

    def _tokens(self):
        matches = _QUOTED_OR_WORD.finditer(self.text)
        return [match["token"].lower() for match in matches if match["token"]]


@dataclass
class Observation:
    """What a probe returned, and what the tables contained before it was rolled back."""

    replies: list = field(default_factory=list)
    contents: dict = field(default_factory=dict)  # by table: column numbers, and rows of text
    inexact_values: Counter = field(default_factory=Counter)  # that a change of type would alter


@dataclass
class Change:
    operation: str
    table: str
    column: str
    to: str | None = None
    using: str | None = None

    @property
    def quoted_table(self):
        return _quoted(*self.table.split(".", 1))

    @property
    def statement(self):
        start, column = f"ALTER TABLE {self.quoted_table}", _quoted(self.column)
        if self.operation == "rename_column":
            return f"{start} RENAME {column} TO {_quoted(self.to)}"
        if self.operation == "drop_column":
            return f"{start} DROP {column}"
        if self.using:
            return f"{start} ALTER {column} TYPE {self.to} USING {self.using}"
        return f"{start} ALTER {column} TYPE {self.to}"


def _quoted(*parts):
    return sql.Identifier(*parts).as_string()


def _relations(connection, *kinds):
    """The oid, the name to use in SQL and the name to use in an id, of each that the case made."""
    return connection.execute(
        """SELECT c.oid, c.oid::regclass::text, concat(nspname, '.', relname)
           FROM pg_class c JOIN pg_namespace ON pg_namespace.oid = relnamespace
           WHERE c.oid >= %s AND relpersistence <> 't' AND relkind::text = ANY (%s) ORDER BY 1""",
        [FIRST_USER_OID, list(kinds)],
    ).fetchall()


def _changed_columns(connection, change):
    """The number and the type of the column, by the oid of the table and of each child table."""
    root = connection.execute("SELECT to_regclass(%s)::oid", [change.quoted_table]).fetchone()[0]
    tables = [root]
    for table in tables:  # which grows
        children = "SELECT inhrelid FROM pg_inherits WHERE inhparent = %s"
        tables += [child for (child,) in connection.execute(children, [table])]
    columns = connection.execute(
        """SELECT attrelid, attnum, format_type(atttypid, atttypmod) FROM pg_attribute
           WHERE attrelid = ANY (%s::oid[]) AND attname = %s""",
        [tables, change.column],
    )
    return {table: (number, type_name) for table, number, type_name in columns}


def read_probes(connection, folder):
    """By consumer id, its probes. A probe is the statements of one transaction."""
    given = yaml.safe_load((folder / "probes.yaml").read_text("utf-8")) or {}
    probes = {}
    for path in folder.glob("queries/*.sql"):
        values = given.get("parameters", {}).get(path.stem, ())
        parameters = tuple(None if value is None else str(value) for value in values)
        probes[f"query:{path.stem}"] = [[Statement(path.read_text("utf-8"), parameters)]]
    for _, view, name in _relations(connection, "v"):
        probes[f"view:{name}"] = [[Statement(f"TABLE {view}")]]
    for _, view, name in _relations(connection, "m"):
        refresh = Statement(f"REFRESH MATERIALIZED VIEW {view}")
        probes[f"view:{name}"] = [[refresh, Statement(f"TABLE {view}")]]
    functions = connection.execute(
        """SELECT concat(nspname, '.', proname)
           FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
           WHERE pg_proc.oid >= %s AND nspname <> 'pg_catalog'""",
        [FIRST_USER_OID],
    )
    for (name,) in functions:
        calls = given.get("functions", {}).get(name)
        if not calls:
            raise UnsoundCase(f"probes.yaml has no statement that runs {name}")
        probes[f"function:{name}"] = [[Statement(call)] for call in calls]
    return dict(sorted(probes.items()))


class Observer:
    """Runs probes on one connection, each from the same rows and the same sequence values."""

    def __init__(self, connection, pending_type_change=None):
        self._connection, self._change = connection, pending_type_change
        self._to_convert = _changed_columns(connection, self._change) if self._change else {}
        self._sequences = [
            (oid, *connection.execute(f"SELECT last_value, is_called FROM {name}").fetchone())
            for oid, name, _ in _relations(connection, "S")
        ]
        self._start_time = None

    def observe(self, probe):
        connection, seen = self._connection, Observation()
        try:
            with connection.transaction(force_rollback=True):
                self._start_time = connection.execute("SELECT localtimestamp::text").fetchone()[0]
                seen.replies = [self._reply_to(statement) for statement in probe]
                connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
                for oid, name, _ in _relations(connection, "r"):
                    self._read_table(oid, name, seen)
        finally:
            for position in self._sequences:  # which no rollback restores
                connection.execute("SELECT setval(%s::oid, %s, %s)", position)
        return seen

    def _timeless(self, text):
        """`now()` differs between two runs, and that is no effect of the change."""
        if text is None:
            return None
        for spelling in (self._start_time, self._start_time.replace(" ", "T")):
            text = text.replace(spelling, "(now)")
        return text

    def _reply_to(self, statement):
        cursor = psycopg.RawCursor(self._connection)
        if statement.is_copy:
            shape = None
            with cursor.copy(statement.text) as output:
                rows = [(self._timeless(str(line, "utf-8")),) for line in output]
        else:
            result = cursor.execute(statement.text, statement.parameters or None).pgresult
            columns = range(result.nfields)
            shape = result.command_status, [(result.fname(c), result.ftype(c)) for c in columns]
            rows = [
                tuple(self._timeless(_decoded(result.get_value(row, c))) for c in columns)
                for row in range(result.ntuples)
            ]
        return shape, rows if statement.has_outermost_order else Counter(rows)

    def _read_table(self, oid, name, seen):
        attributes = self._connection.execute(
            """SELECT attnum, quote_ident(attname) FROM pg_attribute
               WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
            [oid],
        )
        expressions = dict(attributes.fetchall())
        if oid in self._to_convert:
            number, old_type = self._to_convert[oid]
            expressions[number] = self._converted(name, expressions[number], old_type, seen)
        as_text = ", ".join(f"({expression})::text" for expression in expressions.values())
        rows = self._connection.execute(f"SELECT {as_text} FROM ONLY {name}")
        seen.contents[name] = list(expressions), [tuple(map(self._timeless, row)) for row in rows]

    def _converted(self, table, column, old_type, seen):
        """The column as the ALTER would leave it, so that writing and altering can swap places."""
        new_type = self._change.to
        conversion = f"CAST(({self._change.using or column}) AS {new_type})"
        if self._rows_if_it_runs(f"SELECT {conversion} FROM ONLY {table}") is None:
            return column
        there_and_back = f"CAST(CAST({column} AS {new_type}) AS {old_type})"
        pairs = f"SELECT {column}::text, {there_and_back}::text FROM ONLY {table}"
        for stored, returned in self._rows_if_it_runs(pairs) or ():
            if stored != returned:
                seen.inexact_values[stored] += 1
        return conversion

    def _rows_if_it_runs(self, query):
        try:
            with self._connection.transaction():
                return self._connection.execute(query).fetchall()
        except (psycopg.DataError, psycopg.ProgrammingError):
            return None


def _decoded(value):
    return None if value is None else str(value, "utf-8")


def have_same_rows(before, after):
    """Columns are matched by number, and one that was dropped is left out."""
    for table, (kept, rows_after) in after.contents.items():
        numbers, rows_before = before.contents[table]
        positions = [numbers.index(number) for number in kept]
        narrowed = (tuple(row[position] for position in positions) for row in rows_before)
        if Counter(narrowed) != Counter(rows_after):
            return False
    return True


def _drops_of_blockers(connection, change):
    """Statements that remove whatever keeps PostgreSQL from changing the column's type."""
    for table, (number, _) in _changed_columns(connection, change).items():
        dependents = connection.execute(
            """SELECT objid, objsubid, (pg_identify_object(classid, objid, objsubid)).*
               FROM pg_depend WHERE refclassid = 'pg_class'::regclass
                 AND refobjid = %s AND refobjsubid = %s""",
            [table, number],
        )
        for oid, sub_id, kind, _, _, identity in dependents:
            if kind == "rule" and identity.startswith('"_RETURN" '):
                owner = """SELECT type, identity FROM pg_rewrite,
                           pg_identify_object('pg_class'::regclass, ev_class, 0) WHERE oid = %s"""
                view_kind, view = connection.execute(owner, [oid]).fetchone()
                yield f"DROP {view_kind} IF EXISTS {view} CASCADE"
            elif kind in ("function", "policy", "procedure", "rule", "trigger"):
                yield f"DROP {kind} IF EXISTS {identity} CASCADE"
            elif kind in ("default value", "table column"):  # which of them depends on the version
                generated = connection.execute(
                    """SELECT attrelid::regclass::text, quote_ident(attname) FROM pg_attribute
                       JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                       WHERE attgenerated <> '' AND attrelid = %s AND attnum <> %s
                         AND (pg_attrdef.oid = %s OR attnum = %s)""",
                    [table, number, oid, sub_id],
                )
                for name, column in generated:
                    yield f"ALTER TABLE {name} DROP IF EXISTS {column} CASCADE"


def apply(connection, change):
    """`applies`, or `refused` if other objects had to be dropped first."""
    try:
        connection.execute(change.statement)
    except errors.DependentObjectsStillExist:
        connection.execute(f"{change.statement} CASCADE")
    except (errors.FeatureNotSupported, errors.SyntaxError):  # older versions raise the second
        for drop in list(_drops_of_blockers(connection, change)):
            connection.execute(drop)
        connection.execute(change.statement)
    else:
        return "applies"
    return "refused"


def _connect(database):
    dsn = database.dsn()
    return psycopg.connect(dsn, options=SESSION_OPTIONS, autocommit=True, prepare_threshold=None)


@contextmanager
def loaded(server, folder):
    """A database with the case's schema. The roles that it makes go with it."""
    roles = "SELECT quote_ident(rolname) FROM pg_roles"
    earlier_roles, database = set(server.execute(roles)), server.another()
    try:
        database.execute((folder / "schema.sql").read_text("utf-8"))
        yield database
    finally:
        server.execute(f"DROP DATABASE {database.name} WITH (FORCE)")
        for (role,) in set(server.execute(roles)) - earlier_roles:
            server.execute(f"DROP ROLE {role}")


def _effect(observer, probes, earlier, untouched):
    """The worst over one consumer's probes."""
    try:
        later = [observer.observe(probe) for probe in probes]
    except psycopg.Error as error:
        if isinstance(error, errors.QueryCanceled) or error.sqlstate is None:
            raise  # a slow machine or a lost connection is no answer
        return "breaks"
    for before, after in zip(earlier, later, strict=True):
        wrote_inexact_value = before.inexact_values - untouched.inexact_values
        if before.replies != after.replies or wrote_inexact_value:
            return "changes"
        if not have_same_rows(before, after):
            return "changes"
    return "unaffected"


def answers(server, folder):
    """What belongs in the case's expected.json."""
    change = Change(**yaml.safe_load((folder / "change.yaml").read_text("utf-8")))
    with loaded(server, folder) as database:
        with _connect(database) as connection:
            probes = read_probes(connection, folder)
            observer = Observer(connection, change if change.operation == "change_type" else None)
            untouched, earlier = observer.observe([]), {}
            for name, its_probes in probes.items():
                earlier[name] = [observer.observe(probe) for probe in its_probes]
                if earlier[name] != [observer.observe(probe) for probe in its_probes]:
                    raise UnsoundCase(f"{name} gives another result each time that it runs")
            try:
                direct_change = apply(connection, change)
            except INVALID_REQUEST:
                return {"invalid": True}
        with _connect(database) as connection:  # a new one has no plans from before the change
            observer = Observer(connection)
            if not have_same_rows(untouched, observer.observe([])):
                raise UnsoundCase("the rows differ after the ALTER TABLE, with no consumer run")
            consumers = {
                name: _effect(observer, its_probes, earlier[name], untouched)
                for name, its_probes in probes.items()
            }
    return {"direct_change": direct_change, "consumers": consumers}


def _flat(answer):
    others = {key: value for key, value in answer.items() if key != "consumers"}
    return others | answer.get("consumers", {})


def differences(recorded, computed):
    recorded, computed = _flat(recorded), _flat(computed)
    return [
        f"{name} is recorded as {recorded.get(name)}, and PostgreSQL gives {computed.get(name)}"
        for name in sorted(recorded.keys() | computed.keys())
        if recorded.get(name) != computed.get(name)
    ]


def _faults_of(case, server, major, *, write):
    path = case.folder / "expected.json"
    try:
        computed = answers(server, case.folder)
    except (UnsoundCase, psycopg.Error) as error:
        return [str(error)]
    if write:
        path.write_text(json.dumps(computed, indent=2, ensure_ascii=False) + "\n", "utf-8")
        return []
    return differences(case.expected_on(major) if path.exists() else {}, computed)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="with --check, all by default")
    parser.add_argument("--check", action="store_true", help="report differences, write nothing")
    parser.add_argument("--pg", type=int, help="the major version of PostgreSQL")
    options = parser.parse_args(arguments)
    if not (options.folders or options.check):
        parser.error("name the cases to write, or give --check")
    major = options.pg or postgresql.default_major()
    cases = [Case(folder) for folder in options.folders] or all_cases()
    runnable = [case for case in cases if case.runs_on(major)]
    failed = 0
    with running_server(major) as server:
        for case in runnable:
            faults = _faults_of(case, server, major, write=not options.check)
            for fault in faults:
                print(f"{case.name}: {fault}")
            if faults:
                failed += 1
    skipped = len(cases) - len(runnable)
    print(f"PostgreSQL {major}: {len(runnable) - failed} good, {failed} not, {skipped} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
