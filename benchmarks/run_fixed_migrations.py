"""Run what `check --fix` writes through real migration tools, up and then down.

    python benchmarks/run_fixed_migrations.py postgresql://postgres@127.0.0.1:5432 dbmate ...

It needs what `compare_migration_tools.py` needs, and git and pg_dump.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from compare_migration_tools import RUNNERS, Database

from rehearsal_pipeline.migration_tools.folder import read_histories

TABLES = """CREATE TABLE notes.users (id int PRIMARY KEY);
CREATE TABLE notes.orders (id int PRIMARY KEY, total int, note text);
INSERT INTO notes.orders SELECT n, n FROM generate_series(1, 2500) n;"""
UP = """ALTER TABLE notes.orders ADD buyer int REFERENCES notes.users;
CREATE INDEX by_total ON notes.orders (total);
ALTER TABLE notes.orders ADD token uuid NOT NULL DEFAULT gen_random_uuid();
ALTER TABLE notes.orders ADD CONSTRAINT one_token UNIQUE (token);"""
DOWN = "DROP INDEX notes.by_total;\nALTER TABLE notes.orders DROP buyer, DROP token;"


def schema(database: Database) -> list[str]:
    command = ["pg_dump", "--schema-only", "--schema=notes", database.url]
    dumped = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [line for line in dumped.splitlines() if not line.startswith(("\\", "--"))]


def run(database: Database, name: str, top: Path) -> bool:
    runner, first = RUNNERS[name], f"CREATE SCHEMA IF NOT EXISTS notes;\n{TABLES}"
    files = runner.beside(2) | {
        runner.file.format(number=number): runner.text.format(up=up, down=down, opt_out="")
        for number, up, down in (("01", first, "SELECT 1;"), ("02", UP, DOWN))
    }
    files["queries.sql"] = "SELECT id, total FROM notes.orders;"
    for file, text in files.items():
        (top / file).parent.mkdir(parents=True, exist_ok=True)
        (top / file).write_text(text)
    folder = runner.file.partition("{")[0]
    checking = f"rehearsal check {folder} --tool {name} --queries queries.sql --fix --json"
    command = f"git init -q; git add -A; {checking}"
    done = subprocess.run(["sh", "-c", command], cwd=top, capture_output=True, check=False)
    fix = json.loads(done.stdout)["fix"]
    steps = len(read_histories(top / folder, name, {})[0].migrations) - 1

    database.reset()
    database.send([TABLES])
    before = schema(database)
    database.send([UP])
    after = schema(database)
    database.reset()
    results = {"written": bool(fix["written"])}
    results["up"] = database.run(runner.up, top) and schema(database) == after
    if runner.down:
        has_run = all(database.run(runner.down, top) for _ in range(steps))
        results["down"] = has_run and schema(database) == before
    print(f"{name}: {steps} migrations, {results}", *fix["why_not"])
    return all(results.values())


def main(server: str, *names: str) -> int:
    results = []
    for name in names:
        with tempfile.TemporaryDirectory() as top:
            results.append(run(Database(server), name, Path(top)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
