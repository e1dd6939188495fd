"""A process's backends, one for each connection of its config."""

import json
from functools import partial
from typing import Any

from jobworker.backends.base import Backend, Run
from jobworker.config import Config, plugins
from jobworker.errors import Denied, ScriptError
from jobworker.forks import PerProcess
from jobworker.job import Json
from jobworker.operations.rate_limiter import RateGate
from jobworker.store import Store


class Connections:
    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store = config, store
        self._per_process: PerProcess[dict[str, Backend[Any]]] = PerProcess(dict)

    @property
    def _backends(self) -> dict[str, Backend[Any]]:
        """A forked child makes its own, since a plugin may hold sockets and locks."""
        return self._per_process.get()

    def backend(self, name: str) -> Backend[Any]:
        if name not in (backends := self._backends):
            settings = self._config.connection(name)
            gate = RateGate(self._store, self._config.rate_limits_of(name))
            backend = plugins.load("backends", settings.kind)(settings, gate)
            backend.hasten = partial(self._store.polls.hasten, name)
            backend.hold_watch = partial(self._store.polls.hold_watch, name)
            backends.setdefault(name, backend)
        return backends[name]

    def backend_at(self, name: str, endpoint: str | None) -> Backend[Any]:
        """The backend for an attempt that was sent to `endpoint`.

        Elsewhere its remote id could name a stranger's run, and credentials go only to configured hosts.
        """
        own = self._config.connection(name)
        if endpoint in (None, own.endpoint):
            return self.backend(name)
        for other, settings in self._config.connections.items():
            if (settings.kind, settings.endpoint) == (own.kind, endpoint):
                return self.backend(other)
        raise Denied(
            f"this attempt was sent to {endpoint}, but connection {name!r} now points to {own.endpoint}. "
            "Add a connection for the old address, under any name, until the run has ended."
        )

    def close(self) -> None:
        for backend in self._backends.values():
            backend.close()


def unpack(text: str | None) -> Json | None:
    try:
        return json.loads(text) if text else None
    except ValueError:
        raise ScriptError("what Redis holds of this run is damaged. Look it up on the service.") from None


def loaded_run(remote_id: str | None, handle: str | None, url: str | None = None) -> Run:
    return Run(remote_id or "", url, unpack(handle) or {})
