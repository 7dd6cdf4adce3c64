"""Read a large server log, and compare its time and memory with those of only reading its lines.

    python benchmarks/large_log.py [--megabytes 1000] [--shapes 10000] [--format stderr]

It exits with 1 if the reader needs 500 MB or more, or does not find each shape and each call.
"""

import argparse
import csv
import io
import json
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

from rehearsal_pipeline.stages.evidence.queries.query_files import query_files
from rehearsal_pipeline.workspace.settings import Settings

LIMIT_MB = 500
TIME = "2026-01-05 10:00:00.000 UTC"


def statement(shape: int, chance: random.Random) -> str:
    """No two are the same text: each has its own values, and its own trace in its comment."""
    table, column, number = f"table_{shape // 20}", f"column_{shape % 20}", chance.getrandbits(40)
    ids = ", ".join(str(number + n) for n in range(1 + number % 4))
    sql = (
        f"SELECT t.id, t.created_at, t.{column}\nFROM {table} t\n"
        f"WHERE t.owner = 'user {number}' ORDER BY t.created_at DESC LIMIT 50",
        f'SELECT "{table}"."{column}" FROM "{table}" WHERE "{table}"."id" IN ({ids})',
        f"UPDATE {table} SET {column} = {number}, updated_at = now() WHERE id = {number + 1}",
        f"INSERT INTO {table} (id, {column}, note) VALUES ({number}, 1.5, 'it''s {number}')",
    )[shape % 4]
    return f"{sql} /*action='show',controller='{table}',traceparent='00-{number:032x}-01'*/"


def record(kind: str, sql: str) -> str:
    message = f"duration: 0.412 ms  statement: {sql}"
    if kind == "stderr":
        return f"{TIME} [4242] web@shop LOG:  " + message.replace("\n", "\n\t") + "\n"
    if kind == "jsonlog":
        fields = {"timestamp": TIME, "user": "web", "error_severity": "LOG", "message": message}
        return json.dumps(fields) + "\n"
    rest = io.StringIO()
    csv.writer(rest, lineterminator="\n").writerow([message, *[""] * 12])
    session = f'"web","shop",4242,"[local]",659a.1092,1,"idle",{TIME},3/2,0'
    return f"{TIME},{session},LOG,00000,{rest.getvalue()}"


def write_log(path: Path, kind: str, size: int, shapes: int) -> int:
    """How many statements it has."""
    chance, calls, written = random.Random(1), 0, 0
    with path.open("w") as file:
        while written < size or calls < shapes:
            written += file.write(record(kind, statement(calls % shapes, chance)))
            calls += 1
    return calls


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--shapes", type=int, default=10_000)
    parser.add_argument("--format", choices=("stderr", "csvlog", "jsonlog"), default="stderr")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "postgresql.log")
        calls = write_log(path, options.format, options.megabytes * 10**6, options.shapes)
        started = time.process_time()
        with path.open() as file:
            lines = sum(1 for _ in file)
        plain = time.process_time() - started
        [log] = query_files(Settings(root=Path(folder), queries=(path.name,))).logs.values()
        seconds = time.process_time() - started - plain
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 10**6
    found = sum(shape.calls for shape in log.shapes.values())
    print(f"{options.megabytes:,} MB of {options.format}: {lines:,} lines, {calls:,} statements")
    print(f"found {len(log.shapes):,} shapes and {found:,} calls, {log.unread_lines} lines unread")
    print(f"{seconds:.1f} s of processor time, {seconds / plain:.0f} times that of reading lines")
    print(f"{peak:.0f} MB at the peak, {peak / options.megabytes:.2f} times the log's size")
    return int(peak >= LIMIT_MB or (len(log.shapes), found) != (options.shapes, calls))


if __name__ == "__main__":
    sys.exit(main())
