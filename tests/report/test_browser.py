"""The report in Chromium: by keyboard, on a phone, in print, offline, and with hostile names."""

from dataclasses import replace

import pytest
from support.browsing import CLIPPED, PHONE, unfold
from support.migration_proof import migration_proof
from support.project import saying

from rehearsal_pipeline.model.records.delivery import Delivery, PullRequest, Receipt
from rehearsal_pipeline.model.records.plan import FileEdit
from rehearsal_pipeline.model.records.results import Check, Difference
from rehearsal_pipeline.report.page import render_page

MARKUP = "\"'></pre></title></svg><img src=/fetched><script>document.title='ran'</script>"
HOSTILE = MARKUP + "\u202e" + "W" * 200
PULL = "http://127.0.0.1/shop/pulls/1"
FOLDED = """() => [...document.querySelectorAll('details :is(pre, td)')]
    .filter(e => !e.checkVisibility()).length"""


@pytest.fixture(scope="module")
def report(_stages, tmp_path_factory):
    """The shop's, with every optional section, and hostile text wherever others supply it."""
    proof = _stages("planned").proof
    edit = FileEdit(path=HOSTILE, before="-- note\nselect total\n", after=f"select {HOSTILE}\n")
    hostile = {"reason": saying(HOSTILE), "needs_full_refresh": True}
    patches = tuple(
        proof.packet.plan.patch_of(f.id).model_copy(update={"edits": (edit,)})
        for f in proof.impact.findings
    )
    plan = proof.packet.plan.model_copy(update={"patches": patches})
    findings = (f.model_copy(update=hostile) for f in proof.impact.findings)
    named = {"name": HOSTILE, "owners": (HOSTILE,)}
    consumers = (c.model_copy(update=named) for c in proof.evidence.consumers)
    pull = PullRequest(
        kind="migration",
        repository="shop",
        branch=HOSTILE,
        commit="c",
        number=1,
        url=PULL,
        state="merged",
    )
    reason = saying("It has a join key.")
    held = {"kind": "fix", "consumers": (HOSTILE,), "state": "open", "held": reason}
    fix = pull.model_copy(update=held | {"number": 2, "url": "javascript:alert(1)//http://x"})
    proof = replace(
        proof,
        request=proof.request.model_copy(update={"to": HOSTILE}),
        evidence=proof.evidence.model_copy(update={"consumers": tuple(consumers)}),
        impact=proof.impact.model_copy(update={"findings": tuple(findings)}),
        packet=proof.packet.model_copy(update={"plan": plan}),
        delivery=Delivery(pull_requests=(pull, fix), skipped=(saying(HOSTILE),)),
        receipt=Receipt(
            outcome="differs",
            differences=(Difference(field=HOSTILE, approved="GRANT SELECT", now=HOSTILE),),
            checks=(Check(name="validation_passes", outcome="failed", text=saying(HOSTILE)),),
        ),
    )
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(render_page(proof), "utf-8")
    return path.as_uri()


@pytest.fixture
def page(browser, report):
    with browser.new_context() as context:
        page = context.new_page()
        page.asked = []
        page.on("request", lambda request: page.asked.append(request.url))
        page.goto(report)
        yield page


def test_it_asks_for_nothing_and_would_be_refused_if_it_did(page, report):
    unfold(page)
    page.wait_for_load_state("networkidle")
    assert page.asked == [report]
    refused = """() => new Promise(done => {
        addEventListener('securitypolicyviolation', event => done(event.effectiveDirective));
        const image = Object.assign(new Image(), {src: location.href + '.png'});
        image.onerror = () => setTimeout(done, 2000, 'allowed');
    })"""
    assert page.evaluate(refused) == "img-src"


def test_hostile_names_are_text(page):
    assert page.locator("img, script").count() == 0
    assert MARKUP in page.title()
    for place in ("h1", ".consumers strong", ".graph", ".diff .added"):
        assert f"{MARKUP}[U+202E]W" in "".join(page.locator(place).all_text_contents())


def test_the_keyboard_reaches_and_works_everything_with_a_visible_focus(page):
    page.set_viewport_size(PHONE)
    page.evaluate("""() => {
        window.stops = new Map();
        addEventListener('focusin', ({target}) => {
            const style = getComputedStyle(target);
            stops.set(target, style.outlineStyle != 'none' && parseFloat(style.outlineWidth) >= 2);
        });
    }""")
    for _ in range(page.locator("a, summary, .graph").count()):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('details:not([open]) > summary')"):
            page.keyboard.press("Enter")
    assert page.evaluate(FOLDED) == 0
    assert page.evaluate(
        "[...document.querySelectorAll('a, summary, .graph')].every(e => stops.get(e))"
    )
    page.get_by_role("region", name="Lineage").press("ArrowRight")
    page.wait_for_function("() => document.querySelector('.graph').scrollLeft > 0")


@pytest.mark.parametrize("width", [360, 700, 1200])
def test_nothing_but_the_graph_scrolls_sideways(page, width):
    page.set_viewport_size(PHONE | {"width": width})
    unfold(page)
    assert set(page.evaluate(CLIPPED)) <= {"graph"}


def test_print_folds_and_clips_nothing(page):
    page.set_viewport_size({"width": 600, "height": 900})
    assert page.evaluate(FOLDED) > 0
    page.emulate_media(media="print", color_scheme="dark")
    assert page.evaluate(FOLDED) == 0
    assert page.evaluate(CLIPPED) == []
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"


def test_pull_requests_show_their_state_and_link_only_to_the_web(page):
    merged, held = page.locator("#delivery + table tbody tr").all()
    assert "merged" in merged.inner_text()
    assert merged.get_by_role("link", name="shop#1").get_attribute("href") == PULL
    assert all(text in held.inner_text() for text in ("open", "shop#2", "It has a join key."))
    assert held.get_by_role("link").count() == 0


def test_a_differing_receipt_is_announced_and_shown_as_a_diff(page):
    page.get_by_role("link", name="See the difference").click()
    assert page.locator(":target").inner_text() == "Receipt"
    assert page.locator("#receipt ~ .diff .removed").all_inner_texts() == ["-GRANT SELECT\n"]


def test_a_dbt_fix_shows_its_edits_and_the_full_refresh(page):
    row = page.get_by_role("row").filter(has_text="needs a full refresh").first
    row.get_by_text("Patch to the dbt project").click()
    removed = row.locator("details[open] .removed").all_inner_texts()
    assert removed == ["--- note\n", "-select total\n"]


def test_a_migration_has_each_note_beside_its_statement_and_clips_nothing(browser):
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.set_content(render_page(migration_proof(HOSTILE, HOSTILE)))
        assert page.locator("img, script").count() == 0
        line = page.locator('[data-line="4"]').bounding_box()
        note = page.locator(".remark", has_text="stalls_reads").bounding_box()
        assert note["x"] >= line["x"] + line["width"]
        assert abs(note["y"] - line["y"]) < line["height"]
        first, second = (bar.bounding_box() for bar in page.locator(".bar.stall").all())
        assert first["x"] + first["width"] == pytest.approx(second["x"], abs=1)
        unfold(page)
        for width in (1280, 360):
            page.set_viewport_size(PHONE | {"width": width})
            assert page.evaluate(CLIPPED) == []
