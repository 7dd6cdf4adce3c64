"""Where the token goes, and what is sent twice, whatever the environment and the server do."""

import re
from contextlib import closing
from pathlib import Path

import pytest
from support.loopback_http import isolate, self_signed, serving

import rehearsal_pipeline
from rehearsal_pipeline.forge import api
from rehearsal_pipeline.forge.api import Api, Redirected, RequestFailed

SENT = ("GET", "/a", "Bearer t0ken")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setattr(api, "ATTEMPTS", 2)


def ask(server, method="GET", timeout=30):
    with closing(Api("Gitea", server.url, "t0ken", timeout, {})) as client:
        return client.get("/a") if method == "GET" else client.send(method, "/a", title="A")


def test_without_tls_the_token_passes_no_proxy_and_netrc_does_not_replace_it(monkeypatch):
    with serving() as server, serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        ask(server)
    assert (server.requests, proxy.requests) == ([SENT], [])


def test_tls_takes_its_certificates_and_its_proxy_from_the_environment(monkeypatch, tmp_path):
    certificate = self_signed(tmp_path)
    with serving(certificate=certificate) as server, serving(b"HTTP/1.0 403 No\r\n\r\n") as proxy:
        with pytest.raises(RequestFailed, match="SSLCertVerificationError"):
            ask(server, "POST")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
        with pytest.raises(RequestFailed, match="absent.pem"):
            ask(server, "POST")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        monkeypatch.setenv("https_proxy", proxy.url)
        with pytest.raises(RequestFailed, match="403"):
            ask(server, "POST")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        ask(server)
    assert server.requests == [SENT]
    assert proxy.requests == [("CONNECT", server.url.removeprefix("https://"), None)]


@pytest.mark.parametrize(
    "answer",
    [b"", b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\n{", b"HTTP/1.0 503 Busy\r\n\r\n", None],
    ids=["dropped", "cut short", "server error", "silent"],
)
def test_only_a_read_is_tried_again(answer):
    with serving(answer) as server:
        for method in ("GET", "POST"):
            with pytest.raises(RequestFailed):
                ask(server, method, timeout=1)
    assert [method for method, *_ in server.requests] == ["GET", "GET", "POST"]


@pytest.mark.parametrize("header", [b"Location: /b", b"Location: //[\xff", b"Server: none"])
def test_any_redirect_is_refused(header):
    with serving(b"HTTP/1.0 307 Moved\r\n%b\r\n\r\n" % header) as server, pytest.raises(Redirected):
        ask(server)
    assert server.requests == [SENT]


def test_json_is_utf_8_whatever_its_label():
    with serving('HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n"größe"'.encode()) as server:
        assert ask(server) == "größe"


def test_the_package_has_one_http_library():
    files = Path(rehearsal_pipeline.__file__).parent.rglob("*.py")
    other = re.compile(r"^\s*(import|from) (httpx|http\.client|urllib\.request)", re.MULTILINE)
    using = [path.name for path in files if other.search(path.read_text("utf-8"))]
    assert using == ["mcp_session.py"]  # the MCP SDK takes only its own library's client
