"""`check` on whole migration files, and the workflow that runs it on a pull request."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from support.project import ORDERS, needs_git, settings_for

from rehearsal_pipeline.model.file_check import FileCheck, UnjudgedStatement
from rehearsal_pipeline.pipeline import dry_run
from rehearsal_pipeline.pipeline.check_file import check_change
from rehearsal_pipeline.programs import conda
from rehearsal_pipeline.report.file_summary import file_summary
from rehearsal_pipeline.report.markdown import render_markdown
from rehearsal_pipeline.sql.files.sections import up_and_down

WORKFLOW = Path(__file__).parents[2] / "examples" / "github-workflow.yml"
ALTER = "ALTER TABLE shop.orders"
VIEW = "CREATE VIEW shop.totals AS SELECT total FROM shop.orders;"


def checked(folder, migration, queries=None, schema=ORDERS, **settings):
    (folder / "m.sql").write_text(migration)
    return check_change(str(folder / "m.sql"), settings_for(folder, schema, queries, **settings))


def effects(shown):
    return {c["id"]: c["effect"] for c in shown["consumers"] if c["kind"] == "query"}


def lines(statements):
    return [statement["line"] for statement in statements]


def test_each_change_meets_the_schema_that_the_earlier_ones_left(cli, tmp_path):
    (tmp_path / "schema.sql").write_text(ORDERS + "CREATE TABLE orders (note text);")
    (tmp_path / "q.sql").write_text("SELECT note FROM public.orders")
    (tmp_path / "m.sql").write_text(
        "-- migrate:up\nBEGIN;\nSET lock_timeout = '1s';\nSET LOCAL search_path = shop;\n"
        "ALTER TABLE orders RENAME note TO remark;\nCOMMIT;\n"
        f"{ALTER} RENAME remark TO memo\n-- migrate:down\nDROP TABLE shop.orders;"
    )
    given = ("--source", "schema.sql", "--queries", "q.sql", "--out", "out")
    done = cli(tmp_path, "check", "m.sql", *given, "--json")
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["verdict"], shown["direct_change"]) == (0, "verified", "applies")
    assert [change["title"] for change in shown["changes"]] == [
        "Rename shop.orders.note to remark",
        "Rename shop.orders.remark to memo",
    ]
    assert [lines(shown[key]) for key in ("changes", "unjudged", "skipped")] == [[5, 7], [], [9]]
    assert effects(shown) == {"query:q": "unaffected"}
    assert len({shown["packet_digest"], *(c["packet_digest"] for c in shown["changes"])}) == 3
    reports = [tmp_path / change["report"] for change in shown["changes"]]
    assert sorted(tmp_path.glob("out/*/report.html")) == reports

    (tmp_path / "out" / "mine.txt").touch()
    (tmp_path / "m.sql").write_text("CREATE INDEX CONCURRENTLY ON shop.orders (note);")
    again = cli(tmp_path, "check", "m.sql", *given)
    assert (again.returncode, again.stdout.split(" (")[0]) == (1, "REVIEW REQUIRED")
    assert "line 1: CREATE INDEX CONCURRENTLY ON shop.orders" in again.stdout
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["mine.txt"]


def test_a_consumer_that_one_change_breaks_does_not_acquit_the_next(tmp_path):
    queries = {"both": "SELECT note, status FROM shop.orders", "stale": "SELECT x FROM shop.orders"}
    migration = f"{ALTER} RENAME note TO remark;\n{ALTER} RENAME status TO note;"
    shown = file_summary(checked(tmp_path, migration, queries))
    first, second = shown["changes"]
    assert [c["verdict"] for c in (shown, first, second)] == ["blocked"] * 2 + ["review_required"]
    assert effects(second) == {"query:both": "unknown", "query:stale": "already_broken"}
    assert effects(shown) == {"query:both": "breaks", "query:stale": "already_broken"}
    assert "gives that name to another column" in shown["consumers"][0]["reason"]
    # The first change's patch names `status`, which the second takes away.
    assert first["consumers"][0]["patched_sql"]
    assert shown["consumers"][0]["patched_sql"] is None


def test_a_view_that_is_dropped_and_made_again_is_neither_safe_nor_a_refusal(tmp_path):
    migration = f"DROP VIEW shop.totals;\n{ALTER} ALTER total TYPE bigint;\n{VIEW}"
    queries = {"viewer": "SELECT total FROM shop.totals", "stale": "SELECT x FROM shop.orders"}
    shown = file_summary(checked(tmp_path, migration, queries, ORDERS + VIEW))
    assert (shown["verdict"], shown["direct_change"]) == ("review_required", "applies")
    assert effects(shown) == {"query:viewer": "unknown", "query:stale": "already_broken"}
    assert lines(shown["unjudged"]) == [1, 3]


def test_a_refused_change_blocks_and_ends_the_file(tmp_path):
    migration = f"{ALTER}\n  ADD x int,\n  DROP total;\n{ALTER} DROP note;"
    shown = file_summary(checked(tmp_path, migration, schema=ORDERS + VIEW))
    assert (shown["verdict"], shown["direct_change"]) == ("blocked", "refused")
    assert [(c["id"], c["effect"], c["line"]) for c in shown["consumers"]] == [
        ("view:shop.totals", "breaks", 3)
    ]
    assert lines(shown["unjudged"]) == [2, 4]
    assert "not reached" in shown["unjudged"][1]["reason"]


def test_what_cannot_be_judged_is_listed_confined_and_never_quoted(tmp_path, monkeypatch):
    monkeypatch.setattr(dry_run, "MAX_CHANGES", 1)
    statements = {
        "CREATE ROLE app LOGIN PASSWORD 'secret'": "not a rename",
        "INSERT INTO shop.orders (total, note) VALUES (1, 'secret')": "not a rename",
        f"{ALTER} ADD scratch int": "not a rename",
        f"{ALTER} DROP scratch": "itself adds this column",
        f"{ALTER} DROP IF EXISTS absent": "no such column",
        "INSERT INTO shop.orders (total) VALUES ('secret')": "fails in the sandbox",
        f"COPY shop.orders TO '{tmp_path}/leak'": "insufficient privilege",
        f"\\! touch {tmp_path}/leak": "are not run",
        f"{ALTER} RENAME note TO remark": None,
        f"{ALTER} RENAME status TO state": "At most 1",
        "ALTER ROLE app PASSWORD secret": "not a rename",
    }
    found = checked(tmp_path, ";\n".join(statements), {"now": "SELECT now()"})
    assert (found.verdict, found.changes[0].proof.state) == ("review_required", "verified")
    expected = [(line, why) for line, why in enumerate(statements.values(), 1) if why]
    for listed, (line, why) in zip(found.unjudged, expected, strict=True):
        assert (listed.line, why in listed.reason) == (line, True), listed
    assert not (tmp_path / "leak").exists()
    artifacts = json.dumps(found.changes[0].proof.artifacts)
    assert "secret" not in render_markdown(found) + json.dumps(file_summary(found)) + artifacts


@pytest.mark.parametrize(
    ("migration", "verdict", "why"),
    [
        ("BEGIN; CREATE INDEX CONCURRENTLY ON shop.orders (note); COMMIT", "blocked", "refuses"),
        (f"SET work_mem = 'much'; {ALTER} DROP note; SELECT 1", "blocked", "refuses"),
        (f"SET lock_timeout = '5 secs'; {ALTER} DROP note", "blocked", "refuses"),
        (f"{ALTER} DROP nope; SELECT 1", "blocked", '"nope" of relation "orders" does not exist'),
        ("CREATE TABLE t (a ${type}); DROP TABLE t", "review_required", "fails in the sandbox"),
        ("SET search_path = shop; ALTER TABLE orders ALTER note TYPE d", "review_required", "path"),
        ("GRANT SELECT ON shop.orders TO stranger", "review_required", "fails in the sandbox"),
        ("ALTER TABLE pair ALTER a TYPE text, ALTER b TYPE text", "review_required", "apart"),
    ],
    ids=[
        "transaction",
        "setting",
        "lone",
        "column",
        "placeholder",
        "search_path",
        "role",
        "inseparable",
    ],
)
def test_only_a_certain_refusal_blocks(tmp_path, migration, verdict, why):
    domains = "CREATE DOMAIN d AS text; CREATE DOMAIN shop.d AS varchar(1);"
    pair = "CREATE TABLE pair (a int, b int, CHECK (a < b));"
    found = checked(tmp_path, migration, schema=ORDERS + domains + pair)
    assert (found.verdict, found.changes) == (verdict, ())
    assert any(why in listed.reason for listed in found.unjudged), found.unjudged


@pytest.mark.parametrize(
    ("up", "down", "is_skipped"),
    [
        ("+goose UP", "+goose DOWN", True),
        ("+migrate Up notransaction", "+migrate Down", True),
        ("+migrate Up", "+migrate down", False),
        ("migrate:up transaction:false", "migrate:down", True),
        ("migrate:up", "migrate:Down", False),
    ],
)
def test_a_marker_counts_only_as_its_tool_spells_it(up, down, is_skipped):
    assert ("DROP" in up_and_down(f"-- {up}\nSELECT 1;\n-- {down}\nDROP TABLE t")[1]) == is_skipped


def test_a_file_with_nothing_to_judge_is_not_verified(tmp_path):
    found = checked(tmp_path, "-- nothing yet\nBEGIN; COMMIT;", schema=None)
    assert (found.verdict, found.packet_digest) == ("review_required", None)


def test_values_are_not_counted_in_a_column_that_only_has_the_same_name(tmp_path, database):
    database.execute("CREATE TABLE t (a text, b text); INSERT INTO t VALUES ('1', 'x')")
    migration = """ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a;
        ALTER TABLE t ALTER a TYPE int USING a::int, ALTER c TYPE int USING a::int"""
    settings = {"source": (database.dsn(),), "count_values_in": ("public.t",), "sample_rows": 5}
    found = checked(tmp_path, migration, schema=None, **settings)
    values = found.changes[2].proof.evidence.values
    assert (found.verdict, values) == ("review_required", "unchecked")
    assert "the same statement changes" in found.unjudged[0].reason


def test_the_catalog_is_not_expected_to_know_the_earlier_statements(shop):
    migration = f"{ALTER} ADD extra int; {ALTER} RENAME status TO a; {ALTER} RENAME a TO b"
    (shop.root / "m.sql").write_text(migration)
    found = check_change(str(shop.root / "m.sql"), shop.workspace.settings)
    gaps = [
        {(gap.code, gap.severity) for gap in c.proof.evidence.gaps if gap.severity != "blind_spot"}
        for c in found.changes
    ]
    assert gaps == [set(), {("catalog_behind", "missing")}]


def test_markdown_shows_names_as_text_and_fits_a_comment(tmp_path):
    name = "@al #1 [x](//e.co) <img> `|`\n# ``` www.e.co :+1: $a$"
    schema = f'CREATE TABLE t ("{name}" int); CREATE VIEW "{name}" AS TABLE t;'
    found = checked(tmp_path, f'ALTER TABLE t DROP "{name}"', schema=schema)
    unjudged = tuple(UnjudgedStatement(n, name * 20, name * 20) for n in range(500))
    crowded = FileCheck(name, tuple(replace(found.changes[0]) for _ in range(20)), unjudged)
    for text in map(render_markdown, (found, crowded)):
        assert text.startswith("## Rehearsal: blocked")
        assert len(text.encode()) < 65_536
        blocks = MarkdownIt().enable("table").parse(text)
        spans = [span for block in blocks for span in block.children or ()]
        assert {s.type for s in spans} <= {"text", "code_inline", "strong_open", "strong_close"}
        assert any("@al" in span.content for span in spans)
        assert not set("".join(s.content for s in spans if s.type == "text")) & set("@#[<`|$/+")
        assert not any("@al" in block.content for block in blocks if block.type == "html_block")
    assert "Not judged: 500 statements" in text


def test_the_workflow_passes_actionlint():
    programs = conda.install("actionlint", ["actionlint", "shellcheck"]) / "bin"
    command = [programs / "actionlint", "-shellcheck", programs / "shellcheck", WORKFLOW]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")
    assert "${{" not in WORKFLOW.read_text()


@needs_git
def test_the_workflow_checks_a_pull_request_against_its_base(tmp_path):
    repository, job = tmp_path / "repository", yaml.safe_load(WORKFLOW.read_text())["jobs"]["check"]

    def commit(files):
        for name, text in files.items():
            (repository / "db" / name).parent.mkdir(parents=True, exist_ok=True)
            (repository / "db" / name).write_text(text)
        identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
        for command in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm.")):
            subprocess.run(["git", *command], cwd=repository, check=True)

    old = {"migrations/V1__old.sql": "DROP TABLE t"}
    commit({"schema.sql": ORDERS, "queries/q.sql": "SELECT total FROM shop.orders", **old})
    commit(
        {
            "queries/q.sql": "SELECT 1",
            "migrations/V9__$(touch leak) it's.sql": f"{ALTER} RENAME note TO memo;",
            "migrations/V10__next.sql": f"{ALTER} DROP memo, DROP total",
            "migrations/V10__next.down.sql": "DROP TABLE t",
        }
    )
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_WORKSPACE": str(repository),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
    }
    done = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", job["steps"][-1]["run"]],
        cwd=repository,
        env=os.environ | job["env"] | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    summary = (tmp_path / "summary.md").read_text()
    assert done.returncode == 1, done.stderr
    assert [line for line in summary.splitlines() if line.startswith("## ")] == [
        "## Rehearsal: verified",
        "## Rehearsal: blocked",
    ]
    assert "**breaks** `query:q`" in summary
    assert not list(tmp_path.rglob("leak"))
