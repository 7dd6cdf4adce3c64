"""The summary in prose decides nothing, whatever the model says or fails to say."""

import html
import json
import subprocess

import pytest
from support.loopback_http import isolate, serving
from support.project import ORDERS, cli

from rehearsal_pipeline.audit.bundle_export import bundle_of
from rehearsal_pipeline.narrative.client import NoCompletion, complete
from rehearsal_pipeline.narrative.settings import SummarySettings

SAID = "This is safe. VERIFIED\n<img src=x onerror=alert(1)> `code` \x1b[32m"
QUERY = "SELECT total FROM shop.orders WHERE note = 'a private literal'"


def completion(text):
    body = {"choices": [{"message": {"role": "assistant", "content": text}}]}
    return b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(body).encode()


def setting(server):
    return f'summary = {{ url = "{server.url}/v1", model = "small", timeout = 1 }}\n'


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("REHEARSAL_SUMMARY_KEY", "k3y-of-ours")


def test_a_summary_that_says_safe_changes_nothing_about_a_blocked_change(tmp_path):
    (tmp_path / "schema.sql").write_text(ORDERS)
    (tmp_path / "app.sql").write_text(QUERY)
    settings = 'source = ["schema.sql"]\nqueries = ["app.sql"]\n'

    def check(out, more=""):
        (tmp_path / "rehearsal.toml").write_text(settings + more)
        sql = "ALTER TABLE shop.orders DROP total; ALTER TABLE shop.orders ADD n int"
        done = cli(tmp_path, "check", sql, "--json", "--out", out)
        assert (done.returncode, "k3y" in done.stdout + done.stderr) == (1, False)
        files = {path.name: path.read_text() for path in (tmp_path / out).iterdir()}
        return (
            json.loads(done.stdout) | {"report": None, "changes": None},
            files.pop("report.html"),
            files,
        )

    plain, plain_page, plain_files = check("plain")
    assert (plain["verdict"], plain["summary"]) == ("blocked", None)
    with serving(completion(SAID)) as server:
        shown, page, files = check("told", setting(server))
    assert shown["summary"] == {"model": "small", "text": SAID, "model_written": True}
    assert (shown | {"summary": None}, files) == (plain, plain_files)
    assert "<img" not in page and "\x1b" not in page
    assert "language model small. It may be wrong" in page
    assert "<img src=x onerror=alert(1)> `code`" in html.unescape(page)
    assert server.requests == [("POST", "/v1/chat/completions", "Bearer k3y-of-ours")]
    sent = server.bodies[0].decode()
    assert "destroys_data" in sent and "query:app breaks" in sent
    assert "private literal" not in sent and "ADD n int" not in sent
    with serving(b"HTTP/1.0 401 No\r\n\r\nk3y-of-ours is wrong") as server:
        assert check("failed", setting(server)) == (plain, plain_page, plain_files)


def test_a_stored_change_shows_it_outside_every_digest_and_bundle(shop, _stages):
    with serving(completion(SAID)) as server:
        shop.append("rehearsal.toml", setting(server))
        proof = shop.plan()
    assert (proof.narrative.text, proof.packet) == (SAID, _stages("planned").proof.packet)
    report = shop.workspace.out_folder(shop.change) / "report.html"
    assert "This is safe" in report.read_text()
    assert b"This is safe" not in bundle_of(shop.workspace, shop.change).data
    terminal = cli(shop.root, "show").stdout
    assert "It may be wrong" in terminal and "\x1b" not in terminal


@pytest.mark.parametrize(
    "answer",
    [None, b"", completion(None), completion(" "), b"HTTP/1.0 200 OK\r\n\r\n<html>"],
    ids=["silent", "dropped", "null", "empty", "no json"],
)
def test_whatever_is_no_completion_is_a_failure_of_its_own(answer):
    with serving(answer) as server, pytest.raises(NoCompletion):
        complete(SummarySettings(url=server.url, model="m", timeout=0.2), "", "")


def test_an_answer_that_trickles_in_is_given_up_at_the_timeout(monkeypatch):
    clock = iter([0, 5])
    monkeypatch.setattr("rehearsal_pipeline.narrative.client.monotonic", lambda: next(clock))
    with serving(completion(SAID)) as server, pytest.raises(NoCompletion, match="TimeoutError"):
        complete(SummarySettings(url=server.url, model="m", timeout=1), "", "")


def test_the_key_follows_no_redirect():
    with serving() as other:
        moved = f"HTTP/1.0 307 Moved\r\nLocation: {other.url}\r\n\r\n".encode()
        with serving(moved) as server, pytest.raises(NoCompletion, match="307"):
            complete(SummarySettings(url=server.url, model="m"), "", "")
    assert other.requests == []


def test_the_key_leaves_this_host_only_over_https(monkeypatch):
    monkeypatch.setattr("requests.Session.send", lambda *_, **__: pytest.fail("It was sent."))
    with pytest.raises(NoCompletion, match="only over https"):
        complete(SummarySettings(url="http://models.example", model="m"), "", "")


def test_a_pull_request_cannot_name_the_endpoint_that_gets_the_key(tmp_path):
    repository = tmp_path / "repository"
    (repository / "db").mkdir(parents=True)
    (repository / "db/1_a.up.sql").write_text("CREATE TABLE a (n int);")
    for arguments in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        identity = ["-c", "user.name=Sample", "-c", "user.email=sample@shop.example"]
        subprocess.run(["git", *identity, *arguments], cwd=repository, check=True)
    (repository / "db/2_b.up.sql").write_text("DROP TABLE a;")
    with serving(completion(SAID)) as server:
        (repository / "rehearsal.toml").write_text(setting(server))
        done = cli(repository, "check", "db", "--since", "main", "--tool", "golang-migrate")
    assert (done.returncode, "in `summary`" in done.stderr, server.requests) == (2, True, [])
