"""What stands for each time of a schedule. The scripts that make and drop jobs keep it up to date."""

import hashlib
import re
from collections.abc import Sequence
from typing import Literal

import msgspec

from jobworker.store.scripts import Subject, Text, in_batches, script

_TIMES_A_CALL = 100


class Overtaken(Exception):
    """Another process has moved a schedule on, and carries on from there."""


class Firing(msgspec.Struct, frozen=True, omit_defaults=True):
    """Gives a time its job or workflow. The store refuses it if the time is no longer as this says."""

    schedule: str
    time: int
    seed: str
    drops: int
    """How many jobs of the time retention has dropped."""
    replaces: str | None = None
    """The job or the workflow that the time has now."""
    sequence: int | None = None
    """That job's."""

    def id_of(self, part: str = "") -> str:
        """Derived, so that a firing which Redis forgot makes the same marks again, and so finds its runs.

        A time's later jobs get other ids, or the service would give them the run of the first.
        """
        facts = self.seed, self.schedule, self.time, self.drops, self.replaces, part
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:20]


class Standing(msgspec.Struct):
    drops: int
    id: str | None = None
    record: Text | None = None
    """For a job."""
    digest: str | None = None
    state: str | None = None
    """Both for a workflow."""
    outcome: Literal["succeeded", "failed", "unknown"] | None = None
    """For one that was dropped."""
    untimed: bool = False
    """It was migrated, and found by its key."""


def id_of_time(schedule: str, time: int) -> str:
    """Names a time in a job's `after`. lua/lib/awaited.lua reads it."""
    return f"time:{time}:{schedule}"


class Firings(Subject):
    def find(self, name: str, times: Sequence[tuple[int, Sequence[str]]]) -> list[Standing]:
        """Each time comes with the keys that its job may have, if that was migrated."""
        pages = (
            self._find_times(name, [time for time, _ in batch], [keys for _, keys in batch])
            for batch in in_batches(times, _TIMES_A_CALL)
        )
        return [standing for page in pages for standing in page]

    def named(self, upstream_id: str) -> Standing | None:
        """`None` unless this is the id of a time."""
        time = re.fullmatch(r"time:(\d+):(.+)", upstream_id)
        return self.find(time[2], [(int(time[1]), [])])[0] if time else None

    @script("schedules/note_seed", "new work")
    def seed(self) -> str: ...

    @script("schedules/find_times", "read")
    def _find_times(self, name: str, times: list[int], keys: list[Sequence[str]]) -> list[Standing]: ...
