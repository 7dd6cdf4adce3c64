"""Post to a Slack-compatible webhook. Its URL is a secret, and so is in no message."""

import json
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput

TIMEOUT_SECONDS = 10


class _NoRedirects(HTTPRedirectHandler):
    """urllib would follow one with a GET, whose success would pass for a delivery."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def post(url: str, text: str) -> None:
    """The text is shown as it is: no name in it can mention anyone or make a link."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    plain = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
    body = json.dumps({"text": escaped, **plain}).encode()
    try:
        if urlsplit(url).scheme not in ("http", "https"):
            raise ValueError
        request = Request(url, body, {"Content-Type": "application/json"})
        build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except HTTPError as error:
        error.close()
        raise EnvironmentFailure(f"The webhook answered {error.code}.") from None
    except ValueError:
        raise InvalidInput("The setting webhook is not an http(s) URL.") from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise EnvironmentFailure(f"The webhook gave no answer ({type(cause).__name__}).") from None
