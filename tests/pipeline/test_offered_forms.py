"""What people see of a safe form, and signing one."""

import io
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console
from support.project import PROVE, Project, settings_for

from rehearsal_pipeline.migration_tools.single_file import read_file
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.history import CheckedFile
from rehearsal_pipeline.pipeline import inbox
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.pipeline.offering import as_offered
from rehearsal_pipeline.pipeline.safe_request import parse_as_safe_form
from rehearsal_pipeline.report.ci.annotations import annotations_of
from rehearsal_pipeline.report.markdown import render_markdown
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.pull_requests import migration_body
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.terminal.change import show_proof
from rehearsal_pipeline.report.wording import all_in_words
from rehearsal_pipeline.stages.request.parse import request_in

TABLE = "CREATE TABLE orders (id int PRIMARY KEY, total int, during int4range);"
SWAP = "operation: change_type\ntable: orders\ncolumn: total\nto: bigint\nstrategy: swap\n"


def outputs(proof):
    console = Console(file=io.StringIO())
    show_proof(console, proof)
    notes = annotations_of([CheckedFile("m", Path("m.sql"), proof)], [])
    texts = (render_markdown(proof), render_page(proof), *(each.text for each in notes))
    terminal = " ".join(console.file.getvalue().split())
    return terminal, *texts[:2], " ".join(texts[2:])


def test_each_output_has_the_safe_form_and_a_masked_one_is_not_offered(tmp_path):
    sql = 'CREATE INDEX "<b>@all" ON orders (total);'
    proof = check_change(sql, settings_for(tmp_path, TABLE))
    terminal, markdown, page, notes = texts = outputs(proof)
    for text in texts:
        assert "The safe form: 1 step, the same schema and no stall. It is verified." in text
        assert "It cannot run inside a transaction." in text
        assert "rehearsal submit --safe" in text
    assert all("An undo was derived" in text for text in (terminal, markdown, page))
    assert "Use the safe form, which `--fix` writes." in notes
    assert "<b>@all" not in page
    assert "Build the index `<b>@all`" in markdown
    assert proof.offer.safe_form.sql.strip() in markdown
    assert "CONCURRENTLY" not in render_markdown(proof, 2500)

    secret = "CREATE ROLE r PASSWORD 'REDACTED_BY_REHEARSAL';"
    form, undo = (replace(each, sql=secret) for each in (proof.offer.safe_form, proof.offer.undo))
    masked = replace(proof, offer=replace(proof.offer, safe_form=form, undo=undo))
    shown = summary(as_offered(masked, read_file(Path("m.sql"), sql, None, None, {})))
    assert (shown["safe_sql"], shown["undo_sql"]) == (None, None)
    assert "password" in shown["safe_form"]["why_not"][0]
    assert "--fix" not in shown["findings"][0]["way_out"]


def test_what_the_team_accepts_stays_accepted_in_the_safe_form(tmp_path):
    sql = """-- rehearsal: accept depends_on_rows because we counted
        /* -- rehearsal: accept destroys_data because this is only text */
        ALTER TABLE orders ADD CHECK (total > 0);"""
    settings = settings_for(tmp_path, TABLE, {"q": "SELECT id FROM orders"})
    request = parse_as_safe_form(sql, "m.sql", settings)
    assert [each.rule for each in request.accepts] == ["depends_on_rows"]


def test_a_safe_form_from_the_inbox_is_signed_and_verified_with_what_it_gives_up(shop, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLE_SECONDS", -1)
    shop.keep_one_query()
    shop.workspace.inbox.mkdir(parents=True, exist_ok=True)
    (shop.workspace.inbox / "i.safe.sql").write_text("CREATE INDEX i ON shop.orders (total);")
    (shop.workspace.inbox / "i.down.sql").write_text("SELECT 'a wrong one';")
    assert inbox.drain_inbox(shop.workspace, 1) == []
    [change] = shop.workspace.store.journal.changes()
    project = Project(shop.root, change)
    project.run("request", "evidence", "impact", "packet")
    project.sign()
    proof = project.run(*PROVE)
    assert proof.state == "verified"
    assert "CREATE INDEX CONCURRENTLY" in proof.artifacts["migration.sql"]
    assert "DROP INDEX" in proof.artifacts["rollback.sql"]
    assert all_in_words(proof.packet.plan.limits) == "It cannot run inside a transaction."
    assert "with psql and outside a transaction" in migration_body(proof)


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("CREATE TABLE t (n int)", "no stall to remove"),
        ("ALTER TABLE orders ADD EXCLUDE USING gist (during WITH &&)", "An exclusion constraint"),
        (SWAP, "only SQL has a safe form"),
    ],
)
def test_nothing_is_filed_without_a_safe_form(tmp_path, sql, said):
    with pytest.raises(InvalidInput, match=said):
        parse_as_safe_form(sql, "m", settings_for(tmp_path, TABLE))


def test_a_swap_is_judged_as_its_safe_form(tmp_path):
    settings = settings_for(tmp_path, TABLE, {"q": "SELECT id FROM orders WHERE total > 1"})
    proof = check_change(SWAP, settings)
    shown = summary(proof)
    assert (shown["verdict"], shown["down"]) == ("verified", "restores")
    assert shown["safe_sql"] == proof.artifacts["migration.sql"]
    assert "moves orders.total to the end" in all_in_words(proof.packet.plan.limits)
    assert "--fix" not in outputs(proof)[0]
    with pytest.raises(InvalidInput, match="only for change_type"):
        request_in(SWAP.replace("change_type", "rename_column"), "r.yaml")
