"""What keeps other sites from reading these pages, or from posting to them."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rehearsal_pipeline.report.html import STYLE, policy_source
from rehearsal_pipeline.review.pages import SCRIPT

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_POLICY = (
    "default-src 'none'",
    f"style-src {policy_source(STYLE)}",
    f"script-src {policy_source(SCRIPT)}",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with none, a browser's own posts have the origin `null`
    "X-Content-Type-Options": "nosniff",
}


def guards(review_url: str) -> list[Middleware]:
    """A site that points its own name at this address still sends that name as `Host`."""
    url = urlsplit(review_url.lower())
    host = url.netloc.removesuffix(f":{url.port}")
    origin = f"{url.scheme}://{url.netloc.removesuffix(_DEFAULT_PORTS[url.scheme])}"
    return [
        Middleware(_SameOrigin, origin),
        Middleware(TrustedHostMiddleware, [*_LOOPBACK, host], www_redirect=False),
    ]


class _SameOrigin:
    def __init__(self, app: ASGIApp, configured: str) -> None:
        self._app, self._configured = app, configured

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope.get("method") not in ("GET", "HEAD") and self._is_foreign(Headers(scope=scope)):
            app = PlainTextResponse("A post from another site is refused.", 403)
        await app(scope, receive, with_headers)

    def _is_foreign(self, headers: Headers) -> bool:
        """A client that is no browser sends neither header."""
        own = (None, self._configured, f"http://{headers.get('host')}")
        site = headers.get("sec-fetch-site", "none")
        return headers.get("origin") not in own or site not in ("same-origin", "none")
