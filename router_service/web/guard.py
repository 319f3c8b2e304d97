"""Keeps other sites' pages out. A browser sends their requests anywhere, loopback included."""

from grpc import StatusCode
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from expert_sdk.address import is_loopback
from router_service.web.exchange import Failure

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_ON_EVERY_RESPONSE = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Guard:
    def __init__(self, app: ASGIApp, has_credentials: bool) -> None:
        self._app = app
        self._has_credentials = has_credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_ON_EVERY_RESPONSE]
            await send(message)

        objection = objection_to(scope["method"], scope["path"], Headers(scope=scope), self._has_credentials)
        app = Failure(StatusCode.PERMISSION_DENIED, objection).response() if objection else self._app
        await app(scope, receive, send_guarded)


def objection_to(method: str, path: str, headers: Headers, has_credentials: bool) -> str | None:
    host = headers.get("host", "").lower()
    # A site can point its own name at loopback. It gains no token by that, so with credentials any name will do.
    if not (has_credentials or is_loopback(_without_port(host))):
        return "A router with no credentials answers only to localhost and loopback addresses."
    if (method, path) == ("GET", "/"):
        return None  # Anybody may link to the dashboard. The page itself holds no data, and cannot be framed.
    if site := headers.get("sec-fetch-site"):
        is_own = site in ("same-origin", "none")
    else:
        # Browsers leave Sec-Fetch-Site out for plain HTTP beyond loopback. Other clients send neither header.
        is_own = headers.get("origin", f"http://{host}").lower() in (f"http://{host}", f"https://{host}")
    return None if is_own else "Pages on other sites may not use this router."


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
