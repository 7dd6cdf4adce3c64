"""`init`, the GitHub Action and the other ways into CI."""

import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml
from support.project import needs_git
from support.repositories import commit, write

from rehearsal_pipeline.programs import conda

TOP = Path(__file__).parents[2]
ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, total int, note text);"


def test_init_chooses_the_deployed_postgres_migrations_and_keeps_the_url_out(cli, tmp_path):
    goose = "-- +goose Up\nSELECT 1;"
    folders = {"db/postgres": 1, "db/mysql": 3, "tests/postgres": 3, "node_modules/x/postgres": 9}
    write(tmp_path, {f"{f}/{n}_m.sql": goose for f, size in folders.items() for n in range(size)})
    write(
        tmp_path,
        {"app/q.sql": "SELECT a FROM t", "compose.yml": "db:\n  image: postgres:16-alpine"},
    )
    done = cli(tmp_path, "init", env={"DATABASE_URL": "postgresql://u:hunter2@/db"})
    text = (tmp_path / "rehearsal.toml").read_text()
    assert tomllib.loads(text) == {
        "migrations": "db/postgres",
        "tool": "goose",
        "queries": ["app"],
        "pg_version": 16,
    }
    assert "DATABASE_URL is set, and is not used" in done.stdout
    assert "hunter2" not in text + done.stdout


def test_init_sends_migrations_in_code_to_capture(cli, tmp_path):
    write(tmp_path, {"manage.py": "", "shop/migrations/0001_initial.py": ""})
    assert "Django keeps migrations in code" in cli(tmp_path, "init").stdout
    assert "rehearsal init" in cli(tmp_path, "check").stderr


def test_the_workflow_and_the_action_pass_actionlint(tmp_path):
    programs = conda.install("actionlint", ["actionlint", "shellcheck"]) / "bin"
    example = (TOP / "examples" / "github-workflow.yml").read_text()
    files = {".github/workflows/w.yml": example.replace("YOUR-ORG/rehearsal@COMMIT", "./")}
    write(tmp_path, files | {"action.yml": (TOP / "action.yml").read_text(), ".git/HEAD": ""})
    command = [programs / "actionlint", "-shellcheck", programs / "shellcheck"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")
    steps = yaml.safe_load((TOP / "action.yml").read_text())["runs"]["steps"]
    assert not any("${{" in step.get("run", "") for step in steps)  # inputs stay text


@needs_git
def test_the_action_checks_a_pull_request_against_its_base(tmp_path):
    repository, action = tmp_path / "repository", yaml.safe_load((TOP / "action.yml").read_text())
    settings = {"rehearsal.toml": 'migrations = "db"\nqueries = ["q.sql"]'}
    commit(repository, settings | {"db/V1__old.sql": ORDERS, "q.sql": "SELECT total FROM orders"})
    commit(
        repository,
        {
            "q.sql": "SELECT 1",
            "db/V2__$(touch leak), it's.sql": "SELECT 1;\nALTER TABLE orders RENAME total TO t;",
        },
    )
    (tmp_path / "rehearsal").symlink_to(Path(sys.executable).parents[1])
    variables = {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
        "SINCE": action["inputs"]["since"]["default"],
        "MIGRATIONS": "",
        "SARIF": "found it.sarif",
    }
    done = subprocess.run(
        [
            "bash",
            "--noprofile",
            "--norc",
            "-eo",
            "pipefail",
            "-c",
            action["runs"]["steps"][-1]["run"],
        ],
        cwd=repository,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    summary = (tmp_path / "summary.md").read_text()
    assert (done.returncode, summary.splitlines()[0]) == (1, "# Rehearsal: blocked"), done.stderr
    assert "**breaks** `query:q`" in summary
    assert (
        "::error file=db/V2__$(touch leak)%2C it's.sql,line=2,title=Rehearsal%3A breaks::"
        in done.stderr
    )
    assert (repository / "found it.sarif").is_file()
    assert not list(repository.rglob("leak"))


@needs_git
def test_the_hook_and_the_gitlab_job_run_commands_that_exist(cli, tmp_path):
    [hook] = yaml.safe_load((TOP / ".pre-commit-hooks.yaml").read_text())
    job = yaml.safe_load((TOP / "examples" / "gitlab-ci.yml").read_text())["rehearsal"]
    commit(tmp_path, {"rehearsal.toml": 'migrations = "db"', "db/V1__old.sql": ORDERS})
    write(tmp_path, {"db/V1__old.sql": f"{ORDERS} DROP TABLE orders;"})
    subprocess.run(["git", "fetch", "-q", ".", "main"], cwd=tmp_path, check=True)
    for command in ([*shlex.split(hook["entry"]), *hook["args"]], shlex.split(job["script"][0])):
        done = cli(tmp_path, *command[1:], env={"GIT_INDEX_FILE": ".git/index"})
        assert (done.returncode, "edited_migration" in done.stdout) == (1, True), done.stderr
