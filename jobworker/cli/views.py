"""Jobs as plain lines or JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from jobworker.cli.text import one_line, span, tell
from jobworker.client.notes import (
    attempt_error,
    full_note,
    headline,
    how_to_answer,
    note,
    retry_policy,
    title,
)
from jobworker.client.standing import item_tally
from jobworker.operations.verbs.job import as_dicts
from jobworker.redaction import printable

if TYPE_CHECKING:
    from jobworker.backends.base import Node
    from jobworker.client import Job
    from jobworker.job import Action, Json


def show_json(jobs: Iterable["Job"]) -> None:
    for job in as_dicts(jobs):
        print(json.dumps(job))


def show_states(jobs: Iterable["Job"], *, as_json: bool) -> None:
    if as_json:
        return show_json(jobs)
    for job in jobs:
        _print_fields(job.id, job.outcome, note(job))
    return None


def show_list(jobs: Iterable["Job"]) -> None:
    for job in jobs:
        name = title(job, in_workflow=True) if job.name else ""
        _print_fields(job.id, job.outcome, job.connection, _time(job.created_at), name, full_note(job))


def show_status(job: "Job") -> None:
    until = job.ended_at or datetime.now(UTC)
    facts = {
        "id": job.id,
        "name": job.name,
        "connection": job.connection,
        "state": job.outcome,
        "cancel": "requested" if job.cancel_requested and not job.state.ended else None,
        "waiting for": job.waiting_for and one_line(job.waiting_for),
        "question": job.question and f"{job.question}\n{how_to_answer(job)}",
        "stalled": job.stalled_reason,
        "items": item_tally(job),
        "workflow": job.workflow and f"{job.workflow}, step {job.step}",
        "scheduled": job.scheduled_time and _time(job.scheduled_time),
        "key": job.key,
        "labels": one_line(" ".join(f"{key}={value}" for key, value in job.labels.items())),
        "priority": job.priority,
        "retries": job.retries and retry_policy(job),
        "pokes every": job.poke_interval and span(job.poke_interval),
        "run timeout": job.run_timeout and span(job.run_timeout),
        "deadline": job.deadline and f"{span(job.deadline)}, at {_time(job.deadline_at)}",
        "warn after": job.warn_after and span(job.warn_after) + (", so it is late" if job.late else ""),
        "attempt": job.attempt,
        "remote id": job.remote_id,
        "remote state": job.remote_state,
        "remote note": job.remote_message,
        "link": job.url,
        "run time": job.started_at and span((until - job.started_at).total_seconds()),
        "error kind": not job.skipped and job.error_kind,
        "error code": job.error_code,
        "reason" if job.skipped else "error": job.error,
        "celery task": job.task_notice,
    }
    for heading, fact in facts.items():
        if fact:
            print(f"{heading:<14}" + printable(str(fact)).replace("\n", "\n" + " " * 14))
    _show_attempts(job)
    _show_timeline(job)


def show_nodes(nodes: Sequence["Node"]) -> None:
    rows = [row for node in nodes for row in _branch(node, "", "")]
    message = "message" if any(row[-1] for row in rows) else ""
    show_columns(("node", "status", "started", "ended", message), rows)


def show_request(request: "Json", *, indent: int | None = None, place: str = "") -> None:
    """A preview. Its warnings also go to standard error, where a pipe does not hide them."""
    print(json.dumps(request, indent=indent))
    for warning in request.get("warnings", ()):
        tell(f"warning: {place}{one_line(warning)}")


def _show_attempts(job: "Job") -> None:
    """A job's only attempt is among its facts already, unless a retry has cleared them."""
    if job.attempt > 1 or (job.attempt and job.state == "queued"):
        rows = [
            (str(each.number), each.state, each.remote_id or "", each.url or "", attempt_error(each))
            for each in job.attempts()
        ]
        show_columns(("attempt", "state", "remote id", "link", "error"), rows)


def _show_timeline(job: "Job") -> None:
    rows = [
        (
            _time(change.at),
            f"+{span((change.at - job.created_at).total_seconds())}",
            change.outcome,
            str(change.attempt or ""),
            change.by or "",
            headline(change.note),
        )
        for change in job.history()
    ]
    show_columns(("time", "after", "state", "attempt", "by", "note"), rows)


def show_actions(actions: Sequence["Action"]) -> None:
    rows = [
        (_time(each.at), each.by or "", each.action, each.subject, each.target, each.detail)
        for each in actions
    ]
    print(columns(("time", "by", "action", "on", "target", "detail"), rows) if rows else "No actions.")


def show_columns(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print(f"\n{columns(titles, rows)}")


def columns(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [titles, *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _branch(node: "Node", twig: str, trunk: str) -> Iterator[tuple[str, ...]]:
    times = _time(node.started_at), _time(node.ended_at)
    yield twig + node.name, node.word or "", *times, headline(node.message)
    for number, child in enumerate(node.children, 1):
        fork, below = ("└─ ", "   ") if number == len(node.children) else ("├─ ", "│  ")
        yield from _branch(child, trunk + fork, trunk + below)


def _print_fields(*fields: str) -> None:
    print("\t".join(map(one_line, fields)))


def _time(moment: datetime | None) -> str:
    return moment.astimezone().isoformat(timespec="seconds") if moment else ""
