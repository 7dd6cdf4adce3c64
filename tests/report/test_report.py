import io
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from support.project import check, rename, saying

from rehearsal_pipeline.defs import metadata
from rehearsal_pipeline.defs.standing import Standing
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import Finding, ImpactNotes, StatementEffect, Support
from rehearsal_pipeline.model.records.plan import Objection
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.report.markdown import render_markdown
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.terminal.change import show_proof
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.workspace.settings import Settings

HOSTILE = "<img src=x>![a](//x) ``` [red]|\x1b[2J"


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.links, self.ids = set(), set()
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        self.links.update(value for name, value in attributes if name == "href")
        self.ids.update(value for name, value in attributes if name == "id")

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_starts_with_the_verdict(verified):
    page = Elements((verified.workspace.out_folder(verified.change) / "report.html").read_text())
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert "src" not in page.attributes
    assert {link.removeprefix("#") for link in page.links} <= page.ids
    body = page.text.split("Rehearsal " + verified.change)[1]
    order = [
        "Verified",
        in_words(verified.proof.reason),
        "query:converted_carts",
        "CREATE VIEW",
        in_words(verified.proof.checks[-1].text),
    ]
    assert sorted(order, key=body.index) == order


def test_hostile_names_stay_text_in_html_markdown_and_the_terminal(tmp_path):
    query = f'SELECT "{HOSTILE}" FROM t -- </pre><script>'
    request = rename("t", HOSTILE, "www.example.org")
    proof = check(tmp_path, f'CREATE TABLE t ("{HOSTILE}" int)', {"<b>": query}, request)
    markdown = MarkdownIt().enable("table").render(all_artifacts(proof)["decision.md"])
    for page in map(Elements, (render_page(proof), markdown)):
        assert not page.tags & {"script", "img"}
        assert all(link.startswith("#") for link in page.links)
        assert HOSTILE in page.text.replace("[U+001B]", "\x1b")
        assert "query:<b>" in page.text
    terminal = io.StringIO()
    show_proof(Console(file=terminal), proof)
    assert "[red]" in terminal.getvalue()
    assert "\x1b" not in terminal.getvalue()


def test_the_graph_shows_owners_and_dashes_the_links_known_only_by_table(planned):
    page = render_page(planned.proof)
    assert (page.count('class="by-column"'), page.count('class="by-table"')) == (4, 1)
    assert "breaks · finance" in page


def test_the_signer_sees_the_checks_of_the_artifacts_and_that_nothing_has_run(planned):
    text = Elements(render_page(planned.proof)).text
    for expected in ("Not rehearsed yet", "paths_confined", planned.proof.packet.digest):
        assert expected in text
    assert "migration_applies" not in text


LOGGED = Consumer(
    id="query:logged-3fa9c0ffee",
    kind="query",
    origin="query_log",
    definition="SELECT total FROM shop.orders WHERE id = $1",
)


def current(sentence):
    """A message of today's format. A stored sentence, as from `saying`, gets no names added."""
    return message("at_place", place="q.sql", text=sentence)


def with_consumers(proof, *consumers):
    """Each breaks, and an objection names the first."""
    findings = tuple(Finding(id=c.id, effect="breaks", reason=saying("Fails.")) for c in consumers)
    support = Support(basis="plan", server_message="no such column")
    objection = Objection(rule="r", verdict="blocked", text=current(f"See {consumers[0].id}."))
    decision = proof.packet.decision.model_copy(update={"objections": (objection,)})
    return replace(
        proof,
        evidence=proof.evidence.model_copy(update={"consumers": consumers}),
        impact=proof.impact.model_copy(update={"findings": findings}),
        impact_notes=ImpactNotes(support={consumer.id: support for consumer in consumers}),
        packet=proof.packet.model_copy(update={"decision": decision}),
    )


def test_no_report_shows_a_logged_query_by_its_hash_alone(_stages):
    proof = with_consumers(_stages("planned").proof, LOGGED)
    terminal = io.StringIO()
    show_proof(Console(file=terminal), proof)
    comment = render_markdown(proof)
    [row] = metadata.of_stage(proof.impact, proof)["consumers"].records[:1]
    reports = {
        "terminal": terminal.getvalue(),
        "page": Elements(render_page(proof)).text,
        "comment": comment.replace("`", ""),
        "decision": all_artifacts(proof)["decision.md"],
        "dagster": f"{row.data} {Standing(proof, Settings()).of('packet')['reason']}",
    }
    for name, text in reports.items():
        assert f"See {LOGGED.id} ({LOGGED.definition})." in text, name
        assert text.count(LOGGED.definition) >= 2, name
        assert "PostgreSQL: no such column" in text, name


@pytest.mark.parametrize(
    ("definition", "label"),
    [
        ("-- note\n\nSELECT /* x */ a\nFROM t;", "(q.sql:3): SELECT a FROM t"),
        ("BEGIN;\nUPDATE t SET a = 'ann';\nCOMMIT;", "(q.sql:2): UPDATE t SET a = '…'"),
        (
            "SELECT first_name, last_name, address FROM t",
            "(q.sql:1): SELECT first_name, last_name, …",
        ),
        ("", "(q.sql:1)"),
    ],
)
def test_first_words_leave_out_comments_and_strings(definition, label):
    query = Consumer(id="q", kind="query", origin="query_file", path="q.sql", definition=definition)
    assert names_of(query).label("q").text == f"q {label}"


def test_a_file_of_many_queries_is_shown_by_the_first_that_is_not_safe():
    sql = "SELECT 1;\n-- name: Totals\nSELECT total FROM t;"
    query = Consumer(id="q", kind="query", origin="query_file", path="q.sql", definition=sql)
    statements = tuple(
        StatementEffect(line=line, effect=effect, reason=saying(""))
        for line, effect in ((1, "unaffected"), (3, "breaks"))
    )
    names = names_of(query, support={"q": Support(basis="plan", statements=statements)})
    assert names.label("q").text == "q (q.sql:3): SELECT total FROM t"


def test_an_id_that_only_begins_like_a_known_one_is_left_alone():
    sentence = f"{LOGGED.id}0 and urn:li:query:other"
    assert names_of(LOGGED).in_words(current(sentence)) == f"q.sql: {sentence}"


def names_of(consumer, **notes):
    evidence = Evidence.model_construct(consumers=(consumer,))
    return ConsumerNames(Proof(rename(), evidence=evidence, impact_notes=ImpactNotes(**notes)))
