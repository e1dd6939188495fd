"""Calls to the Jobs API: whose token they carry, and to which workspace they go."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from jobworker.backends.base import Request
from jobworker.backends.databricks.failures import closed_to_every_token, failure
from jobworker.backends.databricks.oauth import OAuth
from jobworker.backends.databricks.settings import DatabricksSettings
from jobworker.errors import CredentialError, Denied
from jobworker.http import Exchange, Http, HttpRequest, Reply, retried_exchange
from jobworker.job import Json
from jobworker.redaction import MASK
from jobworker.settings import Secret

T = TypeVar("T")
Query = Mapping[str, str | int]

_ABOUT_A_RUN = ("runs/get", "runs/get-output", "runs/cancel", "runs/repair")


@dataclass(frozen=True, slots=True)
class JobsApi:
    settings: DatabricksSettings
    http: Http
    oauth: OAuth | None
    workspace_id: str | None
    token_name: str | None = None
    """Picks one of the connection's `tokens` in place of its own credential."""

    def for_run(self, handle: Json) -> Self:
        """With the token and the workspace that the run was created with."""
        workspace_id, token_name = handle.get("workspace_id", self.workspace_id), handle.get("token")
        if (workspace_id, token_name) == (self.workspace_id, self.token_name):
            return self  # A listing asks this for every run, and a copy costs more than reading its status.
        return replace(self, workspace_id=workspace_id, token_name=token_name)

    @property
    def is_the_connections_own(self) -> bool:
        return self.token_name is None and self.workspace_id == self.settings.workspace_id

    def get(self, route: str, query: Query, shape: type[T]) -> T:
        return self.http.complete(self.getting(route, query, shape))

    @retried_exchange
    def getting(self, route: str, query: Query, shape: type[T]) -> Exchange[T]:
        reply: Reply = yield from self._call("GET", route, query, None)
        return reply.json(shape)

    def post(self, route: str, body: Json, shape: type[T]) -> T:
        return self.http.complete(self._call("POST", route, None, body)).json(shape)

    def preview(self, route: str, body: Json) -> Request:
        headers = self._headers(MASK) | {"Content-Type": "application/json"}
        return Request("POST", self.http.base_url + self._path(route), headers, body)

    def _path(self, route: str) -> str:
        return f"/api/{self.settings.api_version}/jobs/{route}"

    def _headers(self, token: str) -> dict[str, str]:
        workspace = {"X-Databricks-Workspace-Id": self.workspace_id} if self.workspace_id else {}
        return {"Authorization": f"Bearer {token}", **workspace}

    def _call(self, method: str, route: str, query: Query | None, body: Json | None) -> Exchange[Reply]:
        def request(token: str) -> HttpRequest:
            headers = self._headers(token)
            return HttpRequest(method, self._path(route), params=query, json=body, headers=headers)

        closed_to_all = False
        try:
            credential = self._credential()
            reply: Reply = yield request(token := credential.reveal())
            if reply.status in (401, 403) and credential.refused(token):
                reply = yield request(credential.reveal())
            if not reply.ok:
                closed_to_all = closed_to_every_token(reply)
                raise failure(reply, about_a_run=route in _ABOUT_A_RUN)
        except CredentialError as error:
            if self.is_the_connections_own or closed_to_all:
                raise
            if self.token_name is None:
                raise Denied(f"the run is in workspace {self.workspace_id}, where {error}") from None
            raise Denied(f"the job's token {self.token_name!r} does not work: {error}") from None
        return reply

    def _credential(self) -> OAuth | Secret:
        if self.token_name is None:
            credential = self.oauth or self.settings.token
        else:
            credential = self.settings.tokens.get(self.token_name)
        if credential is None:
            raise CredentialError("this process's config does not list it under tokens")
        return credential
