"""A connection to a DataHub server, and its failures as ours."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from datahub.configuration.common import ConfigurationError, OperationalError
from datahub.ingestion.graph.client import DataHubGraph
from datahub.ingestion.graph.config import DatahubClientConfig
from requests import HTTPError, RequestException
from requests.exceptions import RetryError

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput

OLDEST_SERVER = (1, 6)  # the first that can scroll relationships
RETRIES = 3

# The SDK logs replies and aspects, and we report each failure ourselves.
logging.getLogger("datahub").setLevel(logging.CRITICAL)


class AccessDenied(EnvironmentFailure):
    """403: the token works, and may not see this."""


class RouteNotFound(EnvironmentFailure):
    """404: the server, or a proxy before it, has no such route."""


class NoAnswer(EnvironmentFailure):
    """The server cannot be reached, is too slow, or answers what the SDK cannot read."""


class ServerTooOld(EnvironmentFailure):
    """It lacks routes that Rehearsal needs."""


class InvalidCatalogUrl(InvalidInput):
    """The URL is not shown, since it may have a password in it."""


@dataclass(frozen=True)
class Address:
    url: str
    token: str | None = field(default=None, repr=False)
    timeout: float = 30

    def connect(self) -> DataHubGraph:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or "@" in parts.netloc or parts.query:
            raise InvalidCatalogUrl(
                "A catalog URL is http(s)://HOST[:PORT][/PATH]. Put its token in DATAHUB_GMS_TOKEN."
            )
        config = DatahubClientConfig(
            server=self.url.rstrip("/"),
            token=self.token,
            timeout_sec=self.timeout,
            retry_max_times=RETRIES,
            openapi_ingestion=False,
        )
        with self.failures("connect"):
            graph = DataHubGraph(config)
            versions = get_json(graph, "/config").get("versions", {})
        version = str(versions.get("acryldata/datahub", {}).get("version", ""))
        number = re.match(r"v?(\d+)\.(\d+)", version)
        if number and (int(number[1]), int(number[2])) < OLDEST_SERVER:
            raise ServerTooOld(f"DataHub at {self.url} is {version}. Rehearsal needs 1.6.")
        return graph

    @contextmanager
    def failures(self, doing: str, *, privilege: str | None = None) -> Iterator[None]:
        """Turn the SDK's errors into ours, without the reply: a proxy may echo the token.

        `privilege` is what DataHub asks for, to name if it refuses.
        """
        try:
            yield
        except (RequestException, OperationalError, ConfigurationError) as error:
            cause = error if isinstance(error, RequestException) else error.__cause__
            kind, why = _explained(cause)
            if kind is AccessDenied and privilege:
                why += f". Grant the token's user DataHub's privilege {privilege}"
            raise kind(f"DataHub at {self.url} failed to {doing}: {why}.") from None


def _explained(cause: BaseException | None) -> tuple[type[EnvironmentFailure], str]:
    if isinstance(cause, RetryError):
        status = "".join(re.findall(r"many (\d+)", str(cause)))
        return EnvironmentFailure, f"it kept answering {status}"
    if not isinstance(cause, HTTPError):
        return NoAnswer, "it gave no usable answer in time"
    code = cause.response.status_code
    if code == 401:
        return EnvironmentFailure, "it answered 401. Set DATAHUB_GMS_TOKEN to a valid token"
    kind = {403: AccessDenied, 404: RouteNotFound}.get(code, EnvironmentFailure)
    return kind, f"it answered {code}"


def get_json(graph: DataHubGraph, path: str, **parameters: object) -> dict[str, Any]:
    """For routes that the SDK has no method for. Its session has the token, retries and timeout."""
    reply = graph._session.get(graph.config.server + path, params=parameters)  # type: ignore[arg-type]
    reply.raise_for_status()
    return dict(reply.json())
