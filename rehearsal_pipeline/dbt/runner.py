"""Our end of the process in which dbt runs."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from graphlib import CycleError
from importlib.util import find_spec
from typing import Any

from rehearsal_pipeline.dbt import worker
from rehearsal_pipeline.dbt.graph import Graph, Node
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.model.snapshot import DbtProject

_START_SECONDS = 300  # for dbt to load and parse, on top of what each statement may take
_KEPT = ("PYTHONPATH", "PYTHONUSERBASE", "TMPDIR", "LD_LIBRARY_PATH")


class Unparsable(InvalidInput):
    """dbt cannot read the project."""


def is_installed(adapter: str) -> bool:
    return bool(find_spec("dbt") and find_spec("dbt.cli") and find_spec(f"dbt.include.{adapter}"))


class Dbt:
    def __init__(self, project: DbtProject, seeds: Mapping[str, str], timeout: float) -> None:
        if not is_installed(project.adapter):
            raise EnvironmentFailure(
                f"Reading a dbt project needs dbt-{project.adapter}. Install Rehearsal with its "
                "`dbt` extra, as in: pip install '.[dbt]'"
            )
        self.project = project
        self._seeds = seeds
        self._timeout = timeout
        self._parsed: tuple[Mapping[str, str], Graph] | None = None
        environment = {name: os.environ[name] for name in _KEPT if name in os.environ}
        environment |= {"DO_NOT_TRACK": "1", "PYTHONUTF8": "1", "PYTHONHASHSEED": "0", "TZ": "UTC"}
        environment["PGOPTIONS"] = f"-c statement_timeout={max(1, int(timeout * 1000))}"
        self._process = subprocess.Popen(
            [sys.executable, "-P", worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
            text=True,
        )

    def close(self) -> None:
        with suppress(OSError):
            self._process.communicate()

    def parse(self, edits: Mapping[str, str] = {}) -> Graph:
        """Later builds are of the project with these files written over it."""
        if self._parsed is None or self._parsed[0] != edits:
            self._parsed = None
            files = {**self.project.files, **self._seeds, **edits}
            answer = self.ask("parse", files=files, adapter=self.project.adapter)
            if "error" in answer:
                cause = " ".join(answer["error"].split())
                text = f"dbt cannot read the project: {cause.rstrip('.')}."
                if "Env var required" in cause:
                    text += " Give it a value in the setting dbt_env."
                raise Unparsable(text)
            try:
                self._parsed = dict(edits), Graph(Node(**node) for node in answer["nodes"])
            except CycleError as error:
                raise Unparsable(f"The dbt project has a cycle: {error.args[1]}.") from None
        return self._parsed[1]

    def ask(self, do: str, statements: int = 1, **arguments: Any) -> dict[str, Any]:
        """Call the worker's method `do`, allowing time for this many statements."""
        assert self._process.stdin and self._process.stdout
        # libpq's own variables could send dbt to another server.
        env = {name: text for name, text in self.project.env.items() if not name.startswith("PG")}
        seconds = _START_SECONDS + statements * self._timeout
        with suppress(BrokenPipeError):
            print(json.dumps({"do": do, "env": env, **arguments}), file=self._process.stdin)
            self._process.stdin.flush()
        if not select.select([self._process.stdout], [], [], seconds)[0]:
            raise EnvironmentFailure(f"dbt did not finish within {seconds:g} s.")
        if not (line := self._process.stdout.readline()).endswith("\n"):
            raise EnvironmentFailure(f"dbt ended unexpectedly, during `{do}`.")
        return dict(json.loads(line))
