"""Puts the app together."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from jobworker.client.async_client import AsyncClient
from jobworker.config import ConfigSource
from jobworker.store import Store
from jobworker.web import api, pages
from jobworker.web.access import Tokens, needs_sign_in
from jobworker.web.guard import Guard, is_page
from jobworker.web.guesses import Guesses
from jobworker.web.hints import Hints
from jobworker.web.problems import Problem, problem_of
from jobworker.web.sessions import Sessions
from jobworker.web.verbs import verb_routers
from jobworker.web.waits import Waits


def create_app(
    config: ConfigSource = None,
    *,
    admin_token: str | None = None,
    allowed_hosts: Iterable[str] = (),
    open_to_loopback: bool = True,
    store: Store | None = None,
) -> FastAPI:
    """The console and the API, as an ASGI app.

    `admin_token` is taken beside the config's tokens. If the config has none and no `[login]`, callers on
    loopback may read without one, unless `open_to_loopback` is false.
    `allowed_hosts` are its names beside that of `web_url`.
    """
    client = AsyncClient(config, store=store)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with client:
            yield

    app = FastAPI(
        lifespan=lifespan,
        openapi_url=None,
        exception_handlers={HTTPException: _handle, RequestValidationError: _handle},
    )
    tokens = Tokens(client.config, admin_token)
    tokens.log_unreadable()
    app.state.client, app.state.guesses = client, Guesses(tokens)
    app.state.sessions = Sessions(client._client.store, tokens, client.config.login)
    app.state.waits, app.state.hints = Waits(), Hints(client)
    for router in (*api.ROUTERS, *pages.ROUTERS):
        app.include_router(router, include_in_schema=router in api.ROUTERS)
    for router in verb_routers():
        app.include_router(router)
    app.add_middleware(
        Guard,
        guesses=app.state.guesses,
        sessions=app.state.sessions,
        open_to_loopback=open_to_loopback and not needs_sign_in(client.config) and not client.config.local,
        web_url=client.config.web_url,
        hosts=allowed_hosts,
        refuse=_refuse,
    )
    return app


def _refuse(request: Request, error: Exception) -> Response:
    problem = problem_of(error)
    return pages.problem_page(request, problem) if is_page(request) else problem.as_json()


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == 405:
        # Starlette names the methods of only the first route with this path.
        ways = [way for way in ("GET", "POST", "PUT", "DELETE") if _takes(request, way)]
        error = Problem(405, f"This address takes {' or '.join(ways)}.", {"Allow": ", ".join(ways)})
    return _refuse(request, error)


def _takes(request: Request, method: str) -> bool:
    scope = {**request.scope, "method": method}
    return any(route.matches(scope)[0] is Match.FULL for route in request.app.routes)
