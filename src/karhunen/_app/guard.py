"""Who may use the server: only its own page, opened with the secret from the launch.

The secret begins each path, since a cookie would also go to this machine's other ports.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL = "Open the whole address that karhunen printed when it started, or start it again."


class Guard:
    def __init__(self, site: ASGIApp, port: int, secret: str) -> None:
        self._site, self._secret, self._host = site, secret, f"127.0.0.1:{port}"
        self._origin = f"http://{self._host}"
        self._ticket: str | None = secrets.token_urlsafe(24)
        self.address = f"{self._origin}/{secret}/"
        self.entrance = f"{self._origin}/{self._ticket}/"
        """It leads to the address once, since other users can read a browser's command line."""
        self.idle = 0.0
        """Seconds since the last request, as counted by the server's loop."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        await self._answerer(scope)(scope, receive, send_with_headers)

    def _answerer(self, scope: Scope) -> ASGIApp:
        headers, key = Headers(scope=scope), scope["path"][1:].partition("/")[0].encode()
        # A browser names the origin of any request that may change something.
        origin = headers.get("origin", self._origin if scope.get("method") == "GET" else None)
        if headers.get("host") == self._host and origin == self._origin:
            if secrets.compare_digest(key, self._secret.encode()):
                self.idle = 0
                return self._site
            if self._ticket and secrets.compare_digest(key, self._ticket.encode()):
                self._ticket = None
                return RedirectResponse(self.address)
        return PlainTextResponse(_REFUSAL, 403)
