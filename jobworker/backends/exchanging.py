"""A backend whose polls need no thread each."""

from abc import abstractmethod
from typing import Any

from jobworker.backends.base import Backend, Run, SettingsT, Status
from jobworker.http import Exchange


class ExchangeBackend(Backend[SettingsT]):
    """It has `polling` in place of `poll`, and one thread carries a whole round of those."""

    @abstractmethod
    def polling(self, run: Run) -> Exchange[Status]:
        """`poll` as an exchange on `self.http`. While it waits for anything else, so do other runs' polls."""

    def polls_alone(self, run: Run) -> bool:
        """Whether this run's `polling` may wait for something of its own, and so needs a thread."""
        return False

    def poll(self, run: Run) -> Status:
        return self.http.complete(self.polling(run))


def polls_by_exchange(backend: Backend[Any]) -> bool:
    """Not if a subclass or a test has replaced `poll`, which the engine must then call."""
    return getattr(backend.poll, "__func__", None) is ExchangeBackend.poll
