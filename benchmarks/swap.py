"""Take a key with two child tables to bigint under writers, kill that twice, and run it again.

    python benchmarks/swap.py [--rows N] [--pause SECONDS]

It runs the `safe_sql` that `check` gives, and then the plain ALTER under the same writers. The exit
status is 1 if a write failed or was lost, a kill missed its step, or the longest wait is more than
a twentieth of that under the plain ALTER. A small table is rewritten too quickly for that to hold.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sandbox.server import Server
from rehearsal_pipeline.sandbox.session import ADMIN
from rehearsal_pipeline.workspace.settings import Settings

TARGET = 1 / 20
WRITERS = 4
SCHEMA = """
    CREATE TABLE orders (id serial PRIMARY KEY, amount int NOT NULL, note text);
    CREATE TABLE items (order_id int NOT NULL REFERENCES orders, amount int NOT NULL);
    CREATE TABLE payments (
        order_id int NOT NULL REFERENCES orders ON DELETE CASCADE, amount int NOT NULL);
    CREATE INDEX ON items (order_id);
    CREATE INDEX ON payments (order_id);
"""
PLAIN = """
    BEGIN;
    ALTER TABLE orders ALTER id TYPE bigint;
    ALTER TABLE items ALTER order_id TYPE bigint;
    ALTER TABLE payments ALTER order_id TYPE bigint;
    ALTER SEQUENCE orders_id_seq AS bigint;
    COMMIT;
"""
KEYS = {"orders": "id", "items": "order_id", "payments": "order_id"}
INSERT = {"orders": "INSERT INTO orders (amount) VALUES (%s) RETURNING id"} | {
    child: f"INSERT INTO {child} (order_id, amount) VALUES (%s, %s)"
    for child in ("items", "payments")
}
UPDATE = {table: f"UPDATE {table} SET amount = %s WHERE {key} = %s" for table, key in KEYS.items()}
DELETE = {table: f"DELETE FROM {table} WHERE {key} = %s" for table, key in KEYS.items()}
HAS_SHADOW = "SELECT FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attname ~ '_new$'"
INVALID_INDEXES = "SELECT FROM pg_index WHERE NOT indisvalid"
MIGRATING = "FROM pg_stat_activity WHERE application_name = 'migration'"


@dataclass
class Writer:
    """Each transaction writes one order in all three tables. No two writers share an order."""

    dsn: str
    number: int
    orders: list
    pause: float
    last: dict = field(default_factory=dict)  # each order's amount, or None once it is deleted
    transactions: int = 0
    failed: int = 0
    longest_wait: float = 0

    def run(self, stop):
        chance = random.Random(self.number)
        chance.shuffle(self.orders)
        # A prepared statement that returns the key would fail once, under the plain ALTER too.
        with psycopg.connect(self.dsn, autocommit=True, prepare_threshold=None) as db:
            while not stop.wait(chance.uniform(0, 2 * self.pause)):
                write = chance.choice([self.insert, self.update, self.update, self.delete])
                start = time.monotonic()
                try:
                    with db.transaction():
                        order, amount = (write if self.orders else self.insert)(db, chance)
                except psycopg.Error:
                    self.failed += 1
                else:
                    self.last[order] = amount
                    self.transactions += 1
                self.longest_wait = max(self.longest_wait, time.monotonic() - start)

    def insert(self, db, chance):
        amount = chance.randrange(1, 1000)
        [(order,)] = db.execute(INSERT["orders"], [amount])
        for child in ("items", "payments"):
            db.execute(INSERT[child], [order, amount])
        return order, amount

    def update(self, db, chance):
        """Parent first, or either child first."""
        order, amount = chance.choice(self.orders), chance.randrange(1, 1000)
        for table in chance.sample(list(KEYS), len(KEYS)):
            db.execute(UPDATE[table], [amount, order])
        return order, amount

    def delete(self, db, _):
        """The payment goes by its foreign key."""
        order = self.orders.pop()
        for table in ("items", "orders"):
            db.execute(DELETE[table], [order])
        return order, None


@contextmanager
def writing(dsn, rows, pause):
    """The last order is left alone."""
    stop = threading.Event()
    writers = [Writer(dsn, n, list(range(1 + n, rows, WRITERS)), pause) for n in range(WRITERS)]
    threads = [threading.Thread(target=writer.run, args=[stop]) for writer in writers]
    for thread in threads:
        thread.start()
    try:
        while not all(writer.transactions or writer.failed for writer in writers):
            time.sleep(0.01)
        for writer in writers:
            writer.longest_wait = 0  # the others were still shuffling
        yield writers
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def stocked(server, name, rows):
    dsn = f"host={server.socket} port=5432 user={ADMIN} dbname="
    with psycopg.connect(f"{dsn}postgres", autocommit=True) as db:
        db.execute(f"CREATE DATABASE {name}")
    with psycopg.connect(dsn + name, autocommit=True) as db:
        db.execute(SCHEMA)
        fill = "INSERT INTO orders (amount, note) SELECT 0, md5(n::text)"
        db.execute(f"{fill} FROM generate_series(1, %s) n", [rows])
        for child in ("items", "payments"):
            db.execute(f"INSERT INTO {child} SELECT id, 0 FROM orders")
        db.execute("VACUUM ANALYZE")
    return dsn + name


def psql(server, dsn, script):
    command = [server.installation.bin / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", script]
    return subprocess.Popen(
        [*command, f"{dsn} application_name=migration"], stderr=subprocess.PIPE, text=True
    )


def wait_for(db, query, process):
    while not db.execute(query).rowcount:
        if process.poll() is not None:
            raise SystemExit(process.communicate()[1] or "The script ended before it was killed.")
        time.sleep(0.01)


def kill(db, process):
    process.kill()
    process.communicate()
    while db.execute(f"SELECT pg_terminate_backend(pid) {MIGRATING}").rowcount:
        time.sleep(0.01)


def killed_and_resumed(server, dsn, script, rows):
    """What each kill left unfinished."""
    with psycopg.connect(dsn, autocommit=True) as db, psycopg.connect(dsn) as holder:
        process = psql(server, dsn, script)
        wait_for(db, HAS_SHADOW, process)
        # However quick the backfill is, it cannot end while we hold its last row.
        holder.execute("SELECT FROM orders WHERE id = %s FOR UPDATE", [rows])
        some = f"id BETWEEN {rows // 3} AND {rows // 3 + 50} AND amount = 0"
        wait_for(db, f"SELECT FROM orders WHERE {some} AND id_rehearsal_new > 0", process)
        kill(db, process)
        holder.rollback()
        [(unfilled,)] = db.execute("SELECT count(*) FROM orders WHERE id_rehearsal_new IS NULL")

        # Nor can an index build end while we hold an older snapshot.
        holder.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        process = psql(server, dsn, script)
        wait_for(db, INVALID_INDEXES, process)
        kill(db, process)
        holder.rollback()
        invalid = db.execute(INVALID_INDEXES).rowcount

    process = psql(server, dsn, script)
    if errors := process.communicate()[1] * bool(process.returncode):
        raise SystemExit(errors)
    return {"unfilled rows at the first kill": unfilled, "invalid indexes at the second": invalid}


def faults_in(dsn, rows, writers):
    wanted = dict.fromkeys(range(1, rows + 1), 0)
    for writer in writers:
        wanted |= writer.last
    wanted = {(order, amount) for order, amount in wanted.items() if amount is not None}
    lost = narrow = 0
    with psycopg.connect(dsn) as db:
        for table, key in KEYS.items():
            stored = db.execute(f"SELECT {key}, amount FROM {table}")
            narrow += stored.description[0].type_display != "int8"
            lost += len(wanted ^ set(stored))
        left = db.execute(f"{HAS_SHADOW} UNION ALL {INVALID_INDEXES}").rowcount
    return {
        "failed writes": sum(writer.failed for writer in writers),
        "lost writes": lost,
        "keys that are not bigint": narrow,
        "objects left over": left,
    }


def safe_sql(folder):
    queries = ";\n".join([*INSERT.values(), *UPDATE.values(), *DELETE.values()])
    for name, text in {"schema.sql": SCHEMA, "plain.sql": PLAIN, "queries.sql": queries}.items():
        (folder / name).write_text(text)
    settings = Settings(root=folder, source=("schema.sql",), queries=("queries.sql",))
    proof = check_change(str(folder / "plain.sql"), settings, None)
    if not proof.offer.safe_form:
        raise SystemExit("\n".join(map(in_words, proof.offer.why_no_safe_form)))
    return proof.offer.safe_form.sql, proof.evidence.postgres_major


def swap(server, script, rows, pause):
    dsn = stocked(server, "swap", rows)
    with writing(dsn, rows, pause) as writers:
        start = time.monotonic()
        found = killed_and_resumed(server, dsn, script, rows)
        found["seconds"] = time.monotonic() - start
    found["transactions"] = sum(writer.transactions for writer in writers)
    found["longest wait"] = max(writer.longest_wait for writer in writers)
    return found | faults_in(dsn, rows, writers)


def plain(server, script, rows, pause):
    """It may deadlock with a writer, and lose. Then it is run again, as a person would."""
    dsn = stocked(server, "plain", rows)
    with writing(dsn, rows, pause) as writers:
        attempts, is_finished = 0, False
        while not is_finished and attempts < 20:
            process = psql(server, dsn, script)
            process.communicate()
            attempts, is_finished = attempts + 1, process.returncode == 0
    return {
        "plain attempts": attempts,
        "plain finished": is_finished,
        "plain failed writes": sum(writer.failed for writer in writers),
        "plain longest wait": max(writer.longest_wait for writer in writers),
    }


def measure(rows, pause):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sql, major = safe_sql(folder)
        (folder / "safe.sql").write_text(sql)
        server = Server(postgresql.locate(major), 60)
        try:
            found = swap(server, folder / "safe.sql", rows, pause)
            return found | plain(server, folder / "plain.sql", rows, pause)
        finally:
            server.stop()


FAULTS = ("failed writes", "lost writes", "keys that are not bigint", "objects left over")
KILLS = ("unfilled rows at the first kill", "invalid indexes at the second")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--pause", type=float, default=0.005, help="of a writer, on average")
    result = measure(**vars(parser.parse_args()))
    share = result["longest wait"] / result["plain longest wait"]
    for label, figure in (result | {"longest wait, to the plain ALTER's": share}).items():
        print(f"{label:<38}{round(figure, 3) if isinstance(figure, float) else figure}")
    is_faulty = any(result[fault] for fault in FAULTS) or not all(result[kill] for kill in KILLS)
    sys.exit(is_faulty or share > TARGET)
