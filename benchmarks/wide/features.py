"""Each feature, as it is asked for through each interface that has it.

In a command or a request, `{w.NAME}` is an attribute of the world. Those that change the store come last.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.wide.world import HELD, SINK, World


@dataclass(frozen=True)
class Feature:
    name: str
    python: Callable[[Any, World], Any] | None
    """It is given a `Client`, or an `AsyncClient`."""
    command: str = ""
    api: str = ""
    console: str = ""
    then: str = ""
    """A method to call on what `python` gives."""
    body: Callable[[World], object] = lambda w: None
    """For the API."""
    form: Callable[[World], str] = lambda w: ""
    """For the console."""
    records: Callable[[World], int] = lambda w: 1
    """How many records, of jobs or the like, it is about. The floor reads so many."""
    prepare: Callable[[World], object] = lambda w: None


def _page(w: World) -> int:
    return w.size.page


def _rows(w: World) -> int:
    """Of a page whose length is left to its default."""
    return min(w.size.batch, 100)


def _batch(w: World) -> int:
    return w.size.batch


def _steps(w: World) -> int:
    return w.size.steps


def _jobs(w: World) -> int:
    return w.size.jobs


def _searched(w: World) -> int:
    """A page of a search looks at no more."""
    return min(w.size.jobs, 10_000)


def _selection(w: World) -> str:
    seen = (f"job={job.id}&seen={job.sequence}" for job in w.client.get_many(w.ids))
    return "&".join([*seen, f"said={len(w.ids)}"])


def _verb(name: str, prepare: Callable[[World], None]) -> Feature:
    request = f"POST /jobs/{{w.fresh}}/{name}"
    get = lambda c, w: c.get(w.fresh)  # noqa: E731
    return Feature(
        name, get, f"{name} {{w.fresh}}", request, request, name.replace("-", "_"), prepare=prepare
    )


def _named_verb(method: str, command: str, request: str, prepare: Callable[[World], object]) -> Feature:
    """One that takes nothing but the name `n0`."""
    name = method.replace("_", " a ")
    return Feature(name, lambda c, w: getattr(c, method)("n0"), command, request, request, prepare=prepare)


def _workflow_verb(name: str, prepare: Callable[[World], None]) -> Feature:
    request = f"POST /workflows/{{w.workflow}}/{name}"
    get = lambda c, w: c.get_workflow(w.workflow)  # noqa: E731
    words = f"{name} a workflow", get, f"workflow {name} {{w.workflow}}", request, request, name
    return Feature(*words, records=lambda w: w.size.steps + w.size.batch, prepare=prepare)


# fmt: off
FEATURES = [
    Feature("status", lambda c, w: c.get(w.job), "status {w.job}", "GET /jobs/{w.job}", "GET /jobs/{w.job}",
            then="as_dict"),
    Feature("result", lambda c, w: c.get(w.job), "wait {w.job}", "GET /jobs/{w.job}/outputs", then="result"),
    Feature("outputs", lambda c, w: c.get(w.job), "outputs {w.job}", console="GET /jobs/{w.job}/job.json",
            then="outputs"),
    Feature("a sensor's pokes", lambda c, w: c.get(w.sensor), "status {w.sensor}",
            "GET /jobs/{w.sensor}/history", "GET /jobs/{w.sensor}", then="attempts"),
    Feature("nodes", lambda c, w: c.get(w.job), console="GET /jobs/{w.job}/nodes", then="nodes"),
    Feature("find by key", lambda c, w: c.list(key="the-key"), "list --key the-key", "GET /jobs?key=the-key",
            "GET /jobs?key=the-key"),
    Feature("wait for many", None, "wait --state succeeded", records=lambda w: w.size.jobs // 20),
    Feature("wait for a workflow", lambda c, w: c.get_workflow(w.ended_workflow),
            "workflow wait {w.ended_workflow}", "GET /workflows/{w.ended_workflow}?wait=1", then="wait",
            records=_steps),
    Feature("logs", lambda c, w: c.get(w.logged), "logs {w.logged}", "GET /jobs/{w.logged}/logs",
            "GET /jobs/{w.logged}/log", then="logs", records=lambda w: w.size.log_bytes // 1000),
    Feature("list", lambda c, w: c.list(limit=w.size.page), "list --limit {w.size.page}",
            "GET /jobs?limit={w.size.page}", "GET /jobs?limit={w.size.page}", records=_page),
    Feature("search by cause", lambda c, w: c.page(cause="deadline"), "list --cause deadline",
            "GET /jobs?cause=deadline", "GET /jobs?cause=deadline", records=_searched),
    Feature("report", lambda c, w: c.report("cause"), "report --by cause", "GET /report?by=cause",
            "GET /report?by=cause", records=_jobs),
    Feature("stats", lambda c, w: c.stats(), "stats", "GET /stats", "GET /", records=_steps),
    Feature("diagnose", lambda c, w: c.diagnose(), "top", "GET /connections", records=_steps),
    Feature("metrics", None, "metrics --once", records=_steps),
    Feature("health", None, "health worker"),
    Feature("strays", lambda c, w: c.strays(), "strays", "GET /strays", "GET /strays"),
    Feature("dead letters", lambda c, w: c.dead_letters(SINK), "dead-letters down",
            "GET /sinks/down/dead-letters", "GET /sinks/down", records=_batch),
    Feature("limits", lambda c, w: c.limits(), "limits", "GET /limits", records=_steps),
    Feature("audit", lambda c, w: c.audit(limit=100), "audit", "GET /audit", "GET /audit", records=_rows),
    Feature("workflows", lambda c, w: c.list_workflows(), "workflow list", "GET /workflows",
            "GET /workflows?limit=100", records=lambda w: w.size.steps + 5 * min(w.size.steps, 100)),
    Feature("failed workflows", lambda c, w: c.list_workflows(state="failed"), "workflow list --state failed",
            "GET /workflows?state=failed", "GET /workflows?state=failed", records=_steps),
    Feature("a workflow's graph", lambda c, w: c.get_workflow(w.workflow), "workflow status {w.workflow}",
            console="GET /workflows/{w.workflow}", records=_steps),
    Feature("workflow JSON", lambda c, w: c.get_workflow(w.workflow), "workflow status {w.workflow} --json",
            "GET /workflows/{w.workflow}", then="as_dict", records=_steps),
    Feature("items", lambda c, w: c.get(w.step), "workflow items {w.workflow} each --limit 0",
            then="items", records=_batch),
    Feature("a page of items", None, "", "GET /jobs/{w.step}/items", "GET /jobs/{w.step}", records=_rows),
    Feature("schedules", lambda c, w: c.schedules(), "schedules", "GET /schedules", "GET /schedules",
            records=_steps),
    Feature("a schedule's times", lambda c, w: c.schedule_times("n0"), "schedule times n0",
            "GET /schedules/n0", "GET /schedules/n0", records=lambda w: 30),
    Feature("a backfill's preview", lambda c, w: c.backfill("n0", w.first_day, w.last_day, dry_run=True),
            "backfill n0 --from {w.first_day} --to {w.last_day} --dry-run", "POST /schedules/n0/backfill",
            "GET /schedules/n0/preview?start={w.first_day}&end={w.last_day}", records=_batch,
            body=lambda w: {"start": w.first_day, "end": w.last_day, "dry_run": True}),
    Feature("a job's dry run", lambda c, w: c.preview(HELD, w.one_spec), "submit held spec.json --dry-run"),
    Feature("a workflow's dry run", None, "workflow submit workflow.json --dry-run", records=_steps),
    Feature("schema", None, "schema"),
    Feature("doctor", None, "doctor", records=_steps),
    Feature("doctor --store", None, "doctor --store", records=_jobs),
    Feature("set a limit", lambda c, w: c.set_limit(HELD, 7), "limit held 7", "PUT /limits/held",
            "POST /limits/held/set_limit?max_active=7", body=lambda w: {"max_active": 7}),
    Feature("reset a limit", lambda c, w: c.reset_limit(HELD), "limit held --reset", "DELETE /limits/held",
            "POST /limits/held/reset_limit", prepare=lambda w: w.client.set_limit(HELD, 7)),
    _named_verb("pause", "pause n0", "POST /connections/n0/pause", lambda w: w.client.resume("n0")),
    _named_verb("resume", "resume n0", "POST /connections/n0/resume", lambda w: w.client.pause("n0")),
    _named_verb("pause_schedule", "schedule pause n0", "POST /schedules/n0/pause",
                lambda w: w.client.resume_schedule("n0")),
    _named_verb("resume_schedule", "schedule resume n0", "POST /schedules/n0/resume",
                lambda w: w.client.pause_schedule("n0")),
    Feature("set a schedule", lambda c, w: c.set_schedule("n0", w.table), "schedule set n0 table.json",
            "PUT /schedules/n0", body=lambda w: w.table),
    Feature("reset a schedule", lambda c, w: c.reset_schedule("n0"), "schedule reset n0",
            "DELETE /schedules/n0", "POST /schedules/n0/reset_schedule",
            prepare=lambda w: w.client.set_schedule("n0", w.table)),
    Feature("backfill", lambda c, w: c.backfill("n1", w.first_day, w.last_day),
            "backfill n1 --from {w.first_day} --to {w.last_day}", "POST /schedules/n1/backfill",
            "POST /schedules/n1/backfill?start={w.first_day}&end={w.last_day}", records=_batch,
            body=lambda w: {"start": w.first_day, "end": w.last_day},
            prepare=lambda w: w.client.stop_backfill("n1")),
    Feature("stop a backfill", lambda c, w: c.stop_backfill("n1"), "backfill n1 --stop",
            "DELETE /schedules/n1/backfill", "POST /schedules/n1/backfill/stop_backfill",
            prepare=World.start_a_backfill),
    Feature("skip", lambda c, w: c.skip(SINK), "skip down", "POST /sinks/down/skip", "POST /sinks/down/skip",
            prepare=World.tell_the_sink),
    Feature("replay", lambda c, w: c.replay(SINK), "dead-letters down --replay", "POST /sinks/down/replay",
            "POST /sinks/down/replay", prepare=World.make_dead_letters),
    _verb("cancel", World.queue_a_job),
    _verb("retry", World.cancel_a_job),
    _verb("approve", World.ask_a_question),
    _verb("reject", World.ask_a_question),
    _verb("mark-succeeded", World.cancel_a_job),
    _verb("abandon", World.queue_a_job),
    Feature("cancel many", lambda c, w: c.cancel_many(labels={"batch": "1"}), "cancel --label batch=1 --yes",
            "POST /jobs/cancel", "POST /selection/cancel", body=lambda w: {"ids": w.ids}, form=_selection,
            records=_batch, prepare=World.queue_the_batch),
    Feature("retry many", lambda c, w: c.retry_many(labels={"batch": "1"}), "retry --label batch=1 --yes",
            "POST /jobs/retry", "POST /selection/retry", body=lambda w: {"ids": w.ids}, form=_selection,
            records=_batch, prepare=World.cancel_the_batch),
    _workflow_verb("cancel", World.reopen_the_workflow),
    _workflow_verb("retry", World.cancel_the_workflow),
    Feature("fire", lambda c, w: c.fire("n0"), "fire n0", "POST /schedules/n0/fire",
            "POST /schedules/n0/fire"),
    Feature("submit", lambda c, w: c.submit(HELD, w.one_spec), "submit held spec.json", "POST /jobs",
            body=lambda w: {"connection": HELD, "spec": w.one_spec}),
    Feature("submit many", lambda c, w: c.submit_many(HELD, [w.spec] * w.size.batch),
            "submit held specs.jsonl", records=_batch),
    Feature("submit a workflow", lambda c, w: c.submit_workflow(w.definition),
            "workflow submit workflow.json", "POST /workflows", body=lambda w: {"definition": w.definition},
            records=_steps),
    Feature("attach", lambda c, w: c.attach("n0", w.run), "attach n0 {w.run}", "POST /connections/n0/attach",
            "POST /connections/n0/attach?remote_id={w.run}", body=lambda w: {"remote_id": w.run},
            prepare=World.name_a_run),
    Feature("run", None, "run --connection here -- true"),
]
# fmt: on
