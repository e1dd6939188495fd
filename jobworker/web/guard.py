"""What every request passes before a route sees it, so that no route can forget a check."""

import asyncio
import ipaddress
import re
from base64 import b64decode
from collections.abc import Callable, Iterable
from urllib.parse import unquote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jobworker.http.loopback import is_loopback
from jobworker.store.asking import acting_as
from jobworker.tracing import receiving
from jobworker.web.access import ANYONE, Caller
from jobworker.web.guesses import Guesses
from jobworker.web.problems import Problem
from jobworker.web.sessions import SESSION_COOKIE, Sessions

API, HOOKS = "/api/v1", "/hooks"

_API_BODY_BYTES, _OTHER_BODY_BYTES = 8 * 1024 * 1024, 64 * 1024
_BODY_SECONDS = 30
_PUBLIC = ("/login", "/login/provider", "/login/callback", "/logout", "/healthz", f"{API}/openapi.json")
_READING = ("GET", "HEAD")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    # With no-referrer, a browser would send "Origin: null" with our own forms.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def route_path(request: Request) -> str:
    """The path without the prefix that the app is served under."""
    path, root = str(request.scope["path"]), request.scope.get("root_path", "")
    return path.removeprefix(root) if path.startswith(f"{root}/") or path == root else path


def is_page(request: Request) -> bool:
    return not route_path(request).startswith(("/api/", f"{HOOKS}/", "/healthz"))


async def confirm_session(request: Request) -> None:
    """For an answer that goes on for long. Its person may have signed out meanwhile."""
    cookie = getattr(request.state, "session", None)
    if cookie and not await request.app.state.sessions.caller_of(cookie):
        raise Problem(401, "You are signed out.")


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        *,
        guesses: Guesses,
        sessions: Sessions,
        open_to_loopback: bool,
        web_url: str | None,
        hosts: Iterable[str],
        refuse: Callable[[Request, Exception], Response],
    ) -> None:
        self._app, self._open_to_loopback, self._refuse = app, open_to_loopback, refuse
        self._guesses, self._sessions = guesses, sessions
        public = urlsplit(web_url or "")
        self._hosts = {"localhost", *(host.lower() for host in (*hosts, public.hostname) if host)}
        self._public_host, self._prefix = public.netloc.lower(), public.path.rstrip("/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, headers = True, MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        _keep_escaped_slashes(scope)
        _put_under(self._prefix, scope)
        request = Request(scope, receive)
        try:
            caller = await self._admit(request)
            with acting_as(caller.name if caller else None), receiving(request.headers.get):
                await self._app(scope, _replay(await _read_body(request), receive), send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if started:
                raise
            await self._refuse(request, error)(scope, receive, send_with_headers)

    async def _admit(self, request: Request) -> Caller | None:
        host, path, reading = self._check_host(request), route_path(request), request.method in _READING
        if is_page(request) and not reading:
            self._check_origin(request)
        if path in _PUBLIC or path.startswith("/static/"):
            return None
        caller = await self._identify(request)
        if not caller and self._open_to_loopback and reading and is_loopback(host) and _is_local(request):
            caller = ANYONE
        if not caller:
            raise Problem(401, "This needs a token. Send it as `Authorization: Bearer TOKEN`.")
        request.state.caller = caller
        return caller

    def _check_host(self, request: Request) -> str:
        """Another site can point its own name at this server. It cannot do that with an IP address."""
        host = re.sub(r":\d*$", "", request.headers.get("host", "")).strip("[]").lower()
        if host not in self._hosts and not _is_ip(host):
            raise Problem(
                400, f"This server is not known as {host!r}. Name it in web_url, or with --allow-host."
            )
        return host

    def _check_origin(self, request: Request) -> None:
        """A browser says where a form comes from, and no page can forge that."""
        headers = request.headers
        if site := headers.get("sec-fetch-site"):
            own = site == "same-origin"
        else:
            source = headers.get("origin", "").lower().partition("://")[2]
            own = bool(source) and source in (headers["host"].lower(), self._public_host)
        if not own:
            raise Problem(
                403,
                "This form was not sent from one of the console's pages. Nothing was done. "
                "Programs use the API, under /api/v1.",
            )

    async def _identify(self, request: Request) -> Caller | None:
        """Only pages take the cookie, so no other site can make a browser call the API."""
        # The cookie comes first, since a proxy with a login of its own may add a bearer token.
        cookie = request.cookies.get(SESSION_COOKIE) if is_page(request) else None
        if cookie and (caller := await self._sessions.caller_of(cookie)):
            request.state.session = cookie
            return caller
        scheme, _, credential = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic" and route_path(request).startswith(f"{HOOKS}/"):
            credential = _password_in(credential)  # Databricks can send nothing else.
        elif scheme.lower() != "bearer":
            return None
        if caller := await self._guesses.check(request, credential):
            return caller
        raise Problem(401, "This token is not known. Check it against [tokens] in the server's config.")


def _is_ip(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def _is_local(request: Request) -> bool:
    """One's own server may listen anywhere. A Unix socket's peer has no address."""
    peer = request.client.host if request.client else ""
    return is_loopback(peer) or not _is_ip(peer)


def _password_in(credential: str) -> str:
    try:
        return b64decode(credential).decode().partition(":")[2]
    except ValueError:
        return ""


def _keep_escaped_slashes(scope: Scope) -> None:
    """A producer may put a slash in a job's id. It stays escaped for routing, and `Id` unescapes it."""
    if b"%" in (raw := scope.get("raw_path") or b""):
        segments = map(unquote, raw.decode(errors="replace").split("/"))
        scope["path"] = "/".join(segment.replace("%", "%25").replace("/", "%2F") for segment in segments)


def _put_under(prefix: str, scope: Scope) -> None:
    """A request may come with the path of `web_url` or without it. A mounted app has its prefix already."""
    if prefix and not scope.get("root_path"):
        scope["root_path"] = prefix
        if not f"{scope['path']}/".startswith(f"{prefix}/"):
            scope["path"] = prefix + scope["path"]


async def _read_body(request: Request) -> bytes:
    path = route_path(request)
    may_be_large = path.startswith((f"{API}/", "/selection/")) and path not in _PUBLIC
    most = _API_BODY_BYTES if may_be_large else _OTHER_BODY_BYTES
    too_large = Problem(413, f"The body is over {most // 1024:,} KiB. Pass large data by its path.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise too_large
    except TimeoutError:
        raise Problem(408, f"The body did not arrive within {_BODY_SECONDS} s.") from None
    return bytes(body)


def _replay(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
