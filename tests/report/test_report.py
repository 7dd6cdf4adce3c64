import io
from html.parser import HTMLParser

from markdown_it import MarkdownIt
from rich.console import Console
from support.project import check, rename

from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.terminal import show_proof
from rehearsal_pipeline.report.wording import in_words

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
        "Every row is kept",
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
