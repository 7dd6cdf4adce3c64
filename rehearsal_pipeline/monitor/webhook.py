"""Post to a Slack-compatible webhook. Its URL is a secret, and so is in no error and no log."""

import logging
import re
import ssl
from contextvars import ContextVar
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput

TIMEOUT_SECONDS = 10
_AS_PLAIN_TEXT = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}

# These loggers show the path of a request. They stay silent in a thread while it posts.
_is_posting = ContextVar("is_posting", default=False)
for _name in ("urllib3.connection", "urllib3.connectionpool", "urllib3.util.retry"):
    logging.getLogger(_name).addFilter(lambda _: not _is_posting.get())


class InvalidWebhook(InvalidInput):
    def __init__(self) -> None:
        super().__init__("The setting webhook is not an http(s) URL.")


class WebhookFailed(EnvironmentFailure):
    """The message may not have arrived."""


class _SystemTrustAdapter(HTTPAdapter):
    """Trusts the system's certificates, as a chat server inside a company needs."""

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**pool, "ssl_context": ssl.create_default_context()}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The context verifies. Here requests would add its own bundle to it."""


def post(url: str, text: str) -> None:
    """The text is shown as it is: no name in it can mention anyone or make a link."""
    url = url.strip()
    if not re.fullmatch(r"https?://\S+", url, re.IGNORECASE):
        raise InvalidWebhook
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    posting = _is_posting.set(True)
    try:
        status = _send(url, {"text": escaped, **_AS_PLAIN_TEXT})
    except ValueError:
        raise InvalidWebhook from None
    except (OSError, urllib3.exceptions.HTTPError) as error:  # their texts have the URL
        raise WebhookFailed(f"The webhook gave no answer ({type(error).__name__}).") from None
    finally:
        _is_posting.reset(posting)
    if not 200 <= status < 300:
        raise WebhookFailed(f"The webhook answered {status}.")


def _send(url: str, body: dict[str, object]) -> int:
    """Unlike a session, an adapter reads no ~/.netrc, no redirect and no body of the answer."""
    request = requests.Request("POST", url, {"User-Agent": "rehearsal"}, json=body).prepare()
    proxies = requests.utils.get_environ_proxies(url)
    proxies.pop("all", None)  # usually SOCKS, which needs another package
    adapter = _SystemTrustAdapter()
    try:
        with adapter.send(request, timeout=TIMEOUT_SECONDS, proxies=proxies) as response:
            return response.status_code
    finally:
        adapter.close()
