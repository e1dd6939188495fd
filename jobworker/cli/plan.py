"""What a workflow's `--dry-run` shows."""

import json
import sys
from collections.abc import Iterator

from jobworker.cli.steps import FAN_OUT, Rows, console_on
from jobworker.cli.text import counted, span, tell
from jobworker.job import Json
from jobworker.operations.workflows import Plan
from jobworker.store.jobs import NewJob

_PLAIN = ("max_active", "approval", "retries", "retry_on", "repair", "priority")
_DURATIONS = ("poke_interval", "run_timeout", "deadline", "warn_after", "delay")


def show_plan(plan: Plan) -> None:
    """Each step as a line of JSON, and for people a drawing on standard error."""
    notes = {}
    for step, new in zip(plan.steps, plan.jobs, strict=True):
        options = _options(new.job)
        after, spec = step.after or new.job.upstream_ids, json.loads(new.specs[0])
        shown = {"step": step.name, "connection": new.connection, "after": after, **options}
        print(json.dumps(shown | {"spec": None if new.job.only_asks else spec}))
        notes[step.name] = new.connection, "; ".join(_particulars(options))
    sys.stdout.flush()
    dots = {str(new.job.step): FAN_OUT for new in plan.jobs if new.job.fans_out}
    rows = Rows({step.name: step.after for step in plan.steps}, "connection", "note")
    console_on(sys.stderr).print(rows.table(notes, dots))
    for option in ("warn_after", "deadline"):
        if limit := getattr(plan.options, option):
            tell(f"The workflow's {option} is {span(limit / 1000)}.")
    if plan.options.on_end:
        tell(f"At its end it sends the task {json.loads(plan.options.on_end)['task']}.")
    tell("Nothing was stored or sent.")


def _options(job: NewJob) -> Json:
    """Those that are set, with durations in seconds."""
    options: Json = {"when": job.when != "succeeded" and job.when, "if": job.condition}
    options |= {name: getattr(job, name) for name in _PLAIN}
    options |= {name: (getattr(job, name) or 0) / 1000 for name in _DURATIONS}
    options |= {"labels": json.loads(job.labels_json), "on_end": json.loads(job.on_end or "{}").get("task")}
    for_each = {"for_each": json.loads(job.for_each)} if job.for_each else {}
    return for_each | {name: value for name, value in options.items() if value}


def _particulars(options: Json) -> Iterator[str]:
    """In the order in which they take effect."""
    yield from (f"{name} {options[name]}" for name in ("when", "if") if name in options)
    if "approval" in options:
        yield f"asks: {options['approval']}"
    if (items := options.get("for_each")) is not None:
        at_once = f", {options['max_active']} at a time" if "max_active" in options else ""
        yield (f"for each of {items}" if isinstance(items, str) else counted(len(items), "item")) + at_once
    if "poke_interval" in options:
        yield f"pokes every {span(options['poke_interval'])} for up to {span(options['deadline'])}"
