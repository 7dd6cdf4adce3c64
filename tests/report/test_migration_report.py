"""A team's own migration on every surface, from a proof that is built by hand."""

import io
import json
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from support.migration_proof import PASSWORD, ROW, UP, migration_proof
from support.project import saying

from rehearsal_pipeline.model.hazards import Hazard
from rehearsal_pipeline.model.records.impact import ObservedStatement, ObservedTransaction
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.report.markdown import MAX_BYTES, render_markdown
from rehearsal_pipeline.report.migration.script import annotated, stretches
from rehearsal_pipeline.report.migration.timeline import held_in_words
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.summary import check_summary, summary
from rehearsal_pipeline.report.terminal.change import show_proof

NO_NOTES = {"findings": [], "consumers": [], "unjudged": [], "advice": []}


def printed(proof, **options):
    output = io.StringIO()
    show_proof(Console(file=output), proof, **options)
    return output.getvalue()


def with_impact(proof, **fields):
    return replace(proof, impact=proof.impact.model_copy(update=fields))


def test_the_json_has_each_finding_consumer_and_column_change():
    shown = check_summary(migration_proof())
    stall, rows, loss, down = shown["findings"]
    assert stall == {
        "rule": "stalls_reads",
        "table": "shop.orders",
        "line": 4,
        "reason": "It is so.",
        "way_out": "Do otherwise.",
        "accepted": None,
        "count_sql": None,
        "example": None,
        "difference": [],
        "rows": 1_200_000,
    }
    assert rows["count_sql"].endswith("WHERE total IS NULL")
    assert loss["accepted"].startswith("it is archived")
    assert (shown["down"], down["difference"][0][:14]) == ("differs", "+ CREATE INDEX")
    assert [(c["id"], c["line"], c["widens"], bool(c["accepted"])) for c in shown["consumers"]] == [
        ("query:by_region", 6, False, False),
        ("query:export", 6, False, True),
        ("query:all", None, True, False),
    ]
    [change] = shown["changes"]
    assert (change["line"], change["title"]) == (6, "Drop shop.orders.region")
    assert (change["verdict"], change["findings"]) == ("blocked", [loss])
    assert change.keys() >= summary(migration_proof()).keys()


def test_no_column_change_is_verified_while_its_migration_is_not():
    """A consumer has one line, though the next statement may break it too."""
    proof = migration_proof()
    moved = tuple(finding.model_copy(update={"line": 3}) for finding in proof.impact.findings)
    [change] = check_summary(with_impact(proof, findings=moved, hazards=()))["changes"]
    assert (change["consumers"], change["verdict"]) == ([], "review_required")


def test_a_refusal_is_listed_as_not_judged_and_its_down_script_as_not_run():
    why = saying("No.")
    refusal = Hazard(rule="refused", line=8, reason=why, way_out=why)
    shown = summary(with_impact(migration_proof(), refusal=why, hazards=(refusal,), unjudged=()))
    assert (shown["direct_change"], shown["down"]) == ("refused", "not_run")
    refused = {"line": 8, "statement": "CREATE ROLE reader …", "reason": "No.", "refused": True}
    assert shown["unjudged"] == [refused | {"script": "up"}]


def test_only_the_page_and_the_script_itself_have_its_rows_and_only_the_script_its_password():
    proof = migration_proof()
    artifacts, page = all_artifacts(proof), render_page(proof)
    brief = [
        printed(proof, verbose=True),
        render_markdown(proof),
        json.dumps(check_summary(proof)),
        artifacts["decision.md"],
        artifacts["impact.json"],
    ]
    assert [text for text in brief if ROW in text or PASSWORD in text] == []
    assert (ROW in page, PASSWORD in page) == (True, False)


@pytest.mark.parametrize("render", [printed, render_markdown, render_page])
def test_each_surface_has_the_script_then_the_locks_then_the_rest(render):
    text = " ".join(render(migration_proof()).split())
    order = [
        "ALTER TABLE shop.orders",
        "stalls_reads",
        "Transaction 1",
        "about 1,200,000 rows)",
        "breaks 1 and silently changes 1",
        "The down script does not restore the schema.",
        "+ CREATE INDEX by_total",
        "no_lock_timeout",
        "Accepted",
        "it is archived",
    ]
    position = 0
    for part in order:
        position = text.find(part, position)
        assert position >= 0, part


def test_a_lock_lasts_until_a_stronger_one_or_its_release_or_the_end():
    modes = [{"a": "Share", "b": "Share"}, {"a": "Share"}, {"a": "AccessExclusive"}]
    statements = [ObservedStatement(line=n, statement="", locks=m) for n, m in enumerate(modes, 1)]
    statements[2] = statements[2].model_copy(update={"scans": ("c",), "stalls": ("a",)})
    observed = (ObservedTransaction(statements=statements, committed=False),)
    proof = migration_proof()
    notes = proof.impact_notes.model_copy(update={"transactions": observed})
    [shown] = summary(replace(proof, impact_notes=notes))["transactions"]
    assert [held_in_words(lock, shown) for lock in shown["held"]] == [
        "Share on a, in lines 1 to 2. Writes wait.",
        "Share on b, in line 1. Writes wait.",
        "AccessExclusive on a, from line 3 to the rollback. "
        "Reads and writes wait while line 3 reads all of c.",
    ]


@pytest.mark.parametrize(
    "script",
    [UP, UP.replace("\n", "\r\n"), "SELECT 1; SELECT\n2; SELECT 3 -- three\n\n\n  SELECT 4"],
)
def test_the_listing_loses_nothing_and_keeps_its_numbers_wherever_a_note_stands(script):
    script = script.replace(PASSWORD, "REDACTED_BY_REHEARSAL")
    expected = {n: "".join(line.split()) for n, line in enumerate(script.split("\n"), 1)}
    for line in range(len(expected) + 2):
        passages = annotated(script, NO_NOTES | {"advice": [{"line": line}]})
        assert sum(passage.has_notes for passage in passages) == 1
        listed = dict.fromkeys(expected, "")
        for lines, _ in stretches(script, passages):
            for number, text in lines:
                listed[number] += "".join(text.split())
        assert listed == expected


def test_a_crowded_migration_fits_a_screen_and_a_comment_and_its_names_stay_text():
    name = "@al #1 [x](//e.co) <img> `|`\n# ``` www.e.co :+1: $a$"
    assert len(printed(migration_proof(copies=500)).splitlines()) <= 55
    proof = migration_proof(name * 20, name, copies=500)
    script = "".join(f'DROP TABLE "{name}";' + "\n" for _ in range(500))
    text = render_markdown(with_impact(proof, script=script))
    assert text.startswith("## Rehearsal: blocked")
    assert len(text.encode()) < MAX_BYTES
    assert "of 502 consumers" in text
    blocks = MarkdownIt().enable("table").parse(text)
    spans = [span for block in blocks for span in block.children or ()]
    assert {s.type for s in spans} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert any("@al" in span.content for span in spans)
    assert not set("".join(s.content for s in spans if s.type == "text")) & set("@#[<`|$/+")
    assert not any("@al" in block.content for block in blocks if block.type == "html_block")
