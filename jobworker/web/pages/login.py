"""Signing in and out, and the page for a request that was refused."""

from urllib.parse import parse_qsl, quote, urlencode

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response

from jobworker.client.threads import Threads
from jobworker.config import Config
from jobworker.config.login import Login
from jobworker.web import provider
from jobworker.web.access import needs_sign_in
from jobworker.web.guard import route_path
from jobworker.web.pages.rendering import address, own_path, redirect, render
from jobworker.web.problems import Problem
from jobworker.web.sessions import PERSON_SECONDS, SESSION_COOKIE, TOKEN_SECONDS, Sessions

router = APIRouter()

_CALLBACK = "/login/callback"
_PENDING_COOKIE, _PENDING_SECONDS = "jobworker_login_", 600
# A browser drops a cookie of over 4,096 bytes.
_LONGEST_NEXT = 3000

_provider_calls = Threads("provider")


@router.get("/login")
async def show_login(request: Request, token: str = "", next: str = "/") -> Response:
    """`token` is for the link that `jobworker web` prints."""
    return await _sign_in(request, token, next) if token else _login_page(request, next)


@router.post("/login")
async def log_in(request: Request) -> Response:
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    return await _sign_in(request, form.get("token", ""), form.get("next", "/"))


@router.get("/login/provider")
async def go_to_provider(request: Request, next: str = "/") -> Response:
    """It is a link, since the content policy lets no form lead to another site."""
    kept = await _provider_calls.run(provider.begin, _login(request), _own_url(request) + _CALLBACK)
    response = RedirectResponse(kept.pop("url"), 303)
    name = _PENDING_COOKIE + kept.pop("state")  # Each tab that is signing in has its own.
    kept["next"] = next if len(quote(next, errors="replace")) <= _LONGEST_NEXT else "/"
    _set_cookie(request, response, name, urlencode(kept, errors="replace"), _PENDING_SECONDS)
    return response


@router.get(_CALLBACK)
async def come_from_provider(request: Request, state: str = "", code: str = "") -> Response:
    login, name = _login(request), _PENDING_COOKIE + state
    kept = dict(parse_qsl(request.cookies.get(name, "")))
    if not code:
        return _login_page(request, kept.get("next", "/"), 401, "The provider did not sign you in.")
    if not kept.get("nonce"):
        return _login_page(request, "/", 400, "This sign-in was begun in another browser, or too long ago.")
    response = await _judge(request, login, code, kept)
    _set_cookie(request, response, name, "", 0)
    return response


@router.post("/logout")
async def log_out(request: Request) -> Response:
    await _end_session(request)
    response = redirect(request, "/login")
    _set_cookie(request, response, SESSION_COOKIE, "", 0)
    return response


def problem_page(request: Request, problem: Problem) -> Response:
    """One who needs a token gets the form in the page's place, and comes back to the page afterwards."""
    reading = request.method == "GET"
    if problem.status == 401:
        wanted = f"{route_path(request)}?{request.scope['query_string'].decode(errors='replace')}"
        response = _login_page(request, wanted.rstrip("?") if reading else "/", 401)
    else:
        may_pass = reading and problem.status >= 500
        back = own_path(request.query_params.get("back", ""))
        response = render(request, "problem", problem.status, problem=problem, may_pass=may_pass, back=back)
    response.headers.update(problem.headers)
    return response


async def _judge(request: Request, login: Login, code: str, kept: dict[str, str]) -> Response:
    next = kept.get("next", "/")
    person = await _provider_calls.run(provider.finish, login, _own_url(request) + _CALLBACK, code, kept)
    if not person.entries:
        refusal = (
            f"{person.name} has no role here. Ask for your group or verified address to be put in [login]."
        )
        return _login_page(request, next, 403, refusal)
    cookie = await _sessions(request).start_for_person(login, *person)
    return await _signed_in(request, cookie, PERSON_SECONDS, next)


async def _sign_in(request: Request, token: str, next: str) -> Response:
    caller = await request.app.state.guesses.check(request, token)
    if not caller:
        return _login_page(request, next, 401, "This token is not known.")
    cookie = await _sessions(request).start_for_token(caller.name, token)
    return await _signed_in(request, cookie, TOKEN_SECONDS, next)


async def _signed_in(request: Request, cookie: str, seconds: int, next: str) -> Response:
    await _end_session(request)  # The browser is about to forget it, and so could never sign it out.
    response = redirect(request, own_path(next))
    _set_cookie(request, response, SESSION_COOKIE, cookie, seconds)
    return response


async def _end_session(request: Request) -> None:
    if cookie := request.cookies.get(SESSION_COOKIE):
        await _sessions(request).end(cookie)


def _set_cookie(request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    behind_tls = (_config(request).web_url or "").lower().startswith(f"https://{request.url.netloc.lower()}")
    response.set_cookie(
        name,
        value,
        max_age=seconds,
        path=address(request, "") or "/",
        secure=behind_tls or request.url.scheme == "https",
        httponly=True,
        samesite="lax",  # With strict, a link in Slack would lead to the login page.
    )


def _login_page(request: Request, next: str, status: int = 200, refusal: str = "") -> Response:
    # The cookie must be set under the name that the provider sends the browser back to.
    start = f"{_own_url(request)}/login/provider?{urlencode({'next': next}, errors='replace')}"
    configured = needs_sign_in(_config(request))
    return render(request, "login", status, next=next, refusal=refusal, configured=configured, start=start)


def _own_url(request: Request) -> str:
    return _config(request).web_url or f"{request.url.scheme}://{request.url.netloc}{address(request, '')}"


def _login(request: Request) -> Login:
    if not (login := _config(request).login):
        raise Problem(404, "The server's config has no usable [login].")
    return login


def _config(request: Request) -> Config:
    config: Config = request.app.state.client.config
    return config


def _sessions(request: Request) -> Sessions:
    sessions: Sessions = request.app.state.sessions
    return sessions
