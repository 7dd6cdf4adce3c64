"""The review pages in Chromium, with a change in every state."""

import re

import pytest
from playwright.sync_api import expect
from support.browsing import CLIPPED, output_of, serving, unfold
from support.every_state import HOSTILE, HOSTILE_NAME, States
from support.project import PLAN, PROVE

expect.set_options(timeout=60_000)
OUTSIDE_CODE = """() => {
    const main = document.querySelector('main').cloneNode(true);
    main.querySelectorAll('pre, .lines').forEach(e => e.remove());
    return main.textContent }"""
# The least contrast of any text with what is behind it, as WCAG measures it.
CONTRAST = """() => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(n => n / 255)
        .map(n => n <= .04045 ? n / 12.92 : ((n + .055) / 1.055) ** 2.4)
        .reduce((sum, n, i) => sum + n * [.2126, .7152, .0722][i], .05);
    const behind = e => (c => c == 'rgba(0, 0, 0, 0)' ? behind(e.parentElement) : c)(
        getComputedStyle(e).backgroundColor);
    return Math.min(...[...document.querySelectorAll('body :not(script, svg *, option)')]
        .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
        .map(e => light(getComputedStyle(e).color) / light(behind(e)))
        .map(ratio => Math.max(ratio, 1 / ratio))) }"""


@pytest.fixture(scope="module")
def states(_stages, tmp_path_factory):
    return States.open(_stages("every_state").root).copy(tmp_path_factory.mktemp("pages") / "shop")


@pytest.fixture(scope="module")
def url(states):
    with serving(states.project.root, "review") as found:
        yield found


@pytest.fixture
def page(browser, url):
    with browser.new_context(base_url=url, viewport={"width": 1280, "height": 900}) as context:
        page, asked, errors = context.new_page(), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        yield page
        assert (errors, [each for each in asked if not each.startswith(url)]) == ([], [])


@pytest.mark.parametrize(("width", "scheme"), [(390, "dark"), (1280, "light")])
def test_every_page_fits_and_can_be_read(page, states, width, scheme):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    for path in ("/", "/none", *(f"/changes/{change}" for change in states.ids.values())):
        page.goto(path)
        unfold(page)
        assert set(page.evaluate(CLIPPED)) <= ({"graph"} if width < 1280 else set()), path
        assert page.evaluate(CONTRAST) >= 4.5, path


def test_our_own_backticks_are_code(page, states):
    for word in states.ids.keys() - {"hostile", "rejected", "invalid"}:
        page.goto(f"/changes/{states.ids[word]}")
        assert not re.search("`|U\\+FDD0", page.evaluate(OUTSIDE_CODE)), word


def test_html_and_markdown_in_names_comments_and_reasons_stay_text(page, states):
    places = {
        "/": {".list": [HOSTILE, HOSTILE_NAME]},
        f"/?owner=%22>{HOSTILE_NAME}": {},
        f"/changes/{states.ids['rejected']}": {"#verdict": [HOSTILE, HOSTILE_NAME]},
        f"/changes/{states.ids['invalid']}": {"h1": [HOSTILE_NAME], "#verdict": [HOSTILE_NAME]},
        f"/changes/{states.ids['hostile']}": {
            ".lines": [HOSTILE, HOSTILE_NAME],
            ".remark": [HOSTILE],
            "#accepted + table": [HOSTILE],
            "#objects + details": [HOSTILE_NAME],
        },
    }
    for path, texts in places.items():
        page.goto(path)
        assert page.locator("img, main script, a[href*=':9/'], b:text-is('`a`')").count() == 0
        for place, expected in texts.items():
            shown = "".join(page.locator(place).all_text_contents())
            assert all(text in shown for text in expected), (path, place)


def test_a_rejected_or_blocked_change_asks_for_no_signature(page, states):
    for word in ("rejected", "blocked", "drifted"):
        project = states[word]
        file = project.workspace.out_folder(project.change) / "report.html"
        for text in (
            file.read_text("utf-8"),
            page.request.get(f"/changes/{project.change}").text(),
        ):
            assert not re.search("ssh-keygen|<form|needed|needs an owner", text), word


def test_the_consumers_add_up_to_the_number_in_the_sentence(page, states):
    page.goto(f"/changes/{states.ids['drifted']}")
    total = int(re.search(r"of (\d+) consumers", page.inner_text("main"))[1])
    spared = page.locator("details", has_text="not affected by it")
    affected = page.locator("#impact ~ table.consumers").first.locator("tbody tr").count()
    assert affected + spared.locator("tbody tr").count() == total
    assert spared.locator("summary").first.inner_text().startswith(f"{total - affected} consumers")


def test_drift_is_a_table_of_before_and_after(page, states):
    page.goto(f"/changes/{states.ids['drifted']}")
    table = page.locator("#drift + table")
    assert table.locator("th").all_inner_texts() == ["What", "Before", "After"]
    what, before, after = table.locator("tbody tr").first.locator("td").all_inner_texts()
    assert (what, before) == ("added Consumer finance.tax_filings in snowflake", "not there")
    assert "fed by: store.shop.orders in postgres" in after.splitlines()
    stopped = page.get_by_role("list", name="Stages").locator(".stopped")
    assert stopped.inner_text().split() == ["context_diff", "Stopped", "here"]


@pytest.mark.parametrize("word", ["drifted", "blocked"])
def test_the_list_of_lineage_says_what_the_graph_draws(page, states, word):
    page.goto(f"/changes/{states.ids[word]}")
    routes = page.locator(".routes li li").all_text_contents()
    exact = sum(route.endswith("by column") for route in routes)
    assert 0 < exact < len(routes)
    drawn = [page.locator(f".graph .by-{kind}").count() for kind in ("column", "table")]
    assert drawn == [exact, len(routes) - exact]
    assert page.locator(".routes > li").count() == page.locator(".graph g").count()


def tab_to(page, selector):
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.evaluate("s => document.activeElement.matches(s)", selector):
            return
    raise AssertionError(f"The keyboard does not reach {selector}")


def test_an_owner_finds_signs_and_follows_a_change_by_keyboard(page, states):
    project = states["review"]
    page.goto("/")
    tab_to(page, "#state")
    page.keyboard.type("review")
    tab_to(page, "#table")
    page.keyboard.type("customers\n")
    expect(page.locator(".list tbody tr")).to_have_count(1)
    tab_to(page, ".list a")
    page.keyboard.press("Enter")
    expect(page.locator("#signers")).to_contain_text("0 of 1 needed")
    expect(page.locator("#signers")).to_contain_text("shop.customers: why it may go on")
    command = page.locator(".command").first.inner_text()

    def hand_in(key):
        tab_to(page, "#signature")
        page.keyboard.insert_text(output_of(command, project.root / key, f"{HOSTILE}\n"))
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")

    hand_in("stranger_key")
    expect(page.get_by_role("alert")).to_contain_text("is not an owner's")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    hand_in("owner_key")
    expect(page.locator("#verdict > strong")).to_have_text("Approved")
    expect(page.locator("#signers")).to_contain_text("1 of 1 needed")
    tab_to(page, "details:not([open]) > summary")
    page.keyboard.press("Enter")
    with project.workspace.lock(project.change):
        expect(page.locator("#running")).to_be_attached()
    project.run(*PROVE)
    expect(page.locator("#verdict > strong")).to_have_text("Verified")
    expect(page.locator("#verdict")).to_contain_text(HOSTILE)
    assert page.evaluate("document.activeElement.matches('details[open] > summary')")


def test_the_list_follows_the_store_and_keeps_what_is_typed(page, states):
    page.goto("/")
    page.get_by_label("Owner").fill("half a na")
    states["submitted"].run(*PLAN)
    row = page.get_by_role("row").filter(has_text=states.ids["submitted"])
    expect(row).to_contain_text("awaiting approval")
    expect(page.get_by_label("Owner")).to_have_value("half a na")
    page.context.set_offline(True)
    expect(page.get_by_role("status")).to_contain_text("may be out of date")
