"""`check --fix`, on real folders in real repositories."""

import json
import shutil
from types import SimpleNamespace

import pytest
from support.project import needs_git
from support.repositories import commit, git, write

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.hazards import Hazard
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.pipeline.fix import files as fix_files
from rehearsal_pipeline.pipeline.fix.errors import CannotFix
from rehearsal_pipeline.pipeline.fix.judging import findings_left_behind
from rehearsal_pipeline.sql.files.accepting import acceptances_in, sealed
from rehearsal_pipeline.workspace import edits

pytestmark = needs_git

TABLES = "CREATE TABLE orders (id int PRIMARY KEY, total int, note text);"
INDEX, DROP_INDEX = "CREATE INDEX by_total ON orders (total);", "DROP INDEX by_total; -- ours"
BUYER = "-- who bought it\nALTER TABLE orders ADD buyer int CHECK (buyer > 0);"
DROP_BUYER = "ALTER TABLE orders DROP buyer;"
GO = {"go.mod": "require github.com/golang-migrate/migrate/v4 v4.18.0", "db/01_a.up.sql": TABLES}


def contents(folder):
    paths = (p for p in sorted(folder.rglob("*")) if p.is_file() and ".git" not in p.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_steps_get_files_and_down_scripts_and_a_later_new_file_makes_room(check, tmp_path):
    commit(tmp_path, GO)
    git(tmp_path, "switch", "-qc", "work")
    new = {
        "db/02_b.up.sql": f"{BUYER}\n{INDEX}",
        "db/02_b.down.sql": f"{DROP_INDEX}\n{DROP_BUYER}",
        "db/03_c.up.sql": "CREATE TABLE later (id int);",
        "db/03_c.down.sql": "DROP TABLE later;",
    }
    commit(tmp_path, new)
    [refusal] = check("db/02_b.up.sql", "--fix")["fix"]["why_not"]
    assert "before that of 03_c, and there is no room" in refusal

    shown = check("db", "--since", "main", "--fix")
    names = ["02_b", "03_b_step_2", "04_b_step_3", "05_c"]
    assert [(m["name"], m["verdict"], m["down"]) for m in shown["migrations"]] == [
        (name, "verified", "restores") for name in names
    ]
    paths = [f"db/{name}.{way}.sql" for name in names for way in ("down", "up")]
    assert shown["fix"]["written"] == paths
    assert shown["fix"]["removed"] == ["db/03_c.down.sql", "db/03_c.up.sql"]
    after = contents(tmp_path)
    assert sorted(after) == sorted([*GO, *paths])
    assert b"-- who bought it" in after["db/02_b.up.sql"]
    assert after["db/02_b.down.sql"] == f"{DROP_BUYER}\n".encode()
    assert after["db/04_b_step_3.down.sql"] == f"{DROP_INDEX}\n".encode()
    assert b"INDEX CONCURRENTLY by_total" in after["db/04_b_step_3.up.sql"]

    again = check("db", "--since", "main", "--fix")
    assert (again["verdict"], again["fix"]["written"]) == ("verified", [])
    assert contents(tmp_path) == after


def test_steps_hide_no_open_finding_and_are_checked_together(check, tmp_path):
    up = """ALTER TABLE orders RENAME TO sales;
        ALTER TABLE sales ADD CHECK (total > 0);
        CREATE UNIQUE INDEX one_note ON sales (note);
        CREATE INDEX by_total ON sales (total);"""
    commit(tmp_path, GO | {"db/02_b.up.sql": up})
    assert check("db", "--fix")["fix"]["written"]
    assert not any(b"rehearsal: accept" in text for text in contents(tmp_path).values())
    later = check("db")
    rules = {each["rule"] for step in later["migrations"] for each in step["findings"]}
    assert (later["verdict"], later["migrations"][0]["name"]) == ("review_required", "02_b")
    assert "depends_on_rows" in rules


def test_a_finding_that_no_step_has_is_named_or_stops_the_fix():
    def proof(*rules):
        said = message("no_application")
        return SimpleNamespace(hazards=[Hazard(rule=r, reason=said, way_out=said) for r in rules])

    [note] = findings_left_behind([proof()], proof("stalls_reads", "depends_on_rows"))
    assert note.code == "fix_finding_still_holds"
    assert not any(findings_left_behind([proof("destroys_data")], proof("destroys_data")))
    with pytest.raises(CannotFix):
        list(findings_left_behind([proof()], proof("destroys_data")))


def test_a_comment_that_fix_writes_accepts_nothing_after_an_edit():
    text = f"-- rehearsal: accept destroys_data because {sealed('it is a step', DROP_BUYER)}\n"
    assert len([*acceptances_in(f"{text}-- mine\n  {DROP_BUYER}")]) == 1
    assert not any(acceptances_in(f"{text}{DROP_BUYER} DROP TABLE orders;"))


def test_a_fault_in_writing_is_a_reason_and_the_verdict_stands(check, tmp_path, monkeypatch):
    commit(tmp_path, GO | {"db/02_b.up.sql": INDEX})
    monkeypatch.setattr("rehearsal_pipeline.pipeline.fix.run.rewritten", lambda *_: {}["x"])
    shown = check("db/02_b.up.sql", "--fix")
    assert (shown["verdict"], "KeyError" in shown["fix"]["why_not"][0]) == ("review_required", True)
    assert "--fix" not in shown["findings"][0]["way_out"]


def test_a_file_keeps_its_mark_and_line_ends(check, tmp_path):
    up = f"\ufeff-- +goose Up\n{INDEX}\nCREATE INDEX by_note ON orders (note);\n"
    commit(
        tmp_path, {"db/1_a.sql": f"-- +goose Up\n{TABLES}", "db/2_b.sql": up.replace("\n", "\r\n")}
    )
    shown = check("db", "--fix")
    assert (shown["verdict"], shown["fix"]["written"]) == ("verified", ["db/2_b.sql"])
    data = (tmp_path / "db/2_b.sql").read_bytes()
    assert data.startswith("\ufeff-- +goose NO TRANSACTION\r\n".encode())
    assert data.count(b"\n") == data.count(b"\r\n")
    assert data.count(b"DROP INDEX CONCURRENTLY") == 2  # a down section was derived


def test_only_the_changeset_that_stalls_is_replaced(check, tmp_path):
    merged = f"--liquibase formatted sql\n--changeset ann:1\n{TABLES}\n\n"
    last = "--changeset ann:3\nCREATE TABLE later (id int);\n--rollback DROP TABLE later;\n"
    commit(tmp_path, {"db/log.sql": merged})
    git(tmp_path, "switch", "-qc", "work")
    stalling = f"--changeset ann:2 context:live\n{BUYER}\n--rollback {DROP_BUYER}\n\n"
    commit(tmp_path, {"db/log.sql": merged + stalling + last})
    shown = check("db", "--since", "main", "--fix")
    assert (shown["verdict"], shown["migrations"][0]["down"]) == ("verified", "restores")
    text = (tmp_path / "db/log.sql").read_text()
    assert text.startswith(f"{merged}--changeset ann:2 context:live split")
    assert "--changeset ann:2-step-2 context:live split" in text
    assert text.endswith(last)


def test_a_plain_file_becomes_the_script_for_psql_until_it_is_named_for_a_tool(check, tmp_path):
    commit(tmp_path, {"schema.sql": TABLES, "m.sql": INDEX})
    offered = check("m.sql", "--source", "schema.sql", "--out", "out")
    assert (tmp_path / "out/safe.sql").read_text() == offered["safe_sql"]
    shown = check("m.sql", "--source", "schema.sql", "--fix", "--out", "out")
    assert (shown["verdict"], shown["findings"], shown["safe_form"]) == ("verified", [], None)
    assert (tmp_path / "m.sql").read_text() == offered["safe_sql"]
    assert not (tmp_path / "out/safe.sql").exists()
    write(tmp_path, dict.fromkeys(["copy.sql", "V1__copy.sql"], offered["safe_sql"]))
    assert check("copy.sql", "--source", "schema.sql", "--tool", "flyway")["tool"] is None
    assert check("V1__copy.sql", "--source", "schema.sql")["tool"] == "Flyway"


def untracked(top):
    git(top, "rm", "-qf", "--cached", "db/02_b.up.sql")


def edited_unseen(top):
    git(top, "update-index", "--assume-unchanged", "db/02_b.up.sql")
    write(top, {"db/02_b.up.sql": f"{INDEX} -- mine"})


def linked(top):
    (top / "db/02_b.up.sql").rename(top / "real.sql")
    (top / "db/02_b.up.sql").symlink_to("../real.sql")
    commit(top, {})


@pytest.mark.parametrize(
    "spoil", [untracked, edited_unseen, linked, lambda top: shutil.rmtree(top / ".git")]
)
def test_only_what_git_has_as_it_is_may_be_replaced(tmp_path, spoil):
    commit(tmp_path, {"db/02_b.up.sql": "-- committed"})
    git(write(tmp_path, {"db/02_b.up.sql": INDEX}), "add", "--all")
    changes = {tmp_path / "db/02_b.up.sql": b"new", tmp_path / "db/03_new.up.sql": b"new"}
    assert list(edits.obstacles(changes)) == []
    spoil(tmp_path)
    assert [each.code for each in edits.obstacles(changes)] == ["fix_not_held"]


def of_no_known_tool(top):
    gone = dict.fromkeys([*GO, "db/02_b.up.sql"])
    commit(top, gone | {"db/1_a.sql": TABLES, "db/2_b.sql": INDEX})


def of_drizzle(top):
    journal = {"entries": [{"tag": "01_a.up", "when": 1}, {"tag": "02_b.up", "when": 2}]}
    commit(top, {"db/meta/_journal.json": json.dumps(journal)})


REFUSALS = {
    "git does not hold db/02_b.down.sql": lambda top: write(top, {"db/02_b.down.sql": "SELECT 1"}),
    "main has it already": lambda top: git(top, "switch", "-qc", "work"),
    "writes rows": lambda top: commit(top, {"db/02_b.down.sql": "UPDATE orders SET total = 0"}),
    "sqlx or psql": of_no_known_tool,
    "Drizzle runs all files in one transaction": of_drizzle,
}


@pytest.mark.parametrize("said", REFUSALS)
def test_a_refusal_says_why_and_changes_nothing(check, tmp_path, said):
    commit(tmp_path, GO | {"db/02_b.up.sql": INDEX})
    REFUSALS[said](tmp_path)
    before, shown = contents(tmp_path), check("db", "--fix")
    assert said in " ".join(shown["fix"]["why_not"])
    assert (shown["verdict"], shown["fix"]["written"]) == ("review_required", [])
    assert contents(tmp_path) == before


def test_files_that_would_not_pass_as_their_tool_sends_them_are_not_written(
    check, tmp_path, monkeypatch
):
    commit(
        tmp_path, {"db/1_a.sql": f"-- +goose Up\n{TABLES}", "db/2_b.sql": f"-- +goose Up\n{INDEX}"}
    )
    texts = fix_files._texts
    monkeypatch.setattr(
        fix_files,
        "_texts",
        lambda *given: {
            p: t.replace("+goose NO TRANSACTION", "") for p, t in texts(*given).items()
        },
    )
    before, [refusal] = contents(tmp_path), check("db", "--fix")["fix"]["why_not"]
    assert "would not pass: PostgreSQL refuses" in refusal
    assert contents(tmp_path) == before


def test_a_write_that_fails_takes_back_the_others(tmp_path):
    write(tmp_path, {"a.sql": "old", "b.sql": "old", "file": ""})
    before = contents(tmp_path)
    changes = {"b.sql": None, "a.sql": b"new", "new/up.sql": b"new", "file/up.sql": b"new"}
    with pytest.raises(EnvironmentFailure, match="Nothing was changed"):
        edits.apply({tmp_path / name: data for name, data in changes.items()}, tmp_path / "a.sql")
    assert (contents(tmp_path), (tmp_path / "new").exists()) == (before, False)
