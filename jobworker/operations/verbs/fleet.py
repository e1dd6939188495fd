"""The verbs for connections, limits and sinks."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Literal

from jobworker.config import Config
from jobworker.errors import InvalidOption, WrongState, suggest
from jobworker.job import Record
from jobworker.operations.matcher import Matcher
from jobworker.operations.verbs import Verb
from jobworker.settings import MOST_ACTIVE, SchedulerSettings
from jobworker.store import Store
from jobworker.store.operator import Forgotten
from jobworker.store.outbox import DeadLetter, SinkReport
from jobworker.store.stats import longest_silence

_Position = Annotated[str | None, "Its `position` in the stats. If it has moved on since, nothing is done."]


class FleetVerbs:
    """A part of `Client`, which sets the attributes."""

    config: Config
    store: Store

    @Verb("connection", "polled", role="read")
    def poll_now(self, connection: str, remote_ids: Iterable[str | int]) -> None:
        """Have the workers ask about these runs at once, within `rate_limit`. Unknown ids are ignored."""
        self.config.connection(connection)
        if ids := sorted(map(str, remote_ids)):
            self.store.polls.hasten(connection, ids)

    @Verb("connection", "paused", role="admin", route="POST /connections/{id}/pause")
    def pause(self, connection: str) -> None:
        """Start no more runs on the connection. Active ones are still followed, and can be cancelled."""
        self.config.connection(connection)
        self.store.admission.set_paused(connection, True)

    @Verb("connection", "resumed", role="admin", route="POST /connections/{id}/resume")
    def resume(self, connection: str) -> None:
        """Let a paused connection start runs again."""
        self.config.connection(connection)
        self.store.admission.set_paused(connection, False)

    @Verb("limit", "set", role="admin", route="PUT /limits/{id}")
    def set_limit(self, name: str, max_active: int | None) -> None:
        """Override the `max_active` of a limit or a connection, until `None` resets it. No run is stopped."""
        if not (max_active is None or (type(max_active) is int and 0 <= max_active <= MOST_ACTIVE)):
            raise InvalidOption(f"a limit is a whole number from 0 to {MOST_ACTIVE:,}, not {max_active!r}")
        config, published = self.config, self.store.rules.read().rules
        known = {*config.connections, *config.limits, *published.connections, *published.limits}
        if name not in known:
            raise InvalidOption(f"no limit or connection {name!r}. {suggest(name, known)}")
        self.store.admission.set_limit(name, max_active, is_connection=name in config.connections)
        self.store.admission.tend(tick=config.tick)  # Jobs start at once. The next kick does the rest.

    @Verb("limit", "reset", role="admin", route="DELETE /limits/{id}")
    def reset_limit(self, name: str) -> None:
        """Go back to the config's `max_active`."""
        self.set_limit(name, None)

    @Verb("connection", "forgotten", role="admin", route="POST /connections/{id}/forget")
    def forget_connection(self, connection: str) -> Forgotten:
        """Drop a connection that no config has any more. Its jobs must have ended, and stay readable."""
        self._check_removed("connections", connection)
        return self.store.operator.forget_connection(connection)

    def sinks(self) -> list[SinkReport]:
        """How each sink that a worker knows of is doing."""
        return self.store.outbox.sinks()

    def dead_letters(self, sink: str, limit: int | None = None) -> list[DeadLetter]:
        """The changes that a sink refused, oldest first."""
        return list(islice(self.store.outbox.dead_letters(self._known_sink(sink)), limit))

    @Verb("sink", "replayed", role="admin", route="POST /sinks/{id}/replay")
    def replay(self, sink: str) -> int:
        """Send a sink's dead letters again. Returns how many there were."""
        return self.store.outbox.replay(self._known_sink(sink))

    @Verb("sink", "skipped a change", role="admin", route="POST /sinks/{id}/skip")
    def skip(self, sink: str, *, seen: _Position = None) -> Record | None:
        """Make the oldest change that waits for a sink a dead letter, and return it. `None` if none waits."""
        settings, matcher = (self.config.sinks.get(self._known_sink(sink)), Matcher(self.config, self.store))
        selection = settings.selection if settings else None

        def is_sent(change: Record) -> bool:
            if isinstance(settings, SchedulerSettings) and matcher.scheduler_of(change) != sink:
                return False
            return selection is None or selection.wants(change)

        return self.store.operator.skip_head(sink, is_sent, seen)

    @Verb("sink", "forgotten", role="admin", route="POST /sinks/{id}/forget")
    def forget_sink(self, sink: str) -> Forgotten:
        """Drop the waiting changes and the dead letters of a sink that no config has any more."""
        self._check_removed("sinks", sink)
        return self.store.operator.forget_sink(sink, silence=longest_silence(self.config))

    def _known_sink(self, name: str) -> str:
        known = {*self.config.sinks, *self.config.set_aside("sinks"), *(sink.name for sink in self.sinks())}
        if name not in known:
            raise InvalidOption(f"no sink {name!r}. {suggest(name, known)}")
        return name

    def _check_removed(self, section: Literal["connections", "sinks"], name: str) -> None:
        table = f"[{section}.{name}]"
        if name in getattr(self.config, section) or name in self.config.set_aside(section):
            raise WrongState(
                f"this config has {table}. Remove the table here and from the workers' config first."
            )
        stats = self.store.monitor.read(self.config)
        if workers := [worker.name for worker in stats.workers if name in getattr(worker, section)]:
            raise WrongState(
                f"{table} is in the config of {', '.join(workers)}. Remove it there, and send them SIGHUP."
            )
        known = [stored.name for stored in getattr(stats, section) if not stored.name.startswith("@")]
        if section == "connections":  # One that never had a job may still keep a schedule listed.
            known += self.store.rules.read().rules.connections.keys() - known
        if name not in known:
            raise InvalidOption(f"Redis holds nothing of {table}. {suggest(name, known)}")
