"""Dagster's own UI in Chromium, under `rehearsal ui`, with a change in every state."""

import re

import pytest
from playwright.sync_api import expect
from support.browsing import output_of, serving
from support.every_state import HOSTILE, HOSTILE_NAME, States

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def states(_stages, tmp_path_factory):
    return States.open(_stages("every_state").root).copy(tmp_path_factory.mktemp("ui") / "shop")


@pytest.fixture(scope="module")
def url(states):
    with serving(states.project.root, "ui") as found:
        yield found


@pytest.fixture
def page(browser, url):
    with browser.new_context(base_url=url, viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(60_000)
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        yield context.new_page()


def entry(page, name):
    return page.locator("tr", has=page.locator(f"> td:first-child :text-is('{name}')")).first


def open_when(page, path, find):
    """The sensor may not have got there yet, and the UI does not reload soon by itself."""
    for _ in range(40):
        page.goto(path)
        try:
            return expect(find()).to_be_visible(timeout=6000)
        except AssertionError:
            continue
    raise AssertionError(page.inner_text("body"))


def open_partition(page, stage, change, state):
    path = f"/assets/{stage}?view=partitions&partition={change}"
    open_when(page, path, lambda: entry(page, "state").filter(has_text=state))


def test_the_packet_has_each_state_and_opens_its_report(page, states):
    for word, state in (("verified", "verified"), ("rejected", "rejected"), ("drifted", "blocked")):
        open_partition(page, "packet", states.ids[word], state)
    with page.expect_popup() as opened:
        entry(page, "report").get_by_role("link").first.click()
    expect(opened.value.locator("#verdict > strong")).to_have_text("Blocked")


def test_a_red_partition_has_its_reason_and_a_check_has_each_change_apart(page, states):
    open_partition(page, "context_diff", states.ids["drifted"], "blocked")
    expect(page.get_by_text("failed, and did not materialize this asset")).to_be_visible()
    expect(entry(page, "reason")).to_contain_text("The evidence has drifted")
    page.get_by_role("tab", name="Checks").click()
    expect(page.get_by_role("tab", name="Execution history")).to_be_visible()
    page.get_by_role("tab", name="Partitions").last.click()
    expect(page.get_by_text("Failed (1)")).to_be_visible()
    expect(page.get_by_text(re.compile(r"Passed \([12]\)"))).to_be_visible()


def test_one_asset_lists_the_changes_and_their_text_stays_text(page, states):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    open_when(page, "/assets/changes", lambda: entry(page, "states"))
    expect(entry(page, "states")).to_contain_text("2 blocked")
    open_partition(page, "packet", states.ids["rejected"], "rejected")
    expect(entry(page, "reason")).to_contain_text(f"{HOSTILE_NAME}: {HOSTILE}")
    open_partition(page, "impact", states.ids["hostile"], "awaiting_approval")
    expect(entry(page, "findings")).to_contain_text(HOSTILE)
    assert [each for each in asked if re.search(":9/|/fetched", each)] == []
    assert page.locator("a[href*=':9/']").count() == 0


def test_what_the_command_prints_is_pasted_into_the_launchpad(page, states):
    project = states["awaiting"]
    open_partition(page, "packet", project.change, "awaiting_approval")
    command = entry(page, "sign with").locator("code").inner_text()
    printed = output_of(command, project.root / "owner_key")
    page.goto("/locations/rehearsal/jobs/submit_signature/playground")
    page.locator(".CodeMirror").click()
    page.keyboard.press("Control+A")
    form = f"ops:\n signature_form:\n  config:\n   change: {project.change}\n   signature: "
    page.keyboard.insert_text(form + printed)
    page.get_by_role("button", name="Launch Run").click()
    open_partition(page, "write_back", project.change, "verified")
