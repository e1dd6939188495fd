"""Hands a sink its changes in batches, and lets go of each only after the answer."""

import logging
import random
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from jobworker.engine.circuit_breaker import blame_for, describe
from jobworker.engine.handover import calls_for
from jobworker.engine.hangs import HangGuard
from jobworker.engine.lazy_sink import LazySink
from jobworker.engine.turn import INTERRUPTIONS, Turn
from jobworker.errors import Refused, Unavailable
from jobworker.job import Record
from jobworker.sinks.base import Sink
from jobworker.store import Store
from jobworker.store.outbox import Page, Place, Source

log = logging.getLogger(__name__)

_PAGE = 1000
# A sink that wants few of the changes still gets full batches, from at most this many pages.
_PAGES_A_BATCH = 20
# How many other jobs' changes are offered to a failing sink before it is taken to be down.
_CONTROLS = 3
# A change is buried once it has failed in this many rounds in which the sink took the control. If the sink
# fails at random, each success is as likely to fall on either, so that happens once in a million times.
_ROUNDS = 20
# Each dead letter takes one round off the next, until the sink fails on a change that it also takes.
_FEWEST_ROUNDS = 2
# After this many failed controls in a row, the sink has most likely gone down.
_DOWN_AFTER = 6
# The rounds take long, so other jobs' changes are sent ahead meanwhile, this many seconds apart.
_SEND_AHEAD_EVERY = 1.0
# A burst that never pauses is sent after this many times the sink's `burst_pause`.
_LONGEST_BURST = 10


class _Numbered(NamedTuple):
    source: Source
    number: int
    record: Record

    @property
    def place(self) -> Place:
        """Not the change's id, since a scheduler may be owed the same change again with other news."""
        return self.source, self.number

    def comes_after(self, other: "_Numbered") -> bool:
        return self.number > other.number if self.source == other.source else self.source == "outbox"


class _Batch(NamedTuple):
    source: Source
    changes: list[_Numbered]
    through: int
    """The number past the last change that was read, wanted or not."""
    last: Record | None
    """That last change."""
    behind: int
    """How many changes come after it."""
    in_doubt: bool
    """Whether the sink may already have had later ones."""
    failed_before: bool
    read_at: int


class Delivery:
    def __init__(self, name: str, sink: LazySink[Sink[Any]], store: Store) -> None:
        self.name, self.store, self._sink = name, store, sink
        self._selection = sink.settings.selection
        # Our own sinks, whose names start with @, cannot hang, and need the thread of their task.
        self._guard = None if name.startswith("@") else HangGuard(sink.settings.request_timeout)

    def run(self, turn: Turn) -> None:
        again, sender = True, _Sender(self, turn)
        try:
            # A run of poison may be longer than a batch, and what was learned about it would be lost.
            while again and (turn.may_claim or (sender.has_control and not turn.over)):
                with turn.counter.counting():
                    again = self._deliver_batch(turn, sender)
        except INTERRUPTIONS:
            pass
        except Exception as error:
            turn.counter.failed(error)
            problem = describe(error)
            turn.calls.failed(error, problem, blame="connection")
            log.warning("sink %s took no changes: %s", self.name, problem)
        turn.arms_the_next = again or self._sink.settings.at_once

    def close(self) -> None:
        self._sink.close()

    def wants(self, record: Record) -> bool:
        return self._selection.wants(record)

    def hand_over(self, turn: Turn, records: Sequence[Record], *, in_doubt: bool) -> None:
        def send(part: Sequence[Record]) -> None:
            self._sink.get().send(part)

        for part in calls_for(self._selection, records, self.store):
            turn.begin_call()
            self._guard.call(partial(send, part)) if self._guard else send(part)

    @property
    def bears_repeats(self) -> bool:
        return self._sink.kind.bears_repeats

    @property
    def changes_per_call(self) -> int:
        return self._sink.settings.changes_per_call

    def pages(self, turn: Turn, *, start: Place | None, limit: int = _PAGE) -> Iterator[Page]:
        """The changes that wait in one list, as far as one batch may look ahead."""
        for _ in range(_PAGES_A_BATCH):
            page = self.store.outbox.read(turn.lease, limit=limit, start=start)
            if page is None or (start and page.source != start[0]):
                return
            yield page
            start = page.source, page.first + len(page.records)
            if start[1] >= page.tail:
                return
            limit = min(2 * limit, _PAGE)  # A small batch that is not full yet has met unwanted changes.

    def _deliver_batch(self, turn: Turn, sender: "_Sender") -> bool:
        """Returns whether a backlog lasts. What arrives after the last batch waits for the next kick."""
        batch = self._read(turn)
        if batch is None or self._may_grow(batch):
            return False
        if batch.changes:
            sender.send(batch)
        if not batch.changes or batch.changes[-1].number + 1 < batch.through:
            self.store.outbox.commit(turn.lease, batch.source, batch.through, unwanted=batch.last)
        return batch.behind > 0 or batch.source == "replay"

    def _may_grow(self, batch: _Batch) -> bool:
        """Whether the batch is a burst that still goes on, and that the sink wants in one call."""
        pause = 1000 * self._sink.settings.burst_pause
        if not (pause and batch.changes) or batch.behind:
            return False
        ages = [batch.read_at - change.record.changed_at for change in batch.changes]
        return 0 <= min(ages) < pause and max(ages) < _LONGEST_BURST * pause

    def _read(self, turn: Turn) -> _Batch | None:
        most = self.changes_per_call
        changes: list[_Numbered] = []
        batch = last = None
        for page in self.pages(turn, start=None, limit=min(most, _PAGE)):
            through = page.first
            for record in page.records:
                if len(changes) == most:
                    break
                if record and self.wants(record):
                    changes.append(_Numbered(page.source, through, record))
                through, last = through + 1, record
            in_doubt = page.source == "replay" or (bool(changes) and changes[0].number < page.doubted)
            behind, failed_before = page.tail - through, page.failures > 0
            batch = _Batch(page.source, changes, through, last, behind, in_doubt, failed_before, page.now)
            if len(changes) == most:
                break
        return batch


class _Sender:
    """One turn's calls to a sink. When a batch fails, it finds out whether some changes are to blame."""

    def __init__(self, delivery: Delivery, turn: Turn) -> None:
        self._delivery, self._turn, self._outbox = delivery, turn, delivery.store.outbox
        self._control: _Numbered | None = None
        """A change that the sink took ahead of its turn, which shows that the sink is up."""
        self._sent_ahead: set[Place] = set()
        """The places of the changes that the sink has taken although one before them still waits."""
        self._suspects: set[str] = set()
        """The jobs with a change that has failed alone. None of theirs may be sent ahead."""
        self._next_send_ahead = 0.0
        self._took_any = self._buried_the_last = False
        self._rounds = _ROUNDS
        self._error: Exception = Unavailable("no call was made")

    @property
    def has_control(self) -> bool:
        return self._control is not None

    def send(self, batch: _Batch) -> None:
        """Deliver or bury each change of the batch, in order. Raises the sink's error if it is down."""
        if self._offer(batch, batch.changes):
            self._control = None
            self._sent_ahead.clear()
            self._suspects.clear()
            return
        if isinstance(self._error, Refused):
            self._split(batch, batch.changes)
        elif batch.failed_before or self._control:
            # The first change goes alone, so that a sink which is down gets few calls.
            self._send(batch, batch.changes[:1])
            self._send(batch, batch.changes[1:])
        else:
            raise self._error  # Most errors pass by themselves.

    def _send(self, batch: _Batch, changes: Sequence[_Numbered]) -> None:
        # Poison often comes in runs, so after one change of it the next goes alone.
        goes_alone = self._buried_the_last and len(changes) > 1
        if goes_alone or (changes and not self._offer(batch, changes)):
            self._split(batch, changes)

    def _split(self, batch: _Batch, changes: Sequence[_Numbered]) -> None:
        """Go on with changes whose call has failed, or is expected to."""
        if len(changes) == 1:
            self._judge(batch, changes[0])
        else:
            self._send(batch, changes[: len(changes) // 2])
            self._send(batch, changes[len(changes) // 2 :])

    def _offer(self, batch: _Batch, changes: Sequence[_Numbered]) -> bool:
        """Send the changes that are next, and let go of them if the sink takes them."""
        unsent = [change.record for change in changes if change.place not in self._sent_ahead]
        if unsent and not self._takes(unsent, in_doubt=batch.in_doubt):
            return False
        last, self._took_any, self._buried_the_last = changes[-1], True, False
        self._go_on_if(
            self._outbox.commit(self._turn.lease, batch.source, last.number + 1, accepted=last.record)
        )
        return True

    def _takes(self, records: Sequence[Record], *, in_doubt: bool = True) -> bool:
        try:
            self._delivery.hand_over(self._turn, records, in_doubt=in_doubt)
        except Exception as error:
            if isinstance(error, INTERRUPTIONS) or blame_for(error) == "connection":
                raise
            self._error = error
            return False
        return True

    def _judge(self, batch: _Batch, change: _Numbered) -> None:
        """Bury a change that has failed alone, if it goes on failing while the sink takes another."""
        error, name, record = self._error, self._delivery.name, change.record
        control = self._control_for(batch, change) if self._delivery.bears_repeats else None
        verdict = self._compare(batch, change, control) if control else "down"
        if verdict == "down":
            refuses = isinstance(error, Refused)
            raise Unavailable(f"the sink refuses every change: {error}") if refuses else error
        if verdict == "poison":
            problem, self._buried_the_last = describe(error), True
            log.error("job %s: sink %s refused change %d: %s", record.id, name, record.sequence, problem)
            lease, through = self._turn.lease, change.number + 1
            self._go_on_if(self._outbox.bury(lease, batch.source, through, refused=record, error=problem))

    def _compare(
        self, batch: _Batch, change: _Numbered, control: Record
    ) -> Literal["taken", "poison", "down"]:
        """Each round sends both. Their order is random, since a sink may fail every other call."""
        passed = failed_in_a_row = 0
        self._suspects.add(change.record.id)
        while passed < self._rounds:
            if self._turn.age >= self._next_send_ahead and not failed_in_a_row:
                self._send_ahead(self._later_than(batch, change))
                self._next_send_ahead = self._turn.age + _SEND_AHEAD_EVERY
                # The control's job may have gone on, and a repeat must not be the last that is heard of it.
                control = self._control.record if self._control else control
            for is_control in random.sample([True, False], 2):
                if not is_control:
                    if self._offer(batch, [change]):
                        self._rounds = _ROUNDS
                        return "taken"
                elif self._takes([control]):
                    passed, failed_in_a_row = passed + 1, 0
                else:
                    self._rounds, failed_in_a_row = _ROUNDS, failed_in_a_row + 1
            if failed_in_a_row == _DOWN_AFTER:
                return "down"
        self._rounds = max(self._rounds - 1, _FEWEST_ROUNDS)
        return "poison"

    def _control_for(self, batch: _Batch, change: _Numbered) -> Record | None:
        """A change that the sink has taken, or `None` if it takes none."""
        if self._control and self._control.comes_after(change):
            return self._control.record
        refused, self._control = isinstance(self._error, Refused), None
        if others := self._next_of_other_jobs(batch, change):
            # A long run of poison is most likely over by the newest change.
            for other in dict.fromkeys(
                [len(others) - 1, 0, *random.choices(range(len(others)), k=_CONTROLS - 2)]
            ):
                if self._takes([others[other].record]):
                    return self._note_sent_ahead([others[other]])
            return None
        # A repeat proves little, since a broken receiver may still skip it. So it serves only when no other
        # job's change waits, and there is a further reason to suspect this one.
        name = self._delivery.name
        if refused or self._took_any or change.record.id in self._outbox.lately_refused(name):
            return self._outbox.last_accepted(name)
        return None

    def _send_ahead(self, waiting: Sequence[_Numbered]) -> None:
        """Deliver up to a batch of them. A part that fails is halved, since it may hold further poison."""
        unsent = [other for other in waiting if other.place not in self._sent_ahead]
        parts, failed_alone = [self._unsuspected(unsent)[: self._delivery.changes_per_call]], 0
        while parts and failed_alone < _DOWN_AFTER:
            part = self._unsuspected(parts.pop())
            if not part:
                continue
            if self._takes([other.record for other in part]):
                self._note_sent_ahead(part)
                failed_alone = 0
            elif len(part) == 1:
                self._suspects.add(part[0].record.id)
                failed_alone += 1
            else:
                parts += [part[len(part) // 2 :], part[: len(part) // 2]]

    def _unsuspected(self, changes: Sequence[_Numbered]) -> list[_Numbered]:
        return [change for change in changes if change.record.id not in self._suspects]

    def _note_sent_ahead(self, taken: Sequence[_Numbered]) -> Record:
        """Returns the last of them, which is the control from now on."""
        self._sent_ahead.update(change.place for change in taken)
        self._control = taken[-1]
        return self._control.record

    def _next_of_other_jobs(self, batch: _Batch, change: _Numbered) -> list[_Numbered]:
        """The changes that can be sent now without breaking any job's order."""
        firsts: dict[str, _Numbered] = {}
        for other in self._later_than(batch, change):
            firsts.setdefault(other.record.id, other)
        firsts.pop(change.record.id, None)
        return list(firsts.values())

    def _later_than(self, batch: _Batch, change: _Numbered) -> list[_Numbered]:
        later = [other for other in batch.changes if other.number > change.number]
        for page in self._pages_after(batch):
            numbered = enumerate(page.records, page.first)
            later += (
                _Numbered(page.source, number, record)
                for number, record in numbered
                if record and self._delivery.wants(record)
            )
        return later

    def _pages_after(self, batch: _Batch) -> Iterator[Page]:
        page = None
        for page in self._delivery.pages(self._turn, start=(batch.source, batch.through)):
            yield page
        if page and page.source == "replay" and page.first + len(page.records) >= page.tail:
            yield from self._delivery.pages(self._turn, start=("outbox", 0))

    def _go_on_if(self, committed: bool) -> None:
        if not committed:
            self._turn.halt()
