"""Time `rehearsal check` beside doing the same by hand, in one run.

    python benchmarks/check_speed.py [wide] [joins] [tenfold] [--runs N] [--keep DIR]

By hand is: initdb and start a server with its default settings, load the schema with psql, run all
queries, run the ALTER TABLE, run them again, and stop. The exit status is 1 if `check` does not
name exactly the queries that fail by hand.
"""

import argparse
import compileall
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import rehearsal_pipeline
from rehearsal_pipeline.programs import postgresql

CHANGE = "ALTER TABLE app.t0 RENAME COLUMN amount TO gross"


def schema(tables, chance):
    """Each table has a sequence, a key to an earlier one and an index. Some have more."""
    yield "CREATE SCHEMA app;"
    for n in range(tables):
        parent = f" REFERENCES app.t{chance.randrange(n)}" if n else ""
        yield (
            f"CREATE TABLE app.t{n} (id serial PRIMARY KEY, parent_id int{parent}, "
            "name text NOT NULL, status varchar(20) NOT NULL DEFAULT 'new', "
            "amount numeric(12, 2), created_at timestamptz NOT NULL DEFAULT now());"
        )
        yield f"CREATE INDEX ON app.t{n} (parent_id);"
        if n % 10 == 0:
            yield f"CREATE VIEW app.v{n} AS SELECT id, name, amount FROM app.t{n};"
        if n % 20 == 0:
            yield (
                f"CREATE FUNCTION app.f{n}() RETURNS numeric LANGUAGE plpgsql AS "
                f"$$ BEGIN RETURN (SELECT sum(amount) FROM app.t{n}); END $$;"
            )


def everyday_query(table, other, chance):
    number = chance.randrange(1, 9)
    return chance.choice(
        [
            f"SELECT id, name, amount FROM app.t{table} WHERE id = {number}",
            f"SELECT id, name FROM app.t{table} WHERE status = 'new' ORDER BY id LIMIT {number}",
            f"SELECT status, sum(amount) FROM app.t{table} WHERE id > {number} GROUP BY status",
            f"SELECT a.name, b.name FROM app.t{table} a JOIN app.t{other} b ON b.parent_id = a.id",
            f"SELECT a.id, a.amount FROM app.t{table} a LEFT JOIN app.t{other} b USING (id)",
            f"UPDATE app.t{table} SET status = 'done' WHERE id = {number}",
        ]
    )


def wide(tables):
    """Ten queries for each table. One in fifty uses the table under change."""
    chance = random.Random(1)
    others = lambda: chance.randrange(1, tables)  # noqa: E731
    queries = [
        everyday_query(others() if n % 50 else 0, others(), chance) for n in range(tables * 10)
    ]
    return list(schema(tables, chance)), queries


def joins():
    """A hundred queries of 5 to 15 joins. All use the table, and every other one the column."""
    chance, queries = random.Random(1), []
    for n in range(100):
        joined = chance.sample(range(1, 40), chance.randint(5, 15))
        clauses = (
            f"JOIN app.t{t} ON t{t}.id = t{p}.id"
            for p, t in zip([0, *joined], joined, strict=False)
        )
        shown = f"t0.{'amount' if n % 2 else 'name'}, t{joined[-1]}.status"
        queries.append(f"SELECT {shown} FROM app.t0 {' '.join(clauses)} WHERE t0.id > {n % 5}")
    return list(schema(40, chance)), queries


WORKLOADS = {"wide": lambda: wide(1_000), "joins": joins, "tenfold": lambda: wide(10_000)}


def write(folder, statements, queries):
    (folder / "queries").mkdir(parents=True)
    (folder / "schema.sql").write_text("\n".join(statements))
    (folder / "all.sql").write_text("".join(f"{query};\n" for query in queries))
    for line, query in enumerate(queries, 1):
        (folder / "queries" / f"q{line}.sql").write_text(f"{query};\n")


def by_hand(folder):
    """The queries that fail only after the change."""
    programs, user = postgresql.locate(postgresql.default_major()).bin, postgresql.server_user()
    home = tempfile.mkdtemp(prefix="by-hand-", dir="/tmp")
    if user:
        os.chown(home, user["user"], user["group"])

    def run(program, *arguments, **who):
        command = [programs / program, *arguments]
        return subprocess.run(command, cwd="/", capture_output=True, text=True, check=True, **who)

    def psql(*arguments):
        said = run("psql", "-Xq", "-h", home, "-U", "postgres", *arguments).stderr
        return {f"query:q{line}" for line in re.findall(r"all\.sql:(\d+): ERROR", said)}

    control = ["-D", f"{home}/data", "-l", f"{home}/log", "-o", f"-k {home} -c listen_addresses="]
    run("initdb", "-D", f"{home}/data", "-U", "postgres", **user)
    run("pg_ctl", *control, "start", **user)
    try:
        psql("-f", folder / "schema.sql")
        before = psql("-f", folder / "all.sql")
        psql("-c", CHANGE)
        return psql("-f", folder / "all.sql") - before
    finally:
        run("pg_ctl", *control, "-m", "immediate", "stop", **user)
        shutil.rmtree(home)


def memory_of(pid):
    """Of a process and all below it, in MB. Shared pages are divided among their users."""
    try:
        size = re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
        below = [
            c
            for path in Path(f"/proc/{pid}/task").glob("*/children")
            for c in path.read_text().split()
        ]
    except OSError:
        return 0
    return (int(size[1]) / 1024 if size else 0) + sum(map(memory_of, below))


def files_in_memory(others):
    """In MB. A sandbox may keep its databases in /dev/shm, which no process is charged for."""
    return (shutil.disk_usage("/dev/shm").used - others) / 2**20


def check(folder):
    """The queries that it says break, and the most memory that it and its PostgreSQL took."""
    command = [sys.executable, "-m", "rehearsal_pipeline", "check", CHANGE, "--json"]
    command += ["--source", "schema.sql", "--queries", "queries"]
    others = shutil.disk_usage("/dev/shm").used
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    ended, sizes = threading.Event(), [0]

    def watch():
        while not ended.wait(0.25):
            sizes.append(memory_of(process.pid) + files_in_memory(others))

    threading.Thread(target=watch).start()
    shown, said = process.communicate()
    ended.set()
    assert process.returncode == 1, said.decode()
    shown = json.loads(shown)
    assert shown["reason"].endswith("beside it is verified."), shown["reason"]
    consumers = (c for c in shown["consumers"] if c["kind"] == "query")
    return {c["id"] for c in consumers if c["effect"] != "unaffected"}, max(sizes)


def timed(function, folder):
    start = time.perf_counter()
    result = function(folder)
    return time.perf_counter() - start, result


def compare(name, folder, runs):
    write(folder, *WORKLOADS[name]())
    pairs = [(timed(by_hand, folder), timed(check, folder)) for _ in range(runs)]
    hand, ours = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
    memory = max(checked[1] for _, (_, checked) in pairs)
    agrees = all(failing == checked[0] for (_, failing), (_, checked) in pairs)
    print(
        f"{name}: by hand {hand:.1f} s, check {ours:.1f} s ({ours / hand:.2f} times), "
        f"{memory:.0f} MB; {len(pairs[0][0][1])} queries break, "
        f"and check names {'exactly those' if agrees else 'OTHERS'}",
        flush=True,
    )
    return ours, memory, agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", default=list(WORKLOADS))
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the inputs")
    options = parser.parse_args()
    compileall.compile_dir(rehearsal_pipeline.__path__[0], quiet=1)  # as installing it does
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).absolute()
        found = {name: compare(name, root / name, options.runs) for name in options.names}
    if {"wide", "tenfold"} <= found.keys():
        time_grew, memory_grew = (found["tenfold"][i] / found["wide"][i] for i in (0, 1))
        print(f"ten times the size: {time_grew:.1f} times the time, {memory_grew:.1f} the memory")
    return int(not all(agrees for *_, agrees in found.values()))


if __name__ == "__main__":
    sys.exit(main())
