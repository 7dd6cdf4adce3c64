"""Import a program, and then fork a copy of this process for each client."""

import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import tempfile
import time
from pathlib import Path

SLOW_TO_IMPORT = (
    "rehearsal_pipeline.pipeline.check",
    "rehearsal_pipeline.defs.in_process",
    "rehearsal_pipeline.catalog.client.files",
    "rehearsal_pipeline.catalog.client.server",
    "rehearsal_pipeline.catalog.decisions",
    "dagster._core.storage.runs",
    "dagster._core.storage.event_log",
    "dagster._core.storage.schedules",
)


def load_rehearsal():
    from rehearsal_pipeline.cli.main import main

    for name in SLOW_TO_IMPORT:
        importlib.import_module(name)
    return main


def load_dbt():
    """With arguments it is dbt's own command, and with none Rehearsal's worker."""
    os.environ["HOME"] = str(Path.cwd())
    from dbt.cli.main import cli
    from dbt_common.tests import enable_test_caching

    from rehearsal_pipeline.dbt import worker

    # A first parse compiles dbt's serializers and its own macros, which the forks then share.
    enable_test_caching()
    # The static parser would start native threads here, and a fork would wait for them for ever.
    os.environ["DBT_STATIC_PARSER"] = "false"
    files = {"dbt_project.yml": "name: warm_up\n", "models/one.sql": "select 1"}
    answer = worker.Worker(Path.cwd()).parse(files, "postgres")
    assert "error" not in answer, answer
    del os.environ["HOME"], os.environ["DBT_STATIC_PARSER"]
    return lambda: cli() if sys.argv[1:] else worker.main()


def serve(listener):
    """Returns only in a fork, with the order and the streams of its client."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no one has to wait for the watchers
    while True:
        if sys.stdin in select.select([sys.stdin, listener], [], [])[0]:
            sys.exit()
        client, _ = listener.accept()
        if os.fork() == 0:
            break
        client.close()

    # This process only watches the next, to tell the client how it ended.
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with client, client.makefile() as lines:
        _, streams, _, _ = socket.recv_fds(client, 1, 3)
        order = json.loads(lines.readline())
        if fork := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
            client.sendall(str(status).encode())
            os._exit(0)
    return order, streams


def main():
    name, listener = sys.argv[1], socket.socket(fileno=int(sys.argv[2]))
    at_start = dict(os.environ)
    program = {"rehearsal": load_rehearsal, "dbt": load_dbt}[name]()
    set_by_imports = dict(os.environ.items() - at_start.items())
    gc.freeze()

    order, streams = serve(listener)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(order["environment"] | set_by_imports)
    time.tzset()
    tempfile.tempdir = None
    os.chdir(order["folder"])
    sys.argv = [name, *order["arguments"]]
    program()


if __name__ == "__main__":
    main()
