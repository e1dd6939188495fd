"""Learns of many runs at once from the list of the workspace's active ones, where that pays.

A page is found only through the one before it. So the list is cut into spans of start time, which are read
side by side. The cuts are start times of our own runs, by Databricks' clock, and the spans cover all time.
"""

import math
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice, pairwise

from jobworker.backends.databricks.api import JobsApi, Query
from jobworker.backends.databricks.replies import RunDetails, RunList
from jobworker.backends.databricks.service import LARGEST_PAGE
from jobworker.errors import Refused, ServiceError
from jobworker.http import Exchange

_FEWEST_RUNS = 20
# Each span takes a connection, and on average ends in a page that is half empty.
_MOST_SPANS, _FEWEST_PAGES_A_SPAN = 16, 4
# The list holds other people's runs too. Pages without ours may cost one call in this many at most.
_WASTE = 12
_ROUNDS_REMEMBERED = 20


class Survey:
    def __init__(self, api: JobsApi, interval: float) -> None:
        self._api, self._interval = api, interval
        self._pages, self._remembered_until = 0, 0.0
        self._cuts: dict[str, int] = {}
        """The start times of some runs that are evenly spaced in the last listing, by the run's id."""

    @property
    def pays_from(self) -> int:
        """The fewest runs for which listing is likely to be cheaper than asking for each."""
        return max(_FEWEST_RUNS, 2 * self._pages if time.monotonic() < self._remembered_until else 0)

    def active(self, ids: Collection[str], asked: int) -> Iterable[RunDetails]:
        """Those of the runs that the list shows. One that it does not may be active all the same.

        `asked` counts them together with those that are not worth looking for.
        """
        pages_a_span = max(math.ceil(len(ids) / LARGEST_PAGE / _MOST_SPANS), _FEWEST_PAGES_A_SPAN)
        runs_a_span = pages_a_span * LARGEST_PAGE
        listing = _Listing(self._api, set(ids), spare_pages=min(pages_a_span, len(ids) // _WASTE))
        try:
            cuts = self._find_cuts(listing.wanted, (len(ids) - 1) // runs_a_span)
            whole = all(list(self._api.http.request_many(map(listing.read, _spans(cuts)))))
        except ServiceError as error:
            # Single calls may still work, and if not, it is they that hold the lane back.
            self._remember(asked, max(2 * self._interval, getattr(error, "retry_after", None) or 0))
            return listing.found.values()
        paid = whole or len(listing.found) > listing.pages
        self._remember(listing.pages if paid else asked, _ROUNDS_REMEMBERED * self._interval)
        starts = sorted((run.start_time, id) for id, run in listing.found.items() if run.start_time)
        self._cuts = {id: start for start, id in starts[runs_a_span::runs_a_span]}
        return listing.found.values()

    def _find_cuts(self, ids: Collection[str], count: int) -> list[int]:
        """Where the last listing's cuts are too few, some runs are asked when they started."""
        known = [start for id, start in self._cuts.items() if id in ids]
        sample = islice((id for id in ids if id not in self._cuts), max(count - len(known), 0))
        return [*known, *filter(None, self._api.http.request_many(map(self._start_of, sample)))]

    def _start_of(self, id: str) -> Exchange[int | None]:
        try:
            run: RunDetails = yield from self._api.getting("runs/get", {"run_id": id}, RunDetails)
        except Refused:  # One bad run must not stop the listing. Its own poll tells of it.
            return None
        return run.start_time

    def _remember(self, pages: int, seconds: float) -> None:
        self._pages, self._remembered_until = pages, time.monotonic() + seconds


@dataclass
class _Listing:
    api: JobsApi
    wanted: set[str]
    spare_pages: int
    """How many pages a span may read that no run of ours pays for. The polls wait meanwhile."""
    found: dict[str, RunDetails] = field(default_factory=dict)
    pages: int = 0

    def read(self, span: Query) -> Exchange[bool]:
        """Returns whether the span was read to its end."""
        query, spare = {"active_only": "true", "limit": LARGEST_PAGE, **span}, self.spare_pages
        # Once the search for the last few has cost what asking for each would, ask.
        while (spare := min(spare, self.spare_pages, len(self.wanted))) > 0:
            page: RunList = yield from self.api.getting("runs/list", query, RunList)
            ours = {id: run for run in page.runs if (id := str(run.run_id)) in self.wanted}
            self.wanted.difference_update(ours)
            self.found |= ours
            self.pages += 1
            spare += len(ours) - 1
            if not page.next_page_token:
                return True
            query = query | {"page_token": page.next_page_token}
        return False


def _spans(cuts: Iterable[int]) -> list[Query]:
    """Both bounds are inclusive. The newest span has no end, and the oldest no beginning."""
    return [
        ({"start_time_from": first} if first else {}) | ({"start_time_to": after - 1} if after else {})
        for first, after in pairwise([None, *sorted(set(cuts)), None])
    ]
