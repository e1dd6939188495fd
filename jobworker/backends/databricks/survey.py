"""Learns of many runs at once from the list of the workspace's active ones, where that pays."""

import time
from collections.abc import Collection, Iterator

from jobworker.backends.databricks.api import JobsApi
from jobworker.backends.databricks.replies import RunDetails, RunList
from jobworker.backends.databricks.service import LARGEST_PAGE

_FEWEST_RUNS = 20
# The list holds other people's runs too. Pages without ours may cost one call in this many at most.
_WASTE = 12


class Survey:
    def __init__(self, api: JobsApi, memory: float) -> None:
        """`memory` is the seconds for which the length of the list is taken to stay as it was."""
        self._api, self._memory = api, memory
        self._pages, self._counted_at = 0, -memory

    @property
    def pays_from(self) -> int:
        """The fewest runs for which listing is likely to be cheaper than asking for each."""
        recent = time.monotonic() - self._counted_at < self._memory
        return max(_FEWEST_RUNS, 2 * self._pages if recent else 0)

    def active(self, ids: Collection[str]) -> Iterator[RunDetails]:
        """Those of the runs that the list shows. One that it does not may be active all the same."""
        wanted, pages, last_find = set(ids), 0, 0
        query: dict[str, str | int] = {"active_only": "true", "limit": LARGEST_PAGE}
        # Once the search for the last few has cost what asking for each would, ask.
        while pages - last_find < len(wanted):
            saved = len(ids) - len(wanted)
            if pages >= saved + len(ids) // _WASTE:
                pages = len(ids)  # given up, so not worth trying again for this many
                break
            page = self._api.get("runs/list", query, RunList, None)
            pages += 1
            for run in page.runs:
                if str(run.run_id) in wanted:
                    wanted.remove(str(run.run_id))
                    last_find = pages
                    yield run
            if not page.next_page_token:
                break
            query["page_token"] = page.next_page_token
        self._pages, self._counted_at = pages, time.monotonic()
