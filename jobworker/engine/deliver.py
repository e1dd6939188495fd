"""Hands a sink its changes in batches, and lets go of each only after the answer."""

import logging
import random
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from jobworker.config import Config
from jobworker.engine.health import describe, unhealthy
from jobworker.engine.lane import INTERRUPTIONS
from jobworker.engine.tally import Tally
from jobworker.engine.turn import Turn
from jobworker.errors import Refused, Unavailable
from jobworker.job import Record
from jobworker.sinks.base import Sink
from jobworker.store import Store
from jobworker.store.outbox import Source

log = logging.getLogger(__name__)

_PAGE = 1000
# A sink that wants few of the changes still gets full batches, from at most this many pages.
_PAGES_A_BATCH = 20
_WITNESSES = 3


class _Numbered(NamedTuple):
    number: int
    record: Record


class _Batch(NamedTuple):
    source: Source
    changes: list[_Numbered]
    through: int
    """The number past the last change that was read, wanted or not."""
    behind: int
    """How many changes come after it."""
    in_doubt: bool
    """Whether the sink may already have had later ones."""


class Delivery:
    def __init__(self, name: str, sink: Sink[Any], config: Config, store: Store) -> None:
        self._name, self._sink, self._config, self._store = name, sink, config, store
        self._tally = Tally()

    def run(self, turn: Turn) -> None:
        health, again = None, True
        try:
            while again and turn.may_claim:
                with self._tally.counting():
                    again = self._deliver_batch(turn)
        except INTERRUPTIONS:
            pass
        except Exception as error:
            self._tally.failed(error)
            health = unhealthy(error, self._config)
            log.warning("sink %s took no changes: %s", self._name, health.problem)
        counts = self._tally.take()
        again = again or self._sink.settings.at_once
        turn.insist(lambda: self._store.lanes.end_turn(turn.lease, again=again, health=health, counts=counts))

    def close(self) -> None:
        self._sink.close()

    def wants(self, record: Record) -> bool:
        return record.state in self._sink.settings.states

    def hand_over(self, turn: Turn, records: Sequence[Record], *, in_doubt: bool) -> None:
        turn.wait_to_call(0)
        self._sink.send(records)

    def _deliver_batch(self, turn: Turn) -> bool:
        """Returns whether a backlog lasts. What arrives after the last batch waits for the next kick."""
        batch = self._read(turn)
        if batch is None:
            return False
        if batch.changes:
            self._send(turn, batch, batch.changes)
        if not batch.changes or batch.changes[-1].number + 1 < batch.through:
            self._store.outbox.commit(turn.lease, batch.source, batch.through)
        return batch.behind > 0 or batch.source == "replay"

    def _read(self, turn: Turn) -> _Batch | None:
        most = self._sink.settings.max_batch
        changes: list[_Numbered] = []
        batch = None
        for _ in range(_PAGES_A_BATCH):
            page = self._store.outbox.read(
                turn.lease, limit=min(most, _PAGE), after=batch.through if batch else None
            )
            if page is None:
                return None
            through = page.first
            for record in page.records:
                if len(changes) == most:
                    break
                if self.wants(record):
                    changes.append(_Numbered(through, record))
                through += 1
            in_doubt = page.source == "replay" or (bool(changes) and changes[0].number < page.doubted)
            batch = _Batch(page.source, changes, through, page.tail - through, in_doubt)
            if len(changes) == most or not batch.behind or page.source == "replay":
                break
        return batch

    def _send(self, turn: Turn, batch: _Batch, changes: Sequence[_Numbered], *, is_up: bool = False) -> None:
        last = changes[-1]
        try:
            self.hand_over(turn, [change.record for change in changes], in_doubt=batch.in_doubt)
        except Refused as error:
            refusal = error
        else:
            self._check(
                turn,
                self._store.outbox.commit(turn.lease, batch.source, last.number + 1, accepted=last.record),
            )
            return

        if len(changes) > 1:
            half = len(changes) // 2
            self._send(turn, batch, changes[:half])
            self._send(turn, batch, changes[half:])
        elif is_up:
            log.error(
                "job %s: sink %s refused change %d: %s",
                last.record.id,
                self._name,
                last.record.sequence,
                refusal,
            )
            kept = self._store.outbox.bury(
                turn.lease, batch.source, last.number + 1, refused=last.record, error=describe(refusal)
            )
            self._check(turn, kept)
        elif self._accepts_another(turn, batch, last):
            self._send(turn, batch, changes, is_up=True)  # the sink may have come back only just now
        else:
            raise Unavailable(f"the sink refuses every change: {refusal}")

    def _accepts_another(self, turn: Turn, batch: _Batch, refused: _Numbered) -> bool:
        """Whether the fault is this change's. A sink that refuses them all is down, and loses none."""
        # A repeat proves little, since a broken receiver may still skip it, so it is the last resort.
        for witness in self._next_of_other_jobs(turn, batch, refused) or self._store.outbox.witness(
            self._name
        ):
            with suppress(Refused):
                self.hand_over(turn, [witness], in_doubt=True)
                return True
        return False

    def _next_of_other_jobs(self, turn: Turn, batch: _Batch, refused: _Numbered) -> list[Record]:
        """A few changes that can be sent now without breaking any job's order."""
        later = [change.record for change in batch.changes if change.number > refused.number]
        if batch.source == "outbox" and (
            page := self._store.outbox.read(turn.lease, limit=_PAGE, after=batch.through)
        ):
            later += (record for record in page.records if self.wants(record))
        firsts = list(
            {record.id: record for record in reversed(later) if record.id != refused.record.id}.values()
        )
        return random.sample(firsts, min(_WITNESSES, len(firsts)))

    @staticmethod
    def _check(turn: Turn, lease_is_good: bool) -> None:
        if not lease_is_good:
            turn.halt()
