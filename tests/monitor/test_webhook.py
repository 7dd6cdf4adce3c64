"""Posting to the webhook, whose URL is a secret."""

import logging
import traceback
from contextlib import suppress

import pytest
import requests
from support.loopback_http import OK, isolate, self_signed, serving

from rehearsal_pipeline.monitor import webhook
from rehearsal_pipeline.monitor.webhook import InvalidWebhook, WebhookFailed, post

PATH = "/services/hush"
SENT = ("POST", PATH, None)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path, caplog):
    isolate(monkeypatch, tmp_path)
    caplog.set_level(logging.DEBUG)


def shown(raised, caplog):
    return "".join(traceback.format_exception(raised.value)) + caplog.text


@pytest.mark.parametrize(
    "answer",
    [
        OK,
        b"HTTP/1.0 200 OK\r\nnot a header\r\n\r\n",
        b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\n",
    ],
    ids=["plain", "with a malformed header", "with a body that never comes"],
)
def test_a_post_carries_no_login_and_is_not_logged_as_other_requests_are(answer, caplog):
    with serving(answer) as server:
        post(f"{server.url}{PATH}\n", "News")
        server.answer = OK
        requests.get(f"{server.url}/other", timeout=30)
    assert server.requests[0] == SENT
    assert ("hush" in caplog.text, "/other" in caplog.text) == (False, True)


@pytest.mark.parametrize(
    "answer",
    [b"", None, b"HTTP/1.0 503 Busy\r\n\r\n", b"HTTP/1.0 302 Found\r\nLocation: /b\r\n\r\n"],
    ids=["dropped", "silent", "server error", "redirect"],
)
def test_a_failed_post_is_sent_once_and_its_url_is_not_shown(answer, caplog, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 1)
    with serving(answer) as server, pytest.raises(WebhookFailed) as raised:
        post(server.url + PATH, "News")
    assert server.requests == [SENT]
    assert "hush" not in shown(raised, caplog)


@pytest.mark.parametrize("start", ["", "file://", "http://", "http://[", "http://127.0.0.1:port"])
def test_a_malformed_url_is_not_shown(start, caplog):
    with pytest.raises(InvalidWebhook) as raised:
        post(start + PATH, "News")
    assert "hush" not in shown(raised, caplog)


def test_the_proxy_is_that_of_the_environment(monkeypatch):
    with serving() as server, serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        post(server.url + PATH, "News")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        post(server.url + PATH, "News")
    assert (proxy.requests, server.requests) == ([("POST", server.url + PATH, None)], [SENT])


@pytest.mark.parametrize(("name", "heard"), [("IP:127.0.0.1", [SENT]), ("DNS:other.test", [])])
def test_only_a_trusted_certificate_for_the_host_is_accepted(tmp_path, monkeypatch, name, heard):
    certificate = self_signed(tmp_path, name)
    with serving(certificate=certificate) as server:
        with pytest.raises(WebhookFailed, match="SSLError"):
            post(server.url + PATH, "News")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))  # OpenSSL's own setting
        with suppress(WebhookFailed):
            post(server.url + PATH, "News")
    assert server.requests == heard
