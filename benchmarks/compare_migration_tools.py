"""Run real migration tools, and compare their transactions with those that Rehearsal spells out.

    python benchmarks/compare_migration_tools.py postgresql://postgres@127.0.0.1:5432 dbmate ...

The server must be a throwaway one: the database `compared` is dropped. The tools must be on PATH,
and for Drizzle NODE_PATH must lead to `drizzle-orm` and `pg`.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from rehearsal_pipeline.migration_tools.folder import History, one_after_another, read_histories
from rehearsal_pipeline.model.sending import IN_TRANSACTION, Script
from rehearsal_pipeline.sql.files.sending import as_sent

A, B, C, D = (f"INSERT INTO notes.seen VALUES ('{name}', txid_current());" for name in "abcd")
INDEX = "CREATE INDEX CONCURRENTLY i ON notes.seen (name);"
UNDO = f"{C}\n{D}".replace("('", "('undo ")
# The files of each case, and whether they opt out of the transaction.
CASES = {
    "several statements": ([f"{A}\n{B}"], False),
    "two files": ([f"{A}\n{B}", f"{C}\n{D}"], False),
    "concurrently, alone": ([INDEX], False),
    "concurrently, among others": ([f"{A}\n{INDEX}\n{B}\n{C}"], False),
    "drop concurrently": ([f"{A}\nDROP INDEX CONCURRENTLY IF EXISTS notes.i;"], False),
    "own transaction": ([f"{A}\nBEGIN;\n{B}\nCOMMIT;\n{C}\n{D}"], False),
    "own transaction first": ([f"BEGIN;\n{A}\nCOMMIT;\n{B}\n{C}"], False),
    "commit, then concurrently": ([f"{A}\nCOMMIT;\n{INDEX}"], False),
    "commit, then a file": ([f"BEGIN;\n{A}\nCOMMIT;", f"{B}\n{C}", D], False),
    "lock": ([f"LOCK TABLE notes.seen;\n{A}"], False),
    "do block": ([f"{A}\nDO 'BEGIN NULL; END';\n{B}"], False),
    "function": ([f"{A}\nDO $$ BEGIN\nNULL;\nEND $$;"], False),
    "opted out, one": ([INDEX], True),
    "opted out, two": ([f"{A}\n{INDEX}"], True),
    "opted out, one line": ([f"{A} {B}\n{C}"], True),
}
DRIZZLE = """const db = require('drizzle-orm/node-postgres').drizzle(process.env.DATABASE_URL);
require('drizzle-orm/node-postgres/migrator').migrate(db, {migrationsFolder: 'migrations'})
  .finally(() => db.$client.end())"""
PRISMA = {
    "schema.prisma": 'datasource db {\n  provider = "postgresql"\n}\n',
    "prisma.config.js": "module.exports = {datasource: {url: process.env.DATABASE_URL}}",
    "package.json": '{"dependencies": {"prisma": "^7.4.0"}}',
}
LIQUIBASE = "liquibase --changelog-file=migrations/all.yaml"
Outcome = tuple[bool, list[str]]  # whether it succeeded, and the rows of each transaction


@dataclass(frozen=True)
class Runner:
    up: str
    down: str = ""  # undoes one file
    text: str = "{up}\n"
    opt_out: str = ""
    file: str = "migrations/{number}_a.sql"
    beside: Callable[[int], dict[str, str]] = field(default=lambda _: {})  # by the count of files


def _journal(count: int) -> dict[str, str]:
    entries = [{"tag": f"{number}_a", "when": number} for number in range(1, count + 1)]
    return {"migrations/meta/_journal.json": json.dumps({"entries": entries}), "run.js": DRIZZLE}


RUNNERS = {
    "dbmate": Runner(
        "dbmate -d migrations --no-dump-schema up",
        "dbmate -d migrations --no-dump-schema down",
        "-- migrate:up{opt_out}\n{up}\n-- migrate:down{opt_out}\n{down}\n",
        " transaction:false",
    ),
    "sql-migrate": Runner(
        "sql-migrate up",
        "sql-migrate down",
        "-- +migrate Up{opt_out}\n{up}\n-- +migrate Down{opt_out}\n{down}\n",
        " notransaction",
        beside=lambda _: {
            "dbconfig.yml": "development: {dialect: postgres, datasource: $DATABASE_URL}"
        },
    ),
    "node-pg-migrate": Runner(
        "node-pg-migrate up",
        "node-pg-migrate down",
        "-- Up Migration\n{up}\n-- Down Migration\n{down}\n",
    ),
    "drizzle": Runner("node run.js", beside=_journal),
    "prisma": Runner(
        "prisma migrate deploy",
        file="migrations/{number}_a/migration.sql",
        beside=lambda _: PRISMA,
    ),
    "supabase": Runner(
        'supabase migration up --yes --db-url "$DATABASE_URL"',
        text="{opt_out}{up}\n",
        opt_out="-- pg-delta: transaction=false\n",
        file="supabase/migrations/{number}_a.sql",
    ),
    "liquibase": Runner(
        f"{LIQUIBASE} update",
        f"{LIQUIBASE} rollback-count 1",
        "--liquibase formatted sql\n--changeset a:1{opt_out}\n{up}\n"
        "/* liquibase rollback\n{down}\n*/\n",
        " runInTransaction:false",
        file="migrations/sql/{number}_a.sql",
        beside=lambda _: {
            "migrations/all.yaml": "databaseChangeLog: [includeAll: {path: migrations/sql}]"
        },
    ),
}


class Database:
    def __init__(self, server: str) -> None:
        self.server, self.url = server, f"{server}/compared?sslmode=disable"

    def ask(self, sql: str) -> list[str]:
        with psycopg.connect(self.url) as connection:
            return [row[0] for row in connection.execute(sql)]

    def send(self, statements: Iterable[str], url: str | None = None) -> bool:
        with psycopg.connect(url or self.url, autocommit=True) as session, suppress(psycopg.Error):
            for sql in statements:
                session.execute(sql)
            return True
        return False

    def reset(self) -> None:
        anew = ["DROP DATABASE IF EXISTS compared WITH (FORCE)", "CREATE DATABASE compared"]
        self.send(anew, f"{self.server}/postgres")
        self.send(["CREATE SCHEMA notes", "CREATE TABLE notes.seen (name text, id bigint)"])

    def outcome(self, has_succeeded: bool) -> Outcome:
        names = "string_agg(name, '+' ORDER BY name)"
        return has_succeeded, self.ask(f"SELECT {names} FROM notes.seen GROUP BY id ORDER BY id")

    def run(self, command: str, folder: Path) -> bool:
        address = urlsplit(self.url)
        jdbc = f"jdbc:postgresql://{address.hostname}:{address.port}/compared"
        urls = {
            "DATABASE_URL": self.url,
            "LIQUIBASE_COMMAND_URL": f"{jdbc}?user={address.username}",
        }
        shell, variables = ["sh", "-c", command], os.environ | urls
        done = subprocess.run(shell, cwd=folder, env=variables, capture_output=True, check=False)
        return done.returncode == 0


def recorded(database: Database, history: History) -> bool:
    """Whether the version table shows that each has run."""
    tool = history.tool
    [table] = database.ask(
        f"SELECT oid::regclass::text FROM pg_class WHERE relname = '{tool.version_table}'"
    )
    versions = set(database.ask(tool.versions_query.format(table=table)))
    return all(tool.has_run(migration, versions) for migration in history.migrations)


def ways_to_send(history: History) -> Iterator[list[Script]]:
    """`check` judges each of these, and the worst result stands."""
    migrations = history.migrations
    yield [each.up for each in migrations]
    if any(each.or_batches for each in migrations):
        yield [Script(each.up.text, each.or_batches or each.up.batches) for each in migrations]
    if history.tool.has_one_transaction() and len(migrations) > 1:
        yield [Script(one_after_another([each.up for each in migrations]).text, IN_TRANSACTION)]


def compare(database: Database, name: str, case: str, top: Path) -> bool:
    runner, (ups, is_opted_out) = RUNNERS[name], CASES[case]
    opt_out = runner.opt_out if is_opted_out else ""
    files = runner.beside(len(ups)) | {
        runner.file.format(number=number): runner.text.format(up=up, down=UNDO, opt_out=opt_out)
        for number, up in enumerate(ups, 1)
    }
    for file, text in files.items():
        (top / file).parent.mkdir(parents=True, exist_ok=True)
        (top / file).write_text(text)
    [history] = read_histories(top / runner.file.partition("{")[0], name, {})
    down = history.migrations[-1].down if case in ("two files", "opted out, one") else None
    ours = []
    for scripts in ways_to_send(history):
        database.reset()
        sent = (part.sql for script in (*scripts, down) if script for part in as_sent(script))
        ours.append(database.outcome(database.send(sent)))

    database.reset()
    has_run = database.run(runner.up, top)
    is_recorded = not has_run or recorded(database, history)
    theirs = database.outcome(has_run and (not down or database.run(runner.down, top)))

    verdict = "the same" if theirs in ours else f"DIFFERS from our {ours}"
    print(f"{name}, {case}: {theirs}, {verdict}{'' if is_recorded else ', NOT RECORDED'}")
    return theirs in ours and is_recorded


def main(server: str, *names: str) -> int:
    results = []
    for name in names:
        for case, (_, is_opted_out) in CASES.items():
            if RUNNERS[name].opt_out or not is_opted_out:
                with tempfile.TemporaryDirectory() as top:
                    results.append(compare(Database(server), name, case, Path(top)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
