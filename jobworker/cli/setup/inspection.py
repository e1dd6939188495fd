"""The doctor's judgement of the stored jobs."""

from collections.abc import Iterator

from jobworker.cli.setup.findings import Finding
from jobworker.store.inspection import FlawKind, InspectionReport, Totals

_MOST_IDS = 20
_WORDS: dict[FlawKind, str] = {
    "stranded": "jobs that have fallen out of their queue, so nothing would move them",
    "unindexed": "jobs that an index lacks, so listings, limits or retention miss them",
    "no_timer": "jobs whose time limit would never fire",
    "no_cancel": "jobs whose run would never be asked to stop",
    "set_aside": "jobs that were set aside after an error, but can be read",
    "misplaced": "jobs with an entry that does not fit their state",
    "miscounted": "jobs that a limit or a share counts wrongly, so others could pass it or never start",
    "no_record": "jobs whose record is gone",
    "unreadable": "jobs whose record cannot be read",
    "damaged_past": "jobs with a damaged entry in their history or attempts",
    "damaged_part": "jobs whose spec, outputs, strays or list of upstream jobs is damaged",
    "damaged_workflow": "workflows that cannot be read",
    "wrong_workflow_state": "workflows whose state disagrees with their jobs, or that lack a timer",
    "damaged_letter": "sinks with a damaged dead letter",
}
_FIND_RUNS = "Look for their runs on the service, since nothing follows them."
_BY_HAND: dict[FlawKind, str] = {
    "unreadable": f"Run `jobworker abandon ID` for each that has not ended. {_FIND_RUNS}",
    "damaged_part": "Submit again those that you need. The damaged ones are deleted after `retention`.",
    "damaged_workflow": "Their jobs go on: see `jobworker list`. They are deleted after `retention`.",
    "damaged_letter": "Run `jobworker dead-letters SINK --replay`, which drops it and sends the others.",
}


def judge_totals(totals: Totals) -> Iterator[Finding]:
    if totals.stored != totals.indexed:
        message = f"{totals.stored} jobs are stored, but the indexes list {totals.indexed}"
        yield Finding("store", "failed", message, "Run `jobworker doctor --store`.")


def judge_inspection(report: InspectionReport, *, repaired: bool) -> Iterator[Finding]:
    for kind, words in _WORDS.items():
        if not (ids := sorted(report.flaws.get(kind, ()))):
            continue
        named = ", ".join(ids[:_MOST_IDS]) + ", ..." * (len(ids) > _MOST_IDS)
        message = f"{words}: {len(ids)} ({named})"
        if kind in _BY_HAND:
            yield Finding("store", "failed", message, _BY_HAND[kind])
        elif not repaired:
            yield Finding("store", "failed", message, "Run `jobworker doctor --store --repair`.")
        elif kind == "no_record":
            yield Finding("store", "warning", f"removed the entries of {message}", _FIND_RUNS)
        else:
            yield Finding("store", "ok", f"repaired {message}")
    if not report.flaws:
        yield Finding("store", "ok", f"{report.records} records agree with the queues, indexes and timers")
