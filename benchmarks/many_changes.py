"""Time many changes through the real Dagster daemon.

    python benchmarks/many_changes.py burst [--changes 20]
    python benchmarks/many_changes.py sweep [--changes 1000]
    python benchmarks/many_changes.py review [--changes 1000]

`burst` drops the requests into the inbox at once, and signs each packet as it appears. `sweep`
sweeps twice, first with nothing remembered, and signs one packet in the middle of the first.
`review` times the list and a change's page against `rehearsal status`. The exit status is 1 unless
every change ends as it should.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.model.records.request import RenameRequest
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.workspace.settings import load_settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

TABLES = 20
PATIENCE_SECONDS = 3 * 3600
CONFIG = 'source = ["schema.sql"]\nqueries = ["queries"]\ncatalog = "catalog"\nwrite_back = true\n'
LAUNCH = """mutation { launchRun(executionParams: {selector: {
  repositoryLocationName: "rehearsal", repositoryName: "__repository__", jobName: "sweep"}}) {
  ... on LaunchRunSuccess { run { runId } } } }"""
RUNS = "{ runsOrError { ... on Runs { results { runId jobName status startTime endTime } } } }"


def described(table):
    urn = f"urn:li:dataset:(urn:li:dataPlatform:postgres,store.app.{table},PROD)"
    number = {"type": {"com.linkedin.schema.NumberType": {}}}
    schema = {
        "schemaName": table,
        "platform": "urn:li:dataPlatform:postgres",
        "version": 0,
        "hash": "",
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        "fields": [
            {"fieldPath": name, "type": number, "nativeDataType": "INTEGER"}
            for name in ("id", "amount", "tax")
        ],
    }
    owners = {"owners": [{"owner": "urn:li:corpuser:owner", "type": "TECHNICAL_OWNER"}]}
    for name, value in (("schemaMetadata", schema), ("ownership", owners)):
        yield upsert(urn, name, value)


def upsert(urn, aspect, value):
    return {
        "entityType": urn.split(":")[2],
        "entityUrn": urn,
        "changeType": "UPSERT",
        "aspectName": aspect,
        "aspect": {"json": value},
    }


def make_project(root):
    tables = [f"t{number:02}" for number in range(TABLES)]
    columns = "(id int PRIMARY KEY, amount int NOT NULL, tax int)"
    catalog = [item for table in tables for item in described(table)]
    catalog.append(upsert("urn:li:corpuser:owner", "corpUserInfo", {"active": True}))
    files = {
        "rehearsal.toml": CONFIG,
        "schema.sql": "CREATE SCHEMA app;\n"
        + "".join(f"CREATE TABLE app.{table} {columns};\n" for table in tables),
        "catalog/catalog.json": json.dumps(catalog),
        "allowed_signers": f"owner {ssh.make_key(root / 'key')}\n",
        **{f"queries/{t}.sql": f"SELECT id, amount FROM app.{t} ORDER BY id\n" for t in tables},
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return Workspace(load_settings(root / "rehearsal.toml"))


def rename(number, column="amount"):
    return RenameRequest(
        operation="rename_column",
        schema_name="app",
        table=f"t{number % TABLES:02}",
        column=column,
        to=f"gross_{number}",
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def daemon(root):
    """Yields a function that asks the webserver."""
    port = free_port()

    def ask(query):
        body, headers = json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}/graphql", body, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)["data"]

    command = [sys.executable, "-m", "rehearsal_pipeline", "ui", "--port", str(port)]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as ui:
        try:
            ui.stdout.readline()
            yield ask
        finally:
            ui.terminate()


def wait_for(condition, every=1):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        if time.monotonic() > deadline:
            sys.exit("It did not finish.")
        time.sleep(every)
    return found


def runs(ask):
    return ask(RUNS)["runsOrError"]["results"]


def sign(workspace, change):
    digest = StoredChange(workspace, change).proof().packet.digest
    submissions.add_signature(workspace, change, ssh.sign(digest, workspace.settings.root / "key"))


def states(workspace):
    changes = workspace.store.journal.changes()
    return {change: StoredChange(workspace, change).proof().state for change in changes}


def burst(workspace, number):
    """Every tenth names no column, and a query of every tenth is edited before it is signed."""
    root, requests, wanted = workspace.settings.root, {}, {}
    for n in range(number):
        request = rename(n, "absent" if n % 10 == 4 else "amount")
        requests[request.change_id] = request
        wanted[request.change_id] = {4: "invalid", 9: "blocked"}.get(n % 10, "verified")

    def is_settled():
        now = states(workspace)
        for change in (change for change, state in now.items() if state == "awaiting_approval"):
            if wanted[change] == "blocked":
                with (root / f"queries/{requests[change].table}.sql").open("a") as query:
                    query.write(", amount\n")
            sign(workspace, change)
        under_way = {"submitted", "awaiting_approval", "approved"}
        return len(now) == number and not under_way & set(now.values())

    with daemon(root) as ask:
        start = time.monotonic()
        for change, request in requests.items():
            fields = {"table": request.relation, "column": request.column, "to": request.to}
            content = json.dumps({"operation": request.operation, **fields})
            (workspace.inbox / f"{change}.json").write_text(content)
        wait_for(is_settled, every=2)
        took = time.monotonic() - start
        started = Counter(run["jobName"] for run in runs(ask))
    ended = states(workspace)
    written = json.loads((root / "catalog/decisions.rehearsal.json").read_text())
    documents = sum(item["aspectName"] == "documentInfo" for item in written)
    print(f"{number} changes in {took:.0f} s: {dict(Counter(ended.values()))}")
    print(f"Runs: {dict(started)}. Decision documents: {documents}")
    faults = verify(workspace, list(ended)).faults
    return ended == wanted and documents == Counter(wanted.values())["verified"] and not faults


def fill(workspace, number):
    """One change to each table is planned. The rest are copies, which the sweep cannot tell."""
    store, changes = workspace.store, []
    for n in range(number):
        request = rename(n % TABLES)
        if n < TABLES:
            changes.append(submissions.submit(workspace, request).change)
            for stage in ("evidence", "impact", "packet"):
                run_stage(workspace, request.change_id, stage)
            continue
        changes.append(f"{request.change_id}-{n}")
        for entry in store.journal.entries(request.change_id):
            store.journal.append(changes[-1], entry.stage, entry.record, entry.attachments)
    return changes


def sweep(workspace, number):
    root, changes = workspace.settings.root, fill(workspace, number)
    wanted = {c: "blocked" if c.startswith("t07") else "awaiting_approval" for c in changes}
    (root / "queries/t07.sql").write_text("SELECT amount FROM app.t07\n")

    def approve(change):
        start, wanted[change] = time.monotonic(), "verified"
        sign(workspace, change)
        signed = time.monotonic() - start
        wait_for(lambda: StoredChange(workspace, change).proof().state != "approved")
        return f"signed in {signed:.1f} s, verified in {time.monotonic() - start:.0f} s"

    def took(run_id):
        [run] = (run for run in runs(ask) if run["runId"] == run_id)
        return run["endTime"] and run["endTime"] - run["startTime"]

    with daemon(root) as ask:
        print(f"An approval with no sweep running: {approve(changes[0])}", flush=True)
        first = ask(LAUNCH)["launchRun"]["run"]["runId"]
        wait_for(lambda: len(list(workspace.home.glob("cache/clean/*"))) > number / 3)
        print(f"An approval during the sweep: {approve(changes[-1])}", flush=True)
        overlapped = not took(first)
        print(f"First sweep of {number:,}: {wait_for(lambda: took(first), 5):.0f} s", flush=True)
        second = ask(LAUNCH)["launchRun"]["run"]["runId"]
        print(f"Second, with the same inputs: {wait_for(lambda: took(second), 2):.0f} s")
        started = Counter(run["jobName"] for run in runs(ask))
    ended = states(workspace)
    unchecked = [change for change in changes if StoredChange(workspace, change).proof().unchecked]
    print(f"{dict(Counter(ended.values()))}, {len(unchecked)} unchecked. Runs: {dict(started)}")
    return ended == wanted and overlapped and not unchecked and started["sweep"] == 2


def review(workspace, number):
    root, changes = workspace.settings.root, fill(workspace, number)
    command = [sys.executable, "-m", "rehearsal_pipeline"]
    start = time.monotonic()
    subprocess.run([*command, "status"], cwd=root, stdout=subprocess.DEVNULL, check=True)
    status = time.monotonic() - start
    print(f"rehearsal status: {status:.1f} s")
    port, pages = free_port(), {}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def took(path):
        start = time.monotonic()
        with opener.open(f"http://127.0.0.1:{port}{path}") as reply:
            pages[path] = reply.read().decode()
        return time.monotonic() - start

    command += ["review", "--port", str(port)]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            print(f"The first list, with nothing remembered: {took('/'):.1f} s")
            for path in ("/", "/?table=app.t07", f"/changes/{changes[0]}"):
                seconds = statistics.median(took(path) for _ in range(9))
                print(f"{path}: {seconds:.2f} s, or 1/{status / seconds:.0f} of status")
        finally:
            server.terminate()
    return f"{number // TABLES:,} of {number:,} changes" in pages["/?table=app.t07"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=("burst", "sweep", "review"))
    parser.add_argument("--changes", type=int)
    given = parser.parse_args()
    measure, usual = {"burst": (burst, TABLES), "sweep": (sweep, 1000), "review": (review, 1000)}[
        given.what
    ]
    number = given.changes or usual
    if number > TABLES if given.what == "burst" else number % TABLES or number < TABLES:
        parser.error(f"A burst has at most {TABLES} changes, the others a multiple of {TABLES}.")
    with tempfile.TemporaryDirectory(prefix="rehearsal-many-") as folder:
        is_right = measure(make_project(Path(folder)), number)
    print("Every change ended as it should." if is_right else "Some change ended wrongly.")
    sys.exit(0 if is_right else 1)


if __name__ == "__main__":
    main()
