"""What a sink is: a class that turns a batch of changes into one call."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from jobworker.http import Http
from jobworker.job import Record
from jobworker.settings import SinkSettings

SettingsT = TypeVar("SettingsT", bound=SinkSettings)


class Sink(ABC, Generic[SettingsT]):
    Settings: ClassVar[type[SinkSettings]] = SinkSettings

    def __init__(self, settings: SettingsT, namespace: str) -> None:
        self.settings = settings
        self.namespace = namespace
        self.http = Http(settings.url, timeout=settings.request_timeout)

    @abstractmethod
    def send(self, changes: Sequence[Record]) -> None:
        """Tell of these changes in one call. Each is the job's record just after it changed.

        On `Refused` or `TooLarge` the engine splits the batch, until the change at fault stands
        alone and becomes a dead letter. On any other `ServiceError` it tries again later.
        """

    def close(self) -> None:
        self.http.close()
