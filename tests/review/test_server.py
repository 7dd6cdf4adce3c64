"""`rehearsal review` over HTTP: what it serves, what it refuses, and the one thing it writes."""

import html
import re
import socket

import httpx
import pytest
from support.browsing import output_of, serving
from support.every_state import States
from support.project import cli, rename

from rehearsal_pipeline.model.records.packet import ARTIFACTS
from rehearsal_pipeline.monitor.overview import ChangeStatus
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.review.listing import PAGE_SIZE, Filter, listing
from rehearsal_pipeline.signing import ssh

PUBLIC = "https://review.shop.example"


@pytest.fixture(scope="module")
def states(_stages, tmp_path_factory):
    """Shared, so a test that moves a change takes one of its own."""
    found = States.open(_stages("every_state").root).copy(
        tmp_path_factory.mktemp("review") / "shop"
    )
    found.project.append("rehearsal.toml", f'review_url = "{PUBLIC}/db/"\n')
    return found


@pytest.fixture(scope="module")
def web(states):
    with (
        serving(states.project.root, "review") as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        yield client


def listed(web, **wanted):
    return set(re.findall(r'href="changes/([^"]+)"', web.get("/", params=wanted).text))


def command_on(web, project):
    page = web.get(f"/changes/{project.change}").text
    return html.unescape(re.search(r'<pre class="command">(.*?)</pre>', page)[1])


def hand_in(web, project, signature, **headers):
    return web.post(f"/changes/{project.change}", data={"signature": signature}, headers=headers)


def refusal_in(reply):
    assert reply.status_code == 422
    return html.unescape(re.search(r'id="refusal".*?</b>(.*?)</p>', reply.text)[1])


def test_the_list_is_filtered_by_state_owner_and_table(web, states):
    ids = states.ids
    assert listed(web) == set(ids.values())
    assert listed(web, state="blocked") == {ids["blocked"], ids["drifted"]}
    assert listed(web, table="SHOP.orders") == {ids["blocked"], ids["drifted"], ids["invalid"]}
    assert listed(web, owner="sample.owner@", state="verified", page="99") == {ids["verified"]}
    assert listed(web, owner="finance", page="x") == set()


def test_a_long_list_comes_in_pages_that_keep_the_filter():
    statuses = [
        ChangeStatus(change=f"c{n}", state="verified", standing="verified")
        for n in range(PAGE_SIZE + 1)
    ]
    wanted = Filter(state="verified")
    last = listing(statuses, wanted, 2)
    assert (last.rows, last.pages) == (statuses[-1:], 2)
    assert wanted.link(2) == "?state=verified&page=2"


def test_only_loopback_and_the_configured_name_are_answered(web):
    hosts = ("localhost:1", "[::1]:1", "review.shop.example", "evil.example", "localhost.example")
    answers = [web.get("/", headers={"Host": host}).status_code for host in hosts]
    assert answers == [200, 200, 200, 400, 400]


def test_it_listens_on_loopback_alone(web):
    with socket.socket() as probe:  # another address of this host's loopback interface
        assert probe.connect_ex(("127.0.0.2", web.base_url.port)) != 0


@pytest.mark.parametrize("path", ["/", "/changes/none", "/changes/..%2F..%2Fx", "/other"])
def test_every_answer_has_the_strict_policy(web, path):
    reply = web.get(path)
    assert reply.status_code == (200 if path == "/" else 404)
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_a_signature_is_taken_from_an_owner_on_this_site_and_no_other(web, states):
    project = states["awaiting"]
    command, before = command_on(web, project), project.stored.entries
    good = output_of(command, project.root / "owner_key")
    foreign = (
        {"Origin": "http://127.0.0.1:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    )
    assert [hand_in(web, project, good, **sent).status_code for sent in foreign] == [403] * 3
    wrong = {
        "not an SSH signature": "sample.owner approves",
        "is not an owner's": output_of(command, project.root / "stranger_key"),
        "may be for another change": ssh.sign("sha256:0", project.root / "owner_key"),
        "asks for no review": f"{good.strip()}because=eWVz",
        "reason after the signature is damaged": f"{good.strip()}because=e",
    }
    for reason, signature in wrong.items():
        assert reason in refusal_in(hand_in(web, project, signature))
    assert hand_in(web, project, "x" * 200_000).status_code == 413
    assert web.delete(f"/changes/{project.change}").status_code == 405
    assert project.stored.entries == before
    assert hand_in(web, project, good, Origin=PUBLIC).status_code == 303
    assert project.proof.state == "approved"


def test_an_outdated_signature_and_one_for_a_closed_change_get_their_reason(web, states):
    project = states["hostile"]
    early = output_of(command_on(web, project), project.root / "owner_key")
    request = project.proof.request
    submissions.reject(project.workspace, project.change, "No.", "someone")
    assert "was rejected" in refusal_in(hand_in(web, project, early))
    submissions.submit(project.workspace, request)
    project.run("evidence", "impact", "packet")
    assert "outdated: since it was asked for" in refusal_in(hand_in(web, project, early))
    project.append("queries/cart_total.sql", ";\nSELECT * FROM shop.customers")
    project.run("evidence", "impact", "packet")
    assert "over an earlier plan" in refusal_in(hand_in(web, project, early))


def test_the_files_are_served_as_they_are_handed_out_and_hold_no_row(web, states, tmp_path):
    def files(project):
        names = (*ARTIFACTS, "report.html", "bundle.jsonl")
        replies = {name: web.get(f"/changes/{project.change}/{name}") for name in names}
        assert all("attachment" in r.headers["content-disposition"] for r in replies.values())
        return {name: reply.text for name, reply in replies.items()}

    verified, drifted = files(states["verified"]), files(states["drifted"])
    assert verified["migration.sql"] == states["verified"].proof.artifacts["migration.sql"]
    assert drifted["migration.sql"].startswith("-- NOT VERIFIED")
    page = web.get(f"/changes/{states.ids['drifted']}").text
    assert "Sample Street" in (states.project.root / "rows.sql").read_text()
    assert "Sample Street" not in "".join([page, *verified.values(), *drifted.values()])
    (tmp_path / "bundle.jsonl").write_text(verified["bundle.jsonl"], "utf-8")
    assert cli(tmp_path, "verify", "bundle.jsonl").returncode == 0
    for name in ("rows.json", "snapshot.json", "..%2F..%2Frehearsal.toml"):
        assert web.get(f"/changes/{states.ids['verified']}/{name}").status_code == 404


def test_other_changes_on_the_table_are_listed_only_while_they_are_open(web, states):
    def related():
        page = web.get(f"/changes/{states.ids['verified']}").text
        return re.search(r'(?s)id="related".*?</div>', page)[0]

    other = states["approved"]
    assert other.change in related()
    submissions.reject(other.workspace, other.change, "No.", "someone")
    assert other.change not in related()
    file = other.workspace.out_folder(states.ids["verified"]) / "report.html"
    assert "approved.sql" not in file.read_text("utf-8")


def test_a_damaged_change_says_so_and_hides_no_other(web, states):
    workspace = states.project.workspace
    change = submissions.submit(workspace, rename(column="region")).change
    [entry] = workspace.home.glob(f"store/changes/{change}/*.json")
    entry.write_text("{}")
    try:
        assert listed(web, state="damaged") == {change}
        assert listed(web) > set(states.ids.values())
        reply = web.get(f"/changes/{change}")
        assert (reply.status_code, "is not a journal entry" in reply.text) == (409, True)
    finally:
        entry.unlink()


def test_a_port_in_use_and_a_bad_address_are_named(web, states):
    root, port = states.project.root, web.base_url.port
    taken = cli(root, "review", "--port", port)
    assert (taken.returncode, "Choose another with --port" in taken.stderr) == (3, True)
    bad = cli(root, "review", env={"REHEARSAL_REVIEW_URL": "javascript:alert(1)"})
    assert (bad.returncode, "review_url" in bad.stderr) == (2, True)
