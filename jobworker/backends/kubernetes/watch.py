"""Hears of objects' endings, and has them polled. It is only a hint: the usual polls find what it misses.

Each watch call lasts a second, and the next goes on from its last version. Every process that polls a
collection stands by to make them, and the store lets one of them do it.
"""

import logging
import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from jobworker.backends.base import Backend
from jobworker.backends.kubernetes.api import WATCH_SECONDS, Api, Gone
from jobworker.backends.kubernetes.objects import FINALIZER, MARK_LABEL, Collection, Object
from jobworker.backends.kubernetes.settings import KubernetesSettings
from jobworker.backends.kubernetes.states import read_status
from jobworker.errors import CredentialError, JobworkerError, Refused, ServiceError, Unavailable

log = logging.getLogger(__name__)

_OURS = {"labelSelector": MARK_LABEL}
_SHARE_OF_RATE_LIMIT = 0.25
# A process that stands by takes over once the next call is this many seconds late.
_PATIENCE = 3
_LONGEST_PAUSE = 60.0


class Watches:
    """A thread for each collection, which ends once none of its active runs has been polled for a while."""

    def __init__(self, backend: Backend[KubernetesSettings], api: Api) -> None:
        self._backend, self._api, self._settings = backend, api, backend.settings
        self._holder = secrets.token_hex(8)
        self._polled: dict[str, tuple[float, str]] = {}
        """By a collection's path, when an active run was last polled, and its id. Each has a thread."""
        self._pauses: dict[str, float] = {}
        """By the path of a collection whose last call failed, how long to wait before the next."""
        self._lock, self._closed = threading.Lock(), threading.Event()

    def keep_up(self, collection: Collection, active_run_id: str) -> None:
        with self._lock:
            is_new = collection.path not in self._polled
            if is_new and self._period(len(self._polled) + 1) >= self._settings.poll_interval:
                return  # The polls are as quick.
            self._polled[collection.path] = time.monotonic(), active_run_id
        if is_new:
            threading.Thread(target=self._serve, args=[collection], name="watch", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _period(self, collections: int) -> float:
        """With many collections or a low rate limit, the calls are spread out."""
        return max(WATCH_SECONDS, collections / (_SHARE_OF_RATE_LIMIT * self._settings.rate_limit))

    def _serve(self, collection: Collection) -> None:
        try:
            self._watch(collection)
        except JobworkerError as error:  # Redis is away. The next poll starts another thread.
            log.debug("the watch of %s has ended: %s", collection.path, error)
        finally:
            with self._lock:
                del self._polled[collection.path]

    def _watch(self, collection: Collection) -> None:
        path, idle = collection.path, 2 * self._settings.poll_interval + 5
        # A version means nothing to another cluster, so the topic has the address.
        hold = partial(self._backend.hold_watch, self._settings.endpoint + path, self._holder)
        reached: str | None = None
        heard_before: list[str] = []
        while not self._closed.is_set() and time.monotonic() < self._polled[path][0] + idle:
            began, period = time.monotonic(), self._period(len(self._polled))
            version, reached = hold(period + _PATIENCE, reached), None
            if version is not None:
                try:
                    heard, reached = self._listen(collection, version)
                except ServiceError as error:
                    began, period = time.monotonic(), self._pause_after(path, error)
                    hold(period + _PATIENCE, None)
                else:
                    self._pauses.pop(path, None)
                    # A hint is lost on a job that is being polled just then, so each is given twice.
                    if run_ids := heard + heard_before:
                        self._backend.hasten(run_ids)
                    heard_before = heard
            self._closed.wait(began + period - time.monotonic())
        hold(0, reached)
        if self._closed.is_set():  # After a reload, this poll starts the new backend's watch.
            self._backend.hasten([*heard_before, self._polled[path][1]])

    def _listen(self, collection: Collection, version: str) -> tuple[list[str], str]:
        """The ids of the runs that have ended since `version`, and the version to go on from."""
        version = version or self._api.present_version(collection.path)
        try:
            changed = self._api.watch(collection.path, Object, {**_OURS, "resourceVersion": version})
        except Gone:
            return [], self._api.present_version(collection.path)
        return _endings(collection, changed), changed[-1].metadata.resource_version if changed else version

    def _pause_after(self, path: str, error: ServiceError) -> float:
        if path not in self._pauses and not self._closed.is_set():
            log.warning("endings in %s are seen only by polls, until it can be watched: %s", path, error)
        is_lasting = isinstance(error, Refused | CredentialError)
        doubled = 2 * self._pauses.get(path, WATCH_SECONDS / 2)
        pause = self._pauses[path] = _LONGEST_PAUSE if is_lasting else min(doubled, _LONGEST_PAUSE)
        return max(pause, getattr(error, "retry_after", None) or 0)


def _endings(collection: Collection, changed: Sequence[Object]) -> list[str]:
    """An object without our finalizer is no longer followed. One that is being deleted may have ended."""
    run_ids = set()
    for found in changed:
        with suppress(Unavailable):  # Its own poll says what is wrong with its status.
            is_ending = found.metadata.deletion_timestamp or read_status(found, collection.kind).ended
            if is_ending and FINALIZER in found.metadata.finalizers:
                run_ids.add(collection.run_id(found.metadata.name))
    return sorted(run_ids)
