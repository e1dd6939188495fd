"""Calls to the Jobs API: whose token they carry, and what their failures mean."""

import re
from collections.abc import Mapping
from typing import TypeVar

from jobworker.backends.base import Request
from jobworker.backends.databricks.oauth import OAuth
from jobworker.backends.databricks.replies import Problem
from jobworker.backends.databricks.settings import DatabricksSettings
from jobworker.errors import CredentialError, Denied, RunMissing, ServiceError, Throttled, Unavailable
from jobworker.http import Http, Reply, retried
from jobworker.job import Json
from jobworker.redaction import MASK

T = TypeVar("T")
Query = Mapping[str, str | int]

_THROTTLING_CODES = ("REQUEST_LIMIT_EXCEEDED", "RESOURCE_EXHAUSTED")
_RATE_LIMIT = re.compile(r"exceed\w* (the )?rate limit|rate limit (\w+ ){0,2}exceeded", re.IGNORECASE)
_TOKEN_BUCKET = "RPC token bucket limit has been exceeded"
# Databricks' own client repeats a call on these words, whatever the status. They are no verdict on the job.
_PASSING = re.compile(
    r"UnknownWorkerEnvironmentException|(Unknown|no|any associated) worker environment"
    r"|ClusterNotReadyException|Unexpected error|try again later or try a faster operation"
)
_MISSING_RUN = re.compile(r"\bRun:? \d+ (in job: \d+ )?(does not|doesn't) exist")
# PERMISSION_DENIED is also the code for a caller who is shut out of the whole workspace.
_SHUT_OUT = re.compile(
    r"(invalid|expired) (access )?token|token (is |has )?expired|credential was not sent"
    r"|IP ACL|access to (workspace|org)\b|required scopes",
    re.IGNORECASE,
)


class JobsApi:
    """`token_name` picks one of the connection's `tokens` in place of its own credential."""

    def __init__(self, settings: DatabricksSettings, http: Http) -> None:
        self._settings, self._http = settings, http
        self._oauth = None
        if settings.client_id and settings.client_secret:
            self._oauth = OAuth(http, settings.client_id, settings.client_secret)

    @retried
    def get(self, route: str, query: Query, shape: type[T], token_name: str | None) -> T:
        return self._call("GET", route, query, None, token_name).json(shape)

    def post(self, route: str, body: Json, shape: type[T], token_name: str | None) -> T:
        return self._call("POST", route, None, body, token_name).json(shape)

    def preview(self, route: str, body: Json) -> Request:
        headers = {"Authorization": f"Bearer {MASK}", "Content-Type": "application/json"}
        return Request("POST", self._http.base_url + self._path(route), headers, body)

    def _path(self, route: str) -> str:
        return f"/api/{self._settings.api_version}/jobs/{route}"

    def _call(
        self, method: str, route: str, query: Query | None, body: Json | None, token_name: str | None
    ) -> Reply:
        def send(token: str) -> Reply:
            headers = {"Authorization": f"Bearer {token}"}
            return self._http.request(method, self._path(route), params=query, json=body, headers=headers)

        try:
            reply = send(token := self._token(token_name))
            if reply.status in (401, 403) and self._oauth and token_name is None:
                reply = send(self._oauth.token(instead_of=token))
            if not reply.ok:
                raise _failure(reply, about_a_run=route in ("runs/get", "runs/get-output", "runs/cancel"))
        except CredentialError as error:
            if token_name is None:
                raise
            raise Denied(f"the job's token {token_name!r} does not work: {error}") from None
        return reply

    def _token(self, name: str | None) -> str:
        if name is None and self._oauth:
            return self._oauth.token()
        secret = self._settings.token if name is None else self._settings.tokens.get(name)
        if secret is None:
            raise CredentialError("this process's config does not list it under tokens")
        return secret.reveal()


def _failure(reply: Reply, *, about_a_run: bool) -> ServiceError:
    try:
        problem = reply.json(Problem)
    except Unavailable:
        problem = Problem()
    code, message = problem.error_code, problem.message or ""
    usual = reply.failure(f"{code}: {message}" if code else None)
    # After a 5xx the request may have taken effect, whatever the body says.
    if not 400 <= reply.status < 500:
        return usual
    over_a_limit = _TOKEN_BUCKET in message or (code == "INVALID_STATE" and _RATE_LIMIT.search(message))
    if code in _THROTTLING_CODES or over_a_limit:
        return Throttled(str(usual), reply.retry_after)
    if reply.status == 403 and code == "PERMISSION_DENIED" and not _SHUT_OUT.search(message):
        return Denied(str(usual))
    if code == "RESOURCE_DOES_NOT_EXIST" or (
        code == "INVALID_PARAMETER_VALUE" and _MISSING_RUN.search(message)
    ):
        return RunMissing(str(usual)) if about_a_run else usual
    if reply.status not in (401, 403) and _PASSING.search(message):
        return Unavailable(str(usual), reply.retry_after)
    if reply.status in (404, 405):
        return Unavailable(f"{usual}. Is url the address of a Databricks workspace?")
    return usual
