"""Finds rules that miss their jobs because a label is misspelt, which no config check can see."""

from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from jobworker.config import Config
from jobworker.errors import suggest
from jobworker.job import OUTCOMES
from jobworker.store import Store
from jobworker.store.listing import LARGEST_PAGE, Query

_MOST_PAGES = 10
# "custmer" is this close to "customer", and "cluster" is not.
_SAME_WORD = 0.85

Labels = Mapping[str, str]


class Mismatch(NamedTuple):
    subject: str
    """Such as "limit customer"."""
    problem: str


def mismatches_in_limits(config: Config, store: Store) -> Iterator[Mismatch]:
    for name, limit in config.limits.items():
        problems = [_missing_pair(store, limit.connections, *pair) for pair in limit.labels.items()]
        if limit.per:
            problems.append(_missing_label(store, "per", limit.per, limit.connections, limit.labels))
        yield from (Mismatch(f"limit {name}", problem) for problem in problems if problem)
    for name, connection in config.connections.items():
        if connection.fair_by and (problem := _missing_label(store, "fair_by", connection.fair_by, [name])):
            yield Mismatch(f"connection {name}", problem)


def mismatches_in_sinks(config: Config, store: Store) -> Iterator[Mismatch]:
    for name, sink in config.sinks.items():
        for label in sink.selection.labels:
            if problem := _missing_label(store, "labels", label, sink.selection.connections):
                yield Mismatch(f"sink {name}", problem)


def _missing_label(
    store: Store, key: str, label: str, connections: Collection[str], among: Labels | None = None
) -> str | None:
    jobs: list[Labels] = []
    for page in _recent(store, connections, among):
        jobs += page
        if any(label in labels for labels in page):
            others = {name for labels in jobs if label not in labels for name in labels}
            typos = get_close_matches(label, others, 1, _SAME_WORD)
            return f"{key} names {label!r}, and misses recent jobs that have {typos[0]!r}." if typos else None
    known = {name for labels in jobs for name in labels}
    return (
        f"{key} names the label {label!r}, which no recent job has. {suggest(label, known)}" if jobs else None
    )


def _missing_pair(store: Store, connections: Collection[str], label: str, value: str) -> str | None:
    if any(_recent(store, connections, {label: value})):
        return None
    jobs = [labels for page in _recent(store, connections) for labels in page]
    pair, known = f"{label}={value}", {"=".join(pair) for labels in jobs for pair in labels.items()}
    return f"labels names {pair!r}, which no recent job has. {suggest(pair, known)}" if jobs else None


def _recent(
    store: Store, connections: Collection[str], among: Labels | None = None
) -> Iterator[list[Labels]]:
    """The labels of the newest jobs, a page at a time."""
    query = Query(list(OUTCOMES), LARGEST_PAGE, list(connections) or None, among or None)
    for page in islice(store.listing.pages(query), _MOST_PAGES):
        yield [job.record.labels for job in page.snapshots() if job]
