"""What a sink is: a class that turns a batch of changes into one call."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from jobworker.job import Record
from jobworker.settings import SchedulerSettings, SinkSettings
from jobworker.sinks.address import http_for

SettingsT = TypeVar("SettingsT", bound=SinkSettings)


class Sink(ABC, Generic[SettingsT]):
    Settings: ClassVar[type[SinkSettings]] = SinkSettings
    bears_repeats: ClassVar[bool] = True
    """False if people see every call. The engine then sends no change again to test the receiver, and so
    makes no dead letters: the sink must get each change across in some form."""
    web_url: str | None = None
    """The config's, for links to the console. It is set after the constructor has run."""

    def __init__(self, settings: SettingsT, namespace: str) -> None:
        self.settings = settings
        self.namespace = namespace
        self.http = http_for(settings)

    @abstractmethod
    def send(self, changes: Sequence[Record]) -> None:
        """Tell of these changes in one call. Each is the job's record just after it changed.

        One with an `event` is no change. It comes only if the sink's table has `late` or `workflows`.

        On `Refused` or `TooLarge` the engine splits the batch, until the change at fault stands
        alone and becomes a dead letter. On any other `ServiceError` it tries again later.
        """

    def verify(self) -> bool:
        """Check the address and the credential with a call that tells of nothing, for `jobworker doctor`.

        Returns `False` if the receiver has no such call. Raises `ServiceError`.
        """
        return False

    def close(self) -> None:
        self.http.close()


class Slot(NamedTuple):
    """Room for one more run on a connection."""

    name: str
    connection: str
    dimensions: Sequence[str]


class Assignment(NamedTuple):
    job_id: str
    slot: str
    slice: int = 0


class Cancellation(NamedTuple):
    job_id: str
    slot: str | None
    """Where the scheduler believes that the job runs; see `Record.slot_name`."""
    error: str | None = None
    """Fail the job with these words. Without, it is preempted and waits again."""

    def applies_in(self, slot: str | None) -> bool:
        """As in Swarming, an error that names no slot is for the job wherever it is."""
        return self.slot == slot or (self.slot is None and self.error is not None)


class Scheduler(Sink[SettingsT]):
    """A sink that also has a say in what runs. The engine gives it its jobs, and checks all that it says.

    Its records come with every slice spelled out, each with its connection's dimensions too.
    `changed_at` is when a record was true. One that is `delayed` is sent again when the job may start.
    """

    Settings: ClassVar[type[SchedulerSettings]] = SchedulerSettings

    @abstractmethod
    def assign(self, slots: Sequence[Slot]) -> Sequence[Assignment]:
        """Offer all free slots in one call."""

    @abstractmethod
    def cancellations(self) -> Sequence[Cancellation]: ...

    @abstractmethod
    def callbacks(self) -> Sequence[str]:
        """The ids of the jobs that the scheduler wants to hear of again."""

    @abstractmethod
    def answer_callbacks(self, jobs: Sequence[Record]) -> None:
        """Tell of these jobs' present state, in one call."""
