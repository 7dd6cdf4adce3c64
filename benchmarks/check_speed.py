"""Time `rehearsal check` of one rename beside doing the same by hand, in one run.

    python benchmarks/check_speed.py [joins] [wide] [tenfold] [--runs N] [--keep DIR]

By hand is: initdb and start a server with fsync off, then in one psql load the schema, run all
queries, run the ALTER TABLE and run them again. The exit status is 1 unless `check` names exactly
the queries that fail by hand, and has a patch for each.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from timing import check, cold_and_warm, compile_package, report, through_psql, timed
from workloads import joins, wide

ALTER = "ALTER TABLE app.t0 RENAME COLUMN amount TO gross"
REQUEST = "operation: rename_column\ntable: app.t0\ncolumn: amount\nto: gross\n"
ARGUMENTS = ("change.yaml", "--source", "schema.sql", "--queries", "queries")
WORKLOADS = {"joins": joins, "wide": lambda: wide(1_000), "tenfold": lambda: wide(10_000)}


def write(folder, statements, queries):
    (folder / "queries").mkdir(parents=True)
    (folder / "change.yaml").write_text(REQUEST)
    (folder / "schema.sql").write_text("\n".join(statements))
    (folder / "all.sql").write_text("".join(f"{query};\n" for query in queries))
    for line, query in enumerate(queries, 1):
        (folder / "queries" / f"q{line}.sql").write_text(f"{query};\n")


def by_hand(folder):
    """The queries that fail. None does before the change."""
    queries = ("-f", folder / "all.sql")
    said = through_psql("-f", folder / "schema.sql", *queries, "-c", ALTER, *queries)
    return {f"query:q{line}" for line in re.findall(r"all\.sql:(\d+): ERROR", said)}


def is_right(shown, failing):
    affected = [
        c for c in shown["consumers"] if c["kind"] == "query" and c["effect"] != "unaffected"
    ]
    is_mended = shown["verdict"] == "verified" and all(c["patched_sql"] for c in affected)
    return is_mended and {consumer["id"] for consumer in affected} == failing


def compare(name, folder, runs):
    write(folder, *WORKLOADS[name]())
    _, memory = check(folder, *ARGUMENTS, weigh_every=0.1)
    times, agrees = [], True
    for _ in range(runs):
        hand, failing = timed(by_hand, folder)
        cold, warm, shown = cold_and_warm(folder, *ARGUMENTS)
        times.append((hand, cold, warm))
        agrees &= is_right(shown, failing)
    ours, named = report(name, times), "exactly those" if agrees else "OTHERS"
    print(f"  {memory:.0f} MB; {len(failing)} queries break, and check names {named}", flush=True)
    return ours, memory, agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", default=list(WORKLOADS))
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the inputs")
    options = parser.parse_args()
    compile_package()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).absolute()
        found = {name: compare(name, root / name, options.runs) for name in options.names}
    if {"wide", "tenfold"} <= found.keys():
        time_grew, memory_grew = (found["tenfold"][i] / found["wide"][i] for i in (0, 1))
        print(f"ten times the size: {time_grew:.1f} times the time, {memory_grew:.1f} the memory")
    return int(not all(agrees for *_, agrees in found.values()))


if __name__ == "__main__":
    sys.exit(main())
