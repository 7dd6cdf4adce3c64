"""JSON over HTTP to one host, which alone sees the token."""

import logging
import time
from collections.abc import Iterator
from typing import Any

import httpx

from rehearsal_pipeline.model.errors import EnvironmentFailure

ATTEMPTS = 3
MAX_PAGES = 500
SECONDARY_LIMIT_SECONDS = 60  # GitHub's advice for a limit that names no time

log = logging.getLogger(__name__)
logging.getLogger("httpx").setLevel(logging.WARNING)  # it reports every request as progress


class Declined(EnvironmentFailure):
    """The forge understood the request, and said no."""

    def __init__(self, request: str, status: int, said: str) -> None:
        hint = " Check REHEARSAL_FORGE_TOKEN and the repository." * (status in (401, 403, 404))
        super().__init__(f"The forge answered {request} with HTTP {status}: {said}.{hint}")
        self.status, self.said = status, said


class Api:
    def __init__(self, url: str, token: str, timeout: float, headers: dict[str, str]) -> None:
        self.url, self._token, self.timeout = url, token, timeout
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {token}", "User-Agent": "rehearsal", **headers},
            timeout=timeout,
            follow_redirects=False,
            trust_env=url.startswith("https:"),  # a proxy would read a token that is not under TLS
        )

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, **query: str | int) -> Any:
        return self._request("GET", path, params=query).json()

    def find(self, path: str, **query: str | int) -> Any:
        try:
            return self.get(path, **query)
        except Declined as error:
            if error.status == 404:
                return None
            raise

    def pages(self, path: str, **query: str | int) -> Iterator[Any]:
        """A `next` link only tells that there is more. Its address is never used."""
        for page in range(1, MAX_PAGES + 1):
            response = self._request("GET", path, params={**query, "page": page})
            yield from response.json()
            if "next" not in response.links:
                return
        raise EnvironmentFailure(f"The forge lists more than {MAX_PAGES} pages of {path}.")

    def send(self, method: str, path: str, **body: Any) -> Any:
        response = self._request(method, path, json=body)
        return response.json() if response.content else None

    def quote(self, said: object) -> str:
        """The forge's words, which may echo the request."""
        return " ".join(str(said).replace(self._token, "[token]").split())[:300].rstrip(".")

    def _request(self, method: str, path: str, **content: Any) -> httpx.Response:
        request, attempt = f"{method} {path}", 0
        while True:
            attempt += 1
            try:
                response = self._client.request(method, self.url + path, **content)
            except httpx.HTTPError as error:
                fault = f"{type(error).__name__}, {self.quote(error)}"
            else:
                if (wait := _rate_limit(response)) is not None:
                    self._sit_out(wait, attempt)
                    continue
                if not response.is_server_error:
                    return self._accepted(request, response)
                fault = f"HTTP {response.status_code}"
            # A write may have happened, so its caller has to look before it tries again.
            if method != "GET" or attempt >= ATTEMPTS:
                raise EnvironmentFailure(f"The forge at {self.url} failed on {request}: {fault}.")
            time.sleep(0.2 * attempt)

    def _sit_out(self, wait: float, attempt: int) -> None:
        if wait > self.timeout or attempt >= ATTEMPTS:
            raise EnvironmentFailure(
                f"The forge's rate limit is reached. Try again in {wait:.0f} s."
            )
        log.info("Waiting %.0f s for the forge's rate limit", wait)
        time.sleep(wait)

    def _accepted(self, request: str, response: httpx.Response) -> httpx.Response:
        if response.is_redirect:
            raise EnvironmentFailure(
                f"The forge redirects {request}, and no redirect is followed. "
                "If the repository has moved, correct the setting forge."
            )
        try:
            answer = response.json() if response.content else None
        except ValueError:
            raise EnvironmentFailure(
                f"The answer to {request} is not JSON (HTTP {response.status_code}). "
                "Check the setting forge.url."
            ) from None
        if not response.is_success:
            raise Declined(request, response.status_code, self.quote(_message(answer)))
        return response


def _message(answer: Any) -> str:
    if not isinstance(answer, dict):
        return "no reason given"
    details = [e.get("message") if isinstance(e, dict) else e for e in answer.get("errors") or ()]
    return "; ".join(str(part) for part in (answer.get("message"), *details) if part)


def _rate_limit(response: httpx.Response) -> float | None:
    """Seconds to wait, if the request was turned away unprocessed."""
    if response.status_code not in (403, 429):
        return None
    after, reset = (response.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return float(after)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(0.0, float(reset) + 1 - time.time())
    limited = response.status_code == 429 or "rate limit" in response.text.lower()
    return SECONDARY_LIMIT_SECONDS if limited else None
