"""What the terminal shows of the sample shop, in each state that a user meets.

After rewording, run this file with UPDATE_SNAPSHOTS=1, and read the diff of `snapshots/`.
"""

import io
import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from rich.console import Console
from support.project import SHOP, saying

from rehearsal_pipeline.model.records.plan import Objection
from rehearsal_pipeline.model.records.results import Check
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.terminal.change import show_proof, show_receipt
from rehearsal_pipeline.report.terminal.screen import Screen
from rehearsal_pipeline.workspace.settings import load_settings

SNAPSHOTS = Path(__file__).parent / "snapshots"
COLUMNS, SCREEN_LINES = 100, 45
CHANGES = {
    "statement": "ALTER TABLE shop.orders RENAME total TO grand_total;",
    "file": """\
-- migrate:up transaction:false
-- rehearsal: accept destroys_data because the addresses are in the archive
BEGIN;
ALTER TABLE shop.orders DROP COLUMN ship_to;
CREATE INDEX ON shop.orders (status);
COMMIT;
-- migrate:down
DROP INDEX shop.orders_status_idx;
""",
}


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    @cache
    def check(name):
        file = tmp_path_factory.mktemp(name) / "migration.sql"
        file.write_text(CHANGES[name])
        return check_change(str(file), load_settings(SHOP / "rehearsal.toml"))

    return check


def printed(show, *arguments, **options):
    output = io.StringIO()
    show(Console(file=output), *arguments, **options)
    return output.getvalue()


def one_line(text):
    return " ".join(text.split())


def assert_snapshot(name, text):
    text = re.sub(r"PostgreSQL \d+", "PostgreSQL NN", text)
    text = re.sub(r"(?<=-)[0-9a-f]{8}\b|(?<=sha256:)\w+", "DIGEST", text)
    text = re.sub(r"(?<=: )/.*/(?=migration.sql)", "", text)
    path = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, "utf-8")
    assert text == path.read_text("utf-8")
    wrapped = sum(max(1, -(-len(line) // COLUMNS)) for line in text.splitlines())
    assert wrapped <= SCREEN_LINES


@pytest.mark.parametrize("name", CHANGES)
def test_a_check(checked, name):
    assert_snapshot(f"check_{name}", printed(show_proof, checked(name)))


@pytest.mark.parametrize("stage", ["planned", "verified"])
def test_a_stored_change(_stages, stage):
    assert_snapshot(stage, printed(show_proof, _stages(stage).proof, Path("out")))


def test_drift(planned):
    planned.sign()
    planned.edit("queries/order_history.sql", "DESC", "ASC")
    assert_snapshot("drifted", printed(show_proof, planned.run("approval", "context_diff")))


def test_a_receipt_that_differs(verified):
    grant = "GRANT DELETE ON shop.orders_compat TO eu_support;"
    verified.append("schema.sql", verified.proof.artifacts["migration.sql"] + grant)
    assert_snapshot("receipt", printed(show_receipt, verified.run("receipt")))


def test_verbose_leaves_nothing_out(checked):
    proof = checked("statement")
    shown, text = summary(proof), printed(show_proof, proof, verbose=True)
    expected = [
        *(c["label"] for c in shown["consumers"] if c["effect"] != "unaffected"),
        *(check["text"] for check in shown["checks"]),
        *(factor["name"] for factor in shown["risk"]["factors"]),
        *shown["limits"],
        *shown["blind_spots"],
        shown["packet_digest"],
        "AccessExclusive on shop.orders",
        "CREATE VIEW",
    ]
    assert [part for part in expected if one_line(part) not in one_line(text)] == []


@pytest.mark.parametrize("name", CHANGES)
def test_a_milder_obstacle_is_shown_beside_the_one_that_sets_the_verdict(checked, name):
    proof, packet = checked(name), checked(name).packet
    objections = (
        Objection(rule="a", verdict="blocked", text=saying("The table is off limits.")),
        Objection(rule="b", verdict="review_required", text=saying("The query log is missing.")),
    )
    decision = packet.decision.model_copy(update={"objections": objections})
    doubt = Check(name="c", outcome="unknown", text=saying("No row could be written."))
    proof = replace(
        proof,
        packet=packet.model_copy(update={"decision": decision}),
        rollback=proof.rollback.model_copy(update={"checks": (doubt,)}),
    )
    for obstacle in ("off limits", "query log is missing", "No row could be written"):
        assert obstacle in one_line(printed(show_proof, proof))


def test_a_long_list_keeps_some_of_each_kind_and_counts_the_rest():
    rows = [("breaks", f"b{n}") for n in range(30)] + [("changes", "c"), ("unknown", "u")]
    text = printed(lambda console: Screen(console).rows(rows, 4))
    assert one_line(text) == (
        "breaks b0 breaks b1 changes c unknown u and 28 more (breaks); see `--verbose`"
    )
