"""Finds jobs by state, connection, labels, name, key, cause and time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache
from itertools import islice
from typing import TypedDict

from jobworker.errors import InvalidOption, suggest
from jobworker.job import FAILURES, OUTCOMES, SKIPPED, DurationLike, Record, State, timestamp
from jobworker.settings import seconds
from jobworker.spec.options import read_options
from jobworker.store import Store
from jobworker.store.listing import LARGEST_PAGE, Query
from jobworker.store.snapshot import Snapshot

When = datetime | DurationLike
"""A time, also as ISO 8601 text, or a duration back from now."""

# A name or a search has no index, so one page of results stops after 10,000 jobs have been looked at.
_MOST_CALLS = 100
# No job is older than 1970, and Python has no times past 9999.
_LATEST = 253_370_764_800_000


class Times(TypedDict, total=False):
    since: When | None
    until: When | None
    ended_since: When | None


class FieldFilters(Times, total=False):
    state: str | Iterable[str] | None
    connection: str | Iterable[str] | None
    labels: Mapping[str, str] | None
    name: str | None
    key: str | None
    cause: str | None
    """A part of the error, its code or its kind, in any case."""
    failed_with: str | None
    """A group of a report by cause: some attempt failed with just this code or kind."""
    without: str | None
    """Either "name", "workflow" or "label:NAME": the jobs that have none."""


class Filters(FieldFilters, total=False):
    search: str | None
    """A part of the name, the key, the id, the cause, or the id of an attempt's run."""


def query_of(filters: Filters, clock: Callable[[], int], cursor: str | None = None) -> Query:
    """Checks the filters. Durations count back from one reading of `clock`."""
    check_names(filters)
    since, until, ended_since = times_of(filters, clock)
    states = named_states(filters.get("state")) or set(OUTCOMES)
    name, key, without = filters.get("name"), filters.get("key"), filters.get("without")
    if without is not None and not re.fullmatch("name|workflow|label:.+", str(without)):
        raise InvalidOption(f"without {without!r}: write name, workflow, or label:NAME")
    return Query(
        [state for state in states if state == SKIPPED or State(state).ended or ended_since is None],
        LARGEST_PAGE,
        connections=named_connections(filters.get("connection")),
        labels=read_options({"labels": filters.get("labels")}).labels or None,
        name=None if name is None else str(name),
        key=None if key is None else str(key),
        since=since,
        before=upper_bound(until, cursor),
        ended_since=ended_since,
        search=_text("search", filters.get("search")),
        cause=_text("cause", filters.get("cause")),
        failed_with=_text("failed_with", filters.get("failed_with")),
        without=without,
    )


def _text(name: str, given: str | None) -> str | None:
    """An empty part would match every job, and an unset variable must not cancel them all."""
    if given is not None and not str(given).strip():
        raise InvalidOption(f"{name} is empty. Give some text, or leave it out")
    return given if given is None else str(given).strip()


def matching(store: Store, filters: Filters, limit: int | None = None) -> Iterator[Snapshot]:
    """Newest first."""
    query = _sized(query_of(filters, store.listing.now), limit)
    return islice((job for page in store.listing.pages(query) for job in page.snapshots() if job), limit)


def one_page(
    store: Store, filters: Filters, limit: int, cursor: str | None
) -> tuple[list[Snapshot], str | None]:
    """The jobs, and the cursor of the page after them."""
    query = query_of(filters, store.listing.now, cursor)
    jobs: list[Snapshot] = []
    for page in islice(store.listing.pages(_sized(query, limit)), _MOST_CALLS):
        jobs += filter(None, page.snapshots())
        if len(jobs) >= limit:
            return jobs[:limit], jobs[limit - 1].record.order if jobs[limit:] or page.next else None
    return jobs, page.next


def count_matches(
    store: Store, filters: Filters, most: int, cursor: str | None, counts: Callable[[Record], bool]
) -> tuple[int, bool]:
    """How many match, up to `most`, and whether that is all."""
    query, found = query_of(filters, store.listing.now, cursor), 0
    query.records_only = True
    for page in islice(store.listing.pages(query), _MOST_CALLS):
        found += sum(counts(job.record) for job in page.snapshots() if job)
        if found > most:
            return most, False
    return found, not page.next


def last_failures(store: Store, limit: int, filters: Filters) -> list[Snapshot]:
    """Those among the latest endings. The newest by creation stand in for any that ended before those."""
    by_creation = list(matching(store, Filters(state=FAILURES, connection=filters.get("connection")), limit))
    latest = store.listing.last_failed(limit, named_connections(filters.get("connection")))
    jobs = {job.record.id: job for job in (*by_creation, *store.jobs.read(latest.ids)) if job}
    since = times_of(filters, lambda: latest.now)[2] or 0
    failed = (job for job in jobs.values() if job.record.state in FAILURES and _end_of(job) >= since)
    return sorted(failed, key=_end_of, reverse=True)[:limit]


def _end_of(job: Snapshot) -> int:
    return job.record.ended_at or job.record.changed_at


def upper_bound(until: int | None, cursor: str | None) -> str | None:
    """The place in the order of creation that every match lies before. A cursor is such a place."""
    if cursor is not None and not re.fullmatch("[0-9]{1,16}", str(cursor)):
        raise InvalidOption(f"{cursor!r} is not a cursor. Give the `next` of the page before")
    bounds = (None if until is None else until * 1000, cursor)
    return min((str(bound) for bound in bounds if bound is not None), key=int, default=None)


def check_names(filters: Mapping[str, object], kind: type = Filters) -> None:
    known = kind.__annotations__
    for name in filters.keys() - known:
        raise InvalidOption(f"no filter {name!r}. {suggest(name, known)}")


def named_states(wanted: str | Iterable[str] | None) -> set[str]:
    names = [wanted] if isinstance(wanted, str) else list(wanted or ())
    for name in names:
        if name not in OUTCOMES:
            raise InvalidOption(f"no state {name!r}. {suggest(str(name), OUTCOMES)}")
    return set(map(str, names))


def named_connections(wanted: str | Iterable[str] | None) -> list[str] | None:
    if wanted is None:
        return None
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    return sorted(set(map(str, wanted))) if several else [str(wanted)]


def times_of(filters: Times, clock: Callable[[], int]) -> tuple[int | None, int | None, int | None]:
    """`since`, `until` and `ended_since` in milliseconds."""
    now = cache(clock)

    def milliseconds(name: str, given: When | None) -> int | None:
        if given is None:
            return None
        when = read_when(name, given)
        time = 1000 * when.timestamp() if isinstance(when, datetime) else now() - 1000 * when
        return min(max(round(time), 0), _LATEST)

    since, until = milliseconds("since", filters.get("since")), milliseconds("until", filters.get("until"))
    if since is not None and until is not None and since > until:
        raise InvalidOption(
            f"since ({timestamp(since)}) is after until ({timestamp(until)}), so nothing can match. "
            "A duration counts back from now: yesterday is since 2d, until 1d"
        )
    return since, until, milliseconds("ended_since", filters.get("ended_since"))


def read_when(name: str, given: When) -> datetime | float:
    """A time, which is local unless it has an offset, or else the seconds of a duration."""
    try:
        return seconds(given)
    except ValueError:
        try:
            time = given if isinstance(given, datetime) else datetime.fromisoformat(str(given).strip())
            return time if time.tzinfo else time.astimezone()
        except (ValueError, OverflowError):
            raise InvalidOption(
                f"{name} {given!r}: write a duration such as 2h, or a time such as 2026-01-31T09:00"
            ) from None


def _sized(query: Query, limit: int | None) -> Query:
    """Where the indexes hold only matches, a page is one job longer than `limit`, to tell if more follow."""
    if limit is None:
        return query
    if limit < 1:
        raise InvalidOption(f"limit must be at least 1, not {limit}")
    texts = query.name, query.search, query.cause, query.failed_with, query.without
    if all(each is None for each in (query.labels, query.ended_since, *texts)):
        query.limit = min(limit + 1, LARGEST_PAGE)
    return query
