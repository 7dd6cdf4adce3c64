"""Small dbt projects, and dbt run as a user would run it, to judge our results independently."""

import json
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from support.forking import DBT

ANALYTICS = Path(str(files("rehearsal_pipeline.fixtures") / "analytics"))
SOURCE = "{{ source('shop', 'orders') }}"
BASICS = {
    "dbt_project.yml": "name: sample\nprofile: sample\nconfig-version: 2\n",
    "models/sources.yml": "sources:\n  - name: shop\n    tables:\n      - name: orders\n",
}


def write_project(folder, models=None, **others):
    """`others` are further files, each under a keyword that only makes it readable."""
    written = BASICS | {f"models/{name}.sql": sql for name, sql in (models or {}).items()}
    for name, text in (written | dict(others.values())).items():
        (folder / "dbt" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "dbt" / name).write_bytes(text.encode())
    return folder / "dbt"


def git_apply(project, *patches):
    for patch in patches:
        subprocess.run(["git", "apply"], cwd=project, input=patch.encode(), check=True)


def dbt_build(project, database, *flags):
    """The columns and rows of each relation that it builds."""
    output = {"type": "postgres", "host": database.socket, "port": 5432, "dbname": database.name}
    output |= {"user": "postgres", "password": "", "schema": "built"}
    profiles = project.parent / "profiles"
    profiles.mkdir(exist_ok=True)
    (profiles / "profiles.yml").write_text(
        json.dumps({"p": {"target": "t", "outputs": {"t": output}}})
    )
    command = [sys.executable, DBT.script, "build", *flags]
    command += ["--profile=p", f"--profiles-dir={profiles}", f"--target-path={profiles / 'target'}"]
    done = subprocess.run(
        [*command, f"--log-path={profiles}", "--no-version-check"],
        cwd=project,
        env=os.environ | {"DO_NOT_TRACK": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    listed = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'built'"
    return {
        name: database.execute(f"SELECT to_json(t)::text FROM built.{name} t ORDER BY 1")
        for (name,) in database.execute(listed)
    }
