"""Time `rehearsal check` of a folder of migrations, in one run with what it is compared to.

    python benchmarks/history_speed.py [newest] [growth] [--runs N] [--keep DIR]
    python benchmarks/history_speed.py whole --observer FILE [--folder DIR]

`newest` checks the last of 300, against a fresh server and all of them through psql. `growth`
checks all of 30 and all of 300. `whole` checks the last 100, against a program that is given a DSN
and the folder, and prints each migration's stalls and the faults of its down script as JSON. The
exit status is 1 if `check` finds other things than are known, or than that program does.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import check, cold_and_warm, compile_package, fresh_server, report, through_psql, timed
from workloads import history

OBSERVED = ("stalls_reads", "stalls_writes", "down_fails", "down_differs")


def write(folder, length):
    """Returns the names of those that stall."""
    (folder / "db").mkdir(parents=True)
    (folder / "rehearsal.toml").write_text('tool = "golang-migrate"\n')
    for name, up, down, _ in history(length):
        (folder / "db" / f"{name}.up.sql").write_text(f"{up}\n")
        (folder / "db" / f"{name}.down.sql").write_text(f"{down}\n")
    return {name for name, *_, stalls in history(length) if stalls}


def is_right(shown, stalling):
    """Those have a safe form, and the others are verified. Every down script restores."""
    return all(
        (each["verdict"] != "verified", bool(each["safe_sql"]), each["down"])
        == (*[each["name"] in stalling] * 2, "restores")
        for each in shown["migrations"]
    )


def newest(root, options):
    stalling = write(root, 300)
    files = [part for path in sorted(root.glob("db/*.up.sql")) for part in ("-f", path)]
    check(root, "db")
    times, agrees = [], True
    for _ in range(options.runs):
        hand, said = timed(through_psql, *files)
        cold, warm, shown = cold_and_warm(root, "db")
        times.append((hand, cold, warm))
        agrees &= not said and is_right(shown, stalling)
    report("newest of 300", times)
    return agrees


def growth(root, _):
    found = []
    for length in (30, 300):
        folder, arguments = root / str(length), ("db", "--from", "000001_step")
        stalling = write(folder, length)
        seconds, (shown, memory) = timed(partial(check, weigh_every=1), folder, *arguments)
        print(f"all of {length}: {seconds:.1f} s, {memory:.0f} MB", flush=True)
        found.append(
            (seconds, memory, len(shown["migrations"]) == length and is_right(shown, stalling))
        )
    time_grew, memory_grew = (found[1][i] / found[0][i] for i in (0, 1))
    print(f"ten times the migrations: {time_grew:.1f} times the time, {memory_grew:.1f} the memory")
    return all(agrees for *_, agrees in found)


def observed_by(observer, folder):
    with fresh_server() as (dsn, programs):
        path = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        command = [sys.executable, "-B", observer, dsn, folder]
        return json.loads(subprocess.check_output(command, env=os.environ | path))


def whole(root, options):
    write(root, 100)
    folder = options.folder.absolute() if options.folder else root / "db"
    theirs, observed = timed(observed_by, options.observer, folder)
    arguments = (folder, "--from", next(iter(observed)))
    ours, (shown, _) = timed(check, folder if options.folder else root, *arguments)
    found = {
        each["name"]: {f["rule"] for f in each["findings"] if f["rule"] in OBSERVED}
        for each in shown["migrations"]
    }
    alike = sum(found[name] == {rule for rule, _ in observed[name]} for name in observed)
    print(
        f"{len(observed)} migrations: the observer {theirs:.1f} s, check {ours:.1f} s "
        f"({ours / theirs:.2f} times); {alike} have the same findings"
    )
    return alike == len(observed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", default=["newest", "growth"])
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the inputs")
    parser.add_argument("--observer", type=Path)
    parser.add_argument("--folder", type=Path, help="a history, in place of the made-up one")
    options = parser.parse_args()
    if "whole" in options.names and not options.observer:
        parser.error("`whole` needs --observer.")
    compile_package()
    measures = {"newest": newest, "growth": growth, "whole": whole}
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).absolute()
        are_right = [measures[name](root / name, options) for name in options.names]
    print("The answers are right." if all(are_right) else "Some answer is WRONG.")
    return int(not all(are_right))


if __name__ == "__main__":
    sys.exit(main())
