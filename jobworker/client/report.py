"""Sums jobs up: by connection, cause, name or label, and over time."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from jobworker.client.usage import Usage, usage_of
from jobworker.errors import InvalidOption, suggest
from jobworker.job import DurationLike, Json, Record, moment, timestamp
from jobworker.operations.filters import Filters, named_connections, query_of, times_of
from jobworker.redaction import escape_controls
from jobworker.settings import seconds
from jobworker.store import Store
from jobworker.store.scripts import milliseconds
from jobworker.wording import with_workflow

OTHERS = "(others)"
"""The group, or the cause, of all that came after the bound on their number was reached."""

_MOST_ROWS, _MOST_CAUSES, _MOST_PERIODS, _MOST_LABELS = 10_000, 100, 1000, 20
_GROUPINGS = ("connection", "cause", "name", "label:NAME")
_FIGURES = (
    *("jobs", "succeeded", "failed", "timed_out", "cancelled", "skipped", "active"),
    *("attempts", "run_hours", "mean_queue_seconds", "max_queue_seconds"),
)


@dataclass
class Row:
    """The jobs of one group or period. States are as they stand now, and the rest is over all attempts."""

    group: str | None = None
    """`None` for jobs without the name or the label, for a period, and for the total."""
    start: datetime | None = None
    """When the period begins."""
    jobs: int = 0
    succeeded: int = 0
    failed: int = 0
    timed_out: int = 0
    cancelled: int = 0
    skipped: int = 0
    active: int = 0
    attempts: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    """By cause: how many attempts failed or timed out, and how many jobs did so in the queue."""
    _ran: int = field(default=0, repr=False)
    _waits: int = field(default=0, repr=False)
    _waited: int = field(default=0, repr=False)
    _longest_wait: int = field(default=0, repr=False)

    @property
    def run_hours(self) -> float:
        return self._ran / 3_600_000

    @property
    def mean_queue_seconds(self) -> float | None:
        return round(self._waited / self._waits) / 1000 if self._waits else None

    @property
    def max_queue_seconds(self) -> float | None:
        return self._longest_wait / 1000 if self._waits else None

    def as_dict(self) -> Json:
        place = {"start": _text(self.start)} if self.start else {"group": self.group}
        figures = {name: getattr(self, name) for name in _FIGURES}
        return {**place, **figures, "failures": dict(self.failures.most_common())}

    def _count(self, job: Record) -> None:
        column = job.outcome if job.state.ended else "active"
        self.jobs += 1
        setattr(self, column, getattr(self, column) + 1)

    def _add(self, usage: Usage) -> None:
        self.attempts += usage.is_attempt
        self._ran += usage.ran
        if usage.queued is not None:
            self._waits, self._waited = self._waits + 1, self._waited + usage.queued
            self._longest_wait = max(self._longest_wait, usage.queued)
        if usage.cause:
            has_room = usage.cause in self.failures or len(self.failures) < _MOST_CAUSES
            self.failures[usage.cause if has_room else OTHERS] += 1


@dataclass(frozen=True)
class Report:
    by: str
    rows: list[Row]
    """Those with the most jobs first."""
    total: Row
    periods: list[Row]
    """With `every`: a row for each period in which jobs could be created, oldest first."""
    since: datetime | None
    until: datetime
    retained_since: datetime | None
    """Set if the span reaches further back than `retention`. Jobs that ended before this are not counted."""
    notes: list[str]
    """What the figures leave out, as sentences."""
    labels: list[str] = field(default_factory=list)
    """The commonest names of its jobs' labels, each of which a report could be by."""
    ended_since: datetime | None = None

    def as_dict(self) -> Json:
        return {
            "by": self.by,
            **{name: _text(getattr(self, name)) for name in ("since", "until", "retained_since")},
            "notes": self.notes,
            "total": self.total.as_dict(),
            "rows": [row.as_dict() for row in self.rows],
            "periods": [row.as_dict() for row in self.periods],
        }

    def as_csv(self, *, periods: bool = False) -> str:
        """The rows, or the periods. There is no line for the total, so that a column can be summed."""
        text = io.StringIO()
        # Quoted, a cell also stays whole where the spreadsheet splits at semicolons or tabs.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([_cell("start" if periods else self.by), *_FIGURES, "failures"])
        for row in self.periods if periods else self.rows:
            figures = (getattr(row, name) for name in _FIGURES)
            rounded = (figure and round(figure, 6) for figure in figures)
            writer.writerow([_cell(_text(row.start) or row.group or ""), *rounded, _cell(causes_of(row))])
        return text.getvalue()


def causes_of(row: Row, most: int | None = None) -> str:
    return ", ".join(f"{cause} ({count})" for cause, count in row.failures.most_common(most))


class _Groups:
    def __init__(self, by: str) -> None:
        self._by, self._label = by, str(by).removeprefix("label:")
        if by not in _GROUPINGS and self._label in (str(by), ""):
            raise InvalidOption(f"a report cannot be by {by!r}. {suggest(str(by), _GROUPINGS)}")
        self.rows: dict[str | None, Row] = {}
        self.overflowed = False

    def add(self, job: Record, usage: Sequence[Usage]) -> None:
        if self._by == "cause":
            failures = [(self._row(one.cause), one) for one in usage if one.cause]
            for group in {row.group for row, _ in failures}:
                self.rows[group]._count(job)
            for row, one in failures:
                row._add(one)
        elif self._by == "connection":
            self._row(job.connection)._count(job)
            for one in usage:  # With slices, an earlier attempt may have run elsewhere.
                self._row(one.connection)._add(one)
        elif self._by == "name":
            _add(self._row(with_workflow(job.name, job.workflow_name)), job, usage)
        else:
            _add(self._row(job.labels.get(self._label)), job, usage)

    def _row(self, group: str | None) -> Row:
        if group not in self.rows and len(self.rows) >= _MOST_ROWS:
            group, self.overflowed = OTHERS, True
        if group not in self.rows:
            self.rows[group] = Row(group)
        return self.rows[group]


class _Periods:
    """They are added as the span is read, from its end backwards."""

    def __init__(self, every: DurationLike, since: int | None, until: int) -> None:
        try:
            self._length = milliseconds(seconds(every))
        except ValueError as error:
            raise InvalidOption(f"every: {error}") from None
        if self._length < 1000:
            raise InvalidOption(f"every must be at least a second, not {every!r}")
        self._last = (until - 1) // self._length
        self.newest_first: list[Row] = []
        if since is not None and since < until:
            self.row_at(since)

    def row_at(self, time: int) -> Row:
        back = max(self._last - time // self._length, 0)
        if back >= _MOST_PERIODS:
            raise InvalidOption(
                f"a report has at most {_MOST_PERIODS:,} periods. Make `every` longer, or `since` later"
            )
        for number in range(len(self.newest_first), back + 1):
            self.newest_first.append(Row(start=moment((self._last - number) * self._length)))
        return self.newest_first[back]


def make_report(
    store: Store,
    retention: float,
    by: str,
    every: DurationLike | None,
    confined_to: str | Iterable[str] | None,
    filters: Filters,
) -> Report:
    """Reads a page at a time and keeps only sums, so memory does not grow with the number of jobs."""
    groups, total, now = _Groups(by), Row(), store.listing.now()
    query = query_of(filters, lambda: now)
    query.records_only = True
    since, until, ended_since = times_of(filters, lambda: now)
    until = now + 1 if until is None else min(until, now + 1)
    periods = None if every is None else _Periods(every, since, until)
    allowed, labels = named_connections(confined_to), Counter[str]()
    for page in store.listing.pages(query):
        found = (job.record for job in page.snapshots() if job)
        jobs = [job for job in found if allowed is None or job.connections.issubset(allowed)]
        for past in store.listing.pasts(jobs):
            usage = usage_of(past, page.now)
            # A rerun may have dropped the slice on which an earlier attempt ran.
            usage = [one for one in usage if allowed is None or one.connection in allowed]
            groups.add(past.job, usage)
            _add(total, past.job, usage)
            labels.update(name for name in past.job.labels if name in labels or len(labels) < _MOST_ROWS)
            if periods:
                _add(periods.row_at(past.job.created_at), past.job, usage)

    retained_since = now - milliseconds(retention)
    is_cut = max(since or 0, ended_since or 0) < retained_since
    notes = []
    if is_cut:
        notes.append(
            f"retention cuts this report short: jobs that ended before {timestamp(retained_since)} "
            "are no longer kept, and so not counted."
        )
    if groups.overflowed:
        notes.append(f"There are more than {_MOST_ROWS:,} groups. The older ones are summed up as {OTHERS}.")
    return Report(
        by=by,
        rows=sorted(groups.rows.values(), key=lambda row: (-row.jobs, row.group is None, row.group)),
        total=total,
        periods=periods.newest_first[::-1] if periods else [],
        since=None if since is None else moment(since),
        until=moment(until),
        retained_since=moment(retained_since) if is_cut else None,
        notes=notes,
        ended_since=None if ended_since is None else moment(ended_since),
        labels=sorted(name for name, _ in labels.most_common(_MOST_LABELS)),
    )


def _add(row: Row, job: Record, usage: Iterable[Usage]) -> None:
    row._count(job)
    for one in usage:
        row._add(one)


def _text(time: datetime | None) -> str | None:
    return timestamp(milliseconds(time.timestamp())) if time else None


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, quoted or not. An apostrophe keeps it text."""
    text = escape_controls(text)
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@＝＋－＠") or text[:1].isspace() else text  # noqa: RUF001
