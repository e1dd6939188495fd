"""Reads the trail of who did what."""

from collections.abc import Callable

from msgspec.structs import replace

from jobworker.errors import InvalidOption
from jobworker.job import Action
from jobworker.operations.filters import When, times_of, upper_bound
from jobworker.store import Store


class AuditVerbs:
    """A part of `Client`, which sets the attribute."""

    store: Store

    def audit(
        self,
        since: When | None = None,
        by: str | None = None,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        narrow: Callable[[Action], Action | None] | None = None,
    ) -> list[Action]:
        """Every action but a plain submit, newest first. `cursor` is the id of the last that you have.

        `narrow` gives the part of an action that is to be shown, if any.
        """
        if limit is not None and limit < 1:
            raise InvalidOption(f"limit must be at least 1, not {limit}")
        first, _, _ = times_of({"since": since}, self.store.listing.now)
        entries = self.store.audit.newest_first(first, upper_bound(None, cursor))
        wanted = (entry for entry in entries if by in (None, entry.by))
        shown = filter(None, map(narrow, wanted)) if narrow else wanted
        requests: dict[str, list[Action]] = {}
        for entry in shown:
            if len(requests) == limit and entry.request not in requests:
                break
            # Other actions may lie between the batches of one. It stands where its first batch does.
            requests[entry.request] = [*requests.pop(entry.request, ()), entry]
        return list(map(_joined, requests.values()))


def _joined(batches: list[Action]) -> Action:
    jobs = {job_id: names for batch in reversed(batches) for job_id, names in batch.jobs.items()}
    return replace(batches[-1], jobs=jobs)
