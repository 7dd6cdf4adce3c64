"""JSON over HTTP to one host, which alone sees the token."""

import json
import logging
import os
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import requests
import urllib3

from rehearsal_pipeline.model.errors import EnvironmentFailure

ATTEMPTS = 3
MAX_PAGES = 500
SECONDARY_LIMIT_SECONDS = 60  # GitHub's advice for a limit that names no time. It doubles each time
LONGEST_WAIT_SECONDS = 120  # for a rate limit, unless the timeout is longer
_LIBRARY_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)

log = logging.getLogger(__name__)


class RequestDeclined(EnvironmentFailure):
    """The server understood the request, and said no."""

    def __init__(self, product: str, request: str, status: int, reason: str) -> None:
        text = f"{product} answered {request} with HTTP {status}: {reason}."
        if status in (401, 403, 404):
            text += " Check REHEARSAL_FORGE_TOKEN and the repository."
        super().__init__(text)
        self.status = status
        self.reason = reason


class RequestFailed(EnvironmentFailure):
    """There was no answer, or a server error. A write may have happened all the same."""


class RateLimited(EnvironmentFailure):
    """The rate limit lasts too long to wait for, or was met on every attempt."""


class Redirected(EnvironmentFailure):
    """Following the redirect could take the token to another host."""


class UnexpectedAnswer(EnvironmentFailure):
    """The server is not the product that the settings name."""


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """With only `allow_redirects=False`, requests would still parse the address."""


def _open_session(url: str, headers: dict[str, str]) -> requests.Session:
    session = _Session()
    session.headers.update(headers)
    session.trust_env = False  # or a login in ~/.netrc would replace the token
    if url.startswith("https:"):  # a proxy would read a token that is not under TLS
        session.proxies = requests.utils.get_environ_proxies(url)
        session.verify = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or True
    return session


class Api:
    def __init__(
        self,
        product: str,
        url: str,
        token: str,
        timeout: float,
        headers: dict[str, str],
        writes_a_minute: int | None = None,
    ) -> None:
        self.product = product  # GitHub or Gitea
        self.url = url
        self.timeout = timeout
        self._token = token
        self._written_at = deque[float](maxlen=writes_a_minute)
        self._session = _open_session(
            url, {"Authorization": f"Bearer {token}", "User-Agent": "rehearsal", **headers}
        )

    def close(self) -> None:
        self._session.close()

    def get(self, path: str, **query: str | int) -> Any:
        return _json(self._request("GET", path, params=query))

    def find(self, path: str, **query: str | int) -> Any:
        """Like `get`, but gives None for a 404."""
        try:
            return self.get(path, **query)
        except RequestDeclined as error:
            if error.status == 404:
                return None
            raise

    def pages(self, path: str, **query: str | int) -> Iterator[Any]:
        """The items of every page. The address in a `next` link is never used."""
        for page in range(1, MAX_PAGES + 1):
            response = self._request("GET", path, params={**query, "page": page})
            yield from _json(response)
            if "next" not in response.links:
                return
        raise EnvironmentFailure(f"{self.product} lists more than {MAX_PAGES} pages of {path}.")

    def send(self, method: str, path: str, **body: Any) -> Any:
        self._keep_pace()
        try:
            return _json(self._request(method, path, json=body))
        finally:
            self._written_at.append(time.monotonic())

    def _keep_pace(self) -> None:
        if len(self._written_at) == self._written_at.maxlen:
            wait = self._written_at[0] + 60 - time.monotonic()
            if wait > 0:
                log.info("Waiting %.0f s, to keep within %s's rate limit", wait, self.product)
                time.sleep(wait)

    def quote(self, text: object) -> str:
        """The server's words on one short line, without the token, which they may echo."""
        return " ".join(str(text).replace(self._token, "[token]").split())[:300].rstrip(".")

    def _request(self, method: str, path: str, **content: Any) -> requests.Response:
        # urllib3's Retry sees neither a rate limit that only the body names, nor a body cut short.
        request = f"{method} {path}"
        attempt = 0
        while True:
            attempt += 1
            try:
                response = self._session.request(
                    method, self.url + path, timeout=self.timeout, **content
                )
            except (OSError, *_LIBRARY_ERRORS) as error:
                cause = _first_cause(error)
                fault = f"{type(cause).__name__}, {self.quote(cause)}"
            else:
                if (wait := _rate_limit_seconds(response, attempt)) is not None:
                    self._wait_for_rate_limit(wait, attempt)
                    continue
                if response.status_code < 500:
                    self._require_success(request, response)
                    return response
                fault = f"HTTP {response.status_code}"
            # A write may have happened, so its caller has to look before it tries again.
            if method != "GET" or attempt >= ATTEMPTS:
                raise RequestFailed(f"{self.product} at {self.url} failed on {request}: {fault}.")
            time.sleep(0.2 * attempt)

    def _wait_for_rate_limit(self, wait: float, attempt: int) -> None:
        if wait > max(self.timeout, LONGEST_WAIT_SECONDS) or attempt >= ATTEMPTS:
            raise RateLimited(f"{self.product}'s rate limit is reached. Try again in {wait:.0f} s.")
        log.info("Waiting %.0f s for %s's rate limit", wait, self.product)
        time.sleep(wait)

    def _require_success(self, request: str, response: requests.Response) -> None:
        status = response.status_code
        if 300 <= status < 400:
            raise Redirected(
                f"{self.product} redirects {request}, and no redirect is followed. "
                "If the repository has moved, correct the setting forge."
            )
        try:
            answer = _json(response)
        except ValueError:
            raise UnexpectedAnswer(
                f"The answer to {request} is not JSON (HTTP {status}). Check the setting forge.url."
            ) from None
        if not 200 <= status < 300:
            raise RequestDeclined(self.product, request, status, self.quote(_reason_in(answer)))


def _json(response: requests.Response) -> Any:
    # `response.json()` would read UTF-8 that is labelled text/plain as Latin-1.
    return json.loads(response.content) if response.content else None


def _first_cause(error: BaseException) -> BaseException:
    """Such as ConnectionRefusedError, which the libraries wrap three times."""
    while isinstance(error, _LIBRARY_ERRORS) and (cause := error.__cause__ or error.__context__):
        error = cause
    return error


def _reason_in(answer: Any) -> str:
    if not isinstance(answer, dict):
        return "no reason given"
    details = [e.get("message") if isinstance(e, dict) else e for e in answer.get("errors") or ()]
    return "; ".join(str(part) for part in (answer.get("message"), *details) if part)


def _rate_limit_seconds(response: requests.Response, attempt: int) -> float | None:
    """How long to wait, if the request was turned away unprocessed."""
    if response.status_code not in (403, 429):
        return None
    retry_after = response.headers.get("retry-after", "")
    if retry_after.isdecimal():
        return float(retry_after)
    reset = response.headers.get("x-ratelimit-reset", "")
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(0.0, float(reset) + 1 - time.time())
    if response.status_code == 429 or b"rate limit" in response.content.lower():
        return SECONDARY_LIMIT_SECONDS * 2.0 ** (attempt - 1)
    return None
