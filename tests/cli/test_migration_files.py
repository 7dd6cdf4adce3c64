"""`check` on whole migration files."""

import json

import pytest
from markdown_it import MarkdownIt
from support.project import APPLICATION, ORDERS, settings_for

from rehearsal_pipeline.migration_tools.layouts import up_and_down
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.report.markdown import render_markdown
from rehearsal_pipeline.report.summary import check_summary

ALTER = "ALTER TABLE shop.orders"
VIEW = "CREATE VIEW shop.totals AS SELECT total FROM shop.orders;"


def checked(folder, migration, queries=None, schema=ORDERS, **settings):
    (folder / "m.sql").write_text(migration)
    return check_change(str(folder / "m.sql"), settings_for(folder, schema, queries, **settings))


def effects(shown):
    return {c["id"]: c["effect"] for c in shown["consumers"] if c["kind"] == "query"}


def lines(statements):
    return [statement["line"] for statement in statements]


def rules(shown):
    return [(finding["rule"], finding["line"]) for finding in shown["findings"]]


def test_a_file_with_a_down_section_from_the_command_to_its_report(cli, tmp_path):
    (tmp_path / "schema.sql").write_text(ORDERS + "CREATE TABLE orders (note text);")
    (tmp_path / "q.sql").write_text("SELECT note FROM public.orders")
    (tmp_path / "m.sql").write_text(
        "-- migrate:up transaction:false\n"
        "BEGIN;\nSET lock_timeout = '1s';\nSET LOCAL search_path = shop;\n"
        "ALTER TABLE orders RENAME note TO memo;\nCOMMIT;\n"
        f"{ALTER} ALTER status TYPE varchar\n-- migrate:down\n"
        f"{ALTER} RENAME memo TO note;\n{ALTER} ALTER status TYPE text;"
    )
    given = ("--source", "schema.sql", "--queries", "q.sql", "--out", "out")
    done = cli(tmp_path, "check", "m.sql", *given, "--json")
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["verdict"], shown["direct_change"]) == (0, "verified", "applies")
    assert [(change["line"], change["title"]) for change in shown["changes"]] == [
        (5, "Rename shop.orders.note to memo"),
        (7, "Change type of shop.orders.status to character varying"),
    ]
    assert (shown["down"], shown["unjudged"], shown["skipped"]) == ("restores", [], [])
    assert effects(shown) == {"query:q": "unaffected"}
    assert "RENAME memo TO note" in (tmp_path / shown["report"]).read_text()
    assert "restores the schema" in (tmp_path / "out" / "decision.md").read_text()
    assert json.loads((tmp_path / "out" / "impact.json").read_text())["objects"] == shown["objects"]

    (tmp_path / "out" / "mine.txt").touch()
    (tmp_path / "m.sql").write_text("SELECT 1;\nCREATE INDX ON shop.orders (note);")
    again = cli(tmp_path, "check", "m.sql", *given)
    assert (again.returncode, "line 2" in again.stderr.lower()) == (2, True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["mine.txt"]


def test_a_name_that_goes_to_another_column_acquits_no_consumer(tmp_path):
    queries = {
        "both": "SELECT note, status FROM shop.orders",
        "reused": "SELECT note FROM shop.orders",
        "stale": "SELECT x FROM shop.orders",
    }
    migration = f"BEGIN;\n{ALTER} RENAME note TO remark;\n{ALTER} RENAME status TO note;\nCOMMIT;"
    shown = check_summary(checked(tmp_path, migration, queries))
    assert shown["verdict"] == "blocked"
    assert "verified" not in [change["verdict"] for change in shown["changes"]]
    assert effects(shown) == {
        "query:both": "breaks",
        "query:reused": "changes",
        "query:stale": "already_broken",
    }


def test_the_readers_of_a_view_that_is_dropped_and_made_again_are_judged(tmp_path):
    migration = f"BEGIN;\nDROP VIEW shop.totals;\n{ALTER} ALTER total TYPE bigint;\n{VIEW}\nCOMMIT;"
    queries = {"viewer": "SELECT total FROM shop.totals", "stale": "SELECT x FROM shop.orders"}
    shown = check_summary(checked(tmp_path, migration, queries, ORDERS + VIEW))
    assert (shown["verdict"], shown["direct_change"]) == ("blocked", "applies")
    assert effects(shown) == {"query:viewer": "changes", "query:stale": "already_broken"}
    assert (shown["unjudged"], ("stalls_reads", 3) in rules(shown)) == ([], True)


def test_what_cannot_be_judged_is_listed_confined_and_never_quoted(tmp_path):
    is_judged = {
        "CREATE ROLE app LOGIN PASSWORD 'secret'": None,  # either way
        "INSERT INTO shop.orders (total, note) VALUES (1, 'secret')": True,
        f"{ALTER} ADD scratch int": True,
        f"{ALTER} DROP scratch": True,
        f"COPY shop.orders TO '{tmp_path}/leak'": False,
        f"\\! touch {tmp_path}/leak": False,
        "INSERT INTO shop.orders (total) VALUES ('secret')": False,
    }
    proof = checked(tmp_path, ";\n".join(is_judged), APPLICATION)
    shown = check_summary(proof)
    assert shown["verdict"] != "verified"
    listed = lines(shown["unjudged"])
    for line, expected in enumerate(is_judged.values(), 1):
        assert expected in (None, line not in listed), line
    assert not (tmp_path / "leak").exists()
    documents = [all_artifacts(proof)[name] for name in ("decision.md", "impact.json")]
    assert "secret" not in render_markdown(proof) + json.dumps(shown) + "".join(documents)


def test_a_down_script_that_cannot_be_run_here_is_not_said_to_restore_anything(tmp_path):
    migration = f"-- migrate:up\n{ALTER} ADD x int;\n-- migrate:down\nALTER TABLE ${{t}} DROP x;"
    proof = checked(tmp_path, migration, APPLICATION)
    shown = check_summary(proof)
    assert (shown["verdict"], shown["down"]) == ("review_required", "unjudged")
    assert [statement["script"] for statement in shown["unjudged"]] == ["down"]
    assert "placeholder" in render_markdown(proof).partition("### The way back")[2]


@pytest.mark.parametrize(
    ("migration", "why"),
    [
        ("BEGIN;\nCREATE INDEX CONCURRENTLY ON shop.orders (note); COMMIT", "transaction"),
        (f"\nSET lock_timeout = '5 secs';\n{ALTER} RENAME note TO memo", "invalid"),
        (f"SELECT 1;\n{ALTER} DROP nope", '"nope" of relation "orders" does not exist'),
        (f"\n{ALTER}\n  ADD x int,\n  DROP total;\n{ALTER} DROP note;", "depend"),
    ],
    ids=["transaction", "setting", "column", "dependent"],
)
def test_a_refusal_blocks_and_names_its_line(tmp_path, migration, why):
    shown = check_summary(checked(tmp_path, migration, APPLICATION, ORDERS + VIEW))
    assert (shown["verdict"], shown["direct_change"]) == ("blocked", "refused")
    [refused] = [statement for statement in shown["unjudged"] if statement["refused"]]
    assert (refused["line"], ("refused", 2) in rules(shown)) == (2, True)
    assert why in refused["reason"]


@pytest.mark.parametrize(
    "migration",
    [
        "CREATE TABLE t (a ${type}); DROP TABLE t",
        f"BEGIN; {ALTER} ADD x int;",
        "SET search_path = shop; ALTER TABLE orders ALTER note TYPE d",
        "ALTER TABLE pair ALTER a TYPE text, ALTER b TYPE text",
    ],
    ids=["placeholder", "uncommitted", "search_path", "inseparable"],
)
def test_what_is_doubtful_is_neither_verified_nor_refused(tmp_path, migration):
    domains = "CREATE DOMAIN d AS text; CREATE DOMAIN shop.d AS varchar(1);"
    pair = "CREATE TABLE pair (a int, b int, CHECK (a < b));"
    shown = check_summary(checked(tmp_path, migration, APPLICATION, ORDERS + domains + pair))
    assert (shown["verdict"] != "verified", shown["direct_change"]) == (True, "applies")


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


def test_values_are_not_counted_in_a_column_that_only_has_the_same_name(tmp_path, database):
    database.execute("CREATE TABLE t (a text, b text); INSERT INTO t VALUES ('1', 'x')")
    migration = """ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a;
        ALTER TABLE t ALTER a TYPE int USING a::int"""
    settings = {"source": (database.dsn(),), "count_values_in": ("public.t",)}
    shown = check_summary(checked(tmp_path, migration, APPLICATION, None, **settings))
    assert {"depends_on_rows", "refused"} & {rule for rule, _ in rules(shown)}


def test_the_catalog_is_not_expected_to_know_the_earlier_statements(shop):
    migration = f"{ALTER} ADD extra int; {ALTER} RENAME status TO a; {ALTER} RENAME a TO b"
    (shop.root / "m.sql").write_text(migration)
    proof = check_change(str(shop.root / "m.sql"), shop.workspace.settings)
    assert [gap.code for gap in proof.evidence.gaps if gap.severity != "blind_spot"] == []
    assert proof.state == "blocked"


def test_markdown_shows_the_names_of_a_lone_change_as_text(tmp_path):
    name = "@al #1 [x](//e.co) <img> `|`\n# ``` www.e.co :+1: $a$"
    schema = f'CREATE TABLE t ("{name}" int); CREATE VIEW "{name}" AS TABLE t;'
    text = render_markdown(checked(tmp_path, f'ALTER TABLE t DROP "{name}"', schema=schema))
    assert text.startswith("## Rehearsal: blocked")
    blocks = MarkdownIt().enable("table").parse(text)
    spans = [span for block in blocks for span in block.children or ()]
    assert {s.type for s in spans} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert any("@al" in span.content for span in spans)
    assert not set("".join(s.content for s in spans if s.type == "text")) & set("@#[<`|$/+")
    assert not any("@al" in block.content for block in blocks if block.type == "html_block")
