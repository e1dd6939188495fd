"""Commands that submit workflows and look at them."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, TextIO

import typer
from typer import Argument, Option

from jobworker.cli.filters import EndedSinceFilter, LabelFilter, SinceFilter, UntilFilter, read_times
from jobworker.cli.help import examples
from jobworker.cli.ids import get_workflow, short, whole_ids
from jobworker.cli.options import (
    ConfigOption,
    connect,
    parse_duration,
    parse_labels,
    parse_pairs,
    see_cancels_through,
)
from jobworker.cli.submit_options import parse_after
from jobworker.cli.text import one_line, tell
from jobworker.errors import InvalidOption
from jobworker.wording import span

if TYPE_CHECKING:
    from jobworker.operations.verbs.workflow import Workflow
    from jobworker.operations.workflows import Plan

commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Submit and follow workflows.")

_MOST_NAMED = 20

WorkflowId = Annotated[str, Argument(metavar="ID", help="A workflow's id, the start of it, or its key.")]
AsJson = Annotated[bool, Option("--json", help="Print each workflow as one line of JSON.")]
Wait = Annotated[bool, Option("--wait", help="Follow it to its end. Exit 1 unless it succeeded.")]


@commands.command(epilog=examples("workflow submit nightly.yaml --param day=2026-01-31 --wait"))
def submit(
    file: Annotated[str, Argument(help="A JSON or YAML workflow, or - for standard input.")],
    param: Annotated[list[str] | None, Option(metavar="K=V", help="A parameter. Repeatable.")] = None,
    key: Annotated[str | None, Option(help="A repeat with this key makes no second workflow.")] = None,
    label: Annotated[list[str] | None, Option(metavar="K=V", help="For every step. Repeatable.")] = None,
    after: Annotated[
        list[str] | None, Option(metavar="[NAME=]ID", help="A job or a workflow to wait for. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print each step, and store nothing.")] = False,
    wait: Wait = False,
    as_json: AsJson = False,
    config: ConfigOption = None,
) -> None:
    """Submit a workflow and print its id."""
    if dry_run and wait:
        raise InvalidOption("--dry-run stores no workflow to wait for. Leave out --wait")
    params, labels = parse_pairs("--param", param, "day=2026-01-31"), parse_labels(label)
    with connect(config) as client:
        upstream = whole_ids(client, parse_after(after))
        if dry_run:
            show_plan(client._intake.check_workflow(file, params, key, labels, after=upstream))
            return
        flow = client.submit_workflow(file, params, key=key, labels=labels, after=upstream)
        if not flow.is_new:
            tell(f"The key has a workflow already ({flow.state}), so nothing new was submitted.")
        if flow.state in ("failed", "cancelled") and not flow.is_new:
            tell(f"To resume it: jobworker workflow retry {short(flow.id)}")
        if not as_json:
            print(flow.id)
        if wait or as_json:  # Standard output has only the id, for a script to take.
            _finish(flow, wait=wait, as_json=as_json, drawn_to=sys.stderr)


@commands.command(epilog=examples("workflow status 303a8ec2 --wait"))
def status(
    workflow_id: WorkflowId, wait: Wait = False, as_json: AsJson = False, config: ConfigOption = None
) -> None:
    """Draw a workflow's steps, with their states, times and causes."""
    with connect(config) as client:
        _finish(get_workflow(client, workflow_id), wait=wait, as_json=as_json)


@commands.command("list", epilog=examples("workflow list --state failed --ended-since 12h"))
def list_workflows(
    state: Annotated[str | None, Option(help="running, succeeded, failed or cancelled.")] = None,
    name: Annotated[str | None, Option(help="Only workflows of this name.")] = None,
    label: LabelFilter = None,
    key: Annotated[str | None, Option(help="Only the workflow with this key.")] = None,
    since: SinceFilter = None,
    until: UntilFilter = None,
    ended_since: EndedSinceFilter = None,
    limit: Annotated[int, Option(min=0, help="The most workflows to show, or 0 for all.")] = 100,
    as_json: AsJson = False,
    config: ConfigOption = None,
) -> None:
    """List workflows, newest first."""
    labels, times = parse_labels(label), read_times(since, until, ended_since)
    with connect(config) as client:
        for flow in client.list_workflows(
            state=state, name=name, key=key, labels=labels, limit=limit or None, **times
        ):
            created = flow.created_at.astimezone().isoformat(timespec="seconds")
            fields = flow.id, flow.state, created, flow.name, flow.key or "", *filter(None, [flow.note])
            print(json.dumps(flow.as_dict()) if as_json else "\t".join(map(one_line, fields)))


@commands.command("wait", epilog=examples("workflow wait 303a8ec2 --timeout 2h"))
def wait_for(
    workflow_id: WorkflowId,
    timeout: Annotated[str | None, Option(metavar="DURATION", help="Stop waiting after this long.")] = None,
    as_json: AsJson = False,
    config: ConfigOption = None,
) -> None:
    """Wait for a workflow to end. Exit 1 unless it succeeded."""
    seconds = parse_duration("--timeout", timeout)
    with connect(config) as client:
        _finish(get_workflow(client, workflow_id), wait=True, as_json=as_json, timeout=seconds)


@commands.command(epilog=examples("workflow cancel 303a8ec2"))
def cancel(
    workflow_id: WorkflowId, wait: Wait = False, as_json: AsJson = False, config: ConfigOption = None
) -> None:
    """Stop every step that has not ended."""
    with connect(config) as client:
        flow = get_workflow(client, workflow_id).cancel()
        see_cancels_through(client, flow.steps.values())
        _finish(flow.refresh(), wait=wait, as_json=as_json)


@commands.command(epilog=examples("workflow retry 303a8ec2 --wait"))
def retry(
    workflow_id: WorkflowId, wait: Wait = False, as_json: AsJson = False, config: ConfigOption = None
) -> None:
    """Run the steps that ended badly again, and all behind them."""
    with connect(config) as client:
        flow = get_workflow(client, workflow_id)
        if not any(job.state.ended and job.state != "succeeded" for job in flow.jobs.values()):
            tell("No step has ended badly, so none runs again.")
        warn_of_live_runs(flow)
        _finish(flow.retry(), wait=wait, as_json=as_json)


def show_plan(plan: "Plan") -> None:
    for step, new in zip(plan.steps, plan.jobs, strict=True):
        shown: dict[str, object] = {
            "step": step.name,
            "connection": new.connection,
            "after": step.after or new.job.upstream_ids,
        }
        shown |= {"when": new.job.when} if new.job.when not in (None, "succeeded") else {}
        shown |= {"if": new.job.condition} if new.job.condition else {}
        if new.job.for_each:
            shown |= {"for_each": json.loads(new.job.for_each), "max_active": new.job.max_active}
        shown |= {"approval": new.job.approval} if new.job.approval else {}
        shown |= {"poke_interval": new.job.poke_interval / 1000} if new.job.poke_interval else {}
        print(json.dumps(shown | {"spec": None if new.job.only_asks else json.loads(new.specs[0])}))
    for option in ("warn_after", "deadline"):
        if limit := getattr(plan.options, option):
            tell(f"The workflow's {option} is {span(limit / 1000)}.")
    tell("Nothing was stored or sent.")


def warn_of_live_runs(flow: "Workflow") -> None:
    if doubtful := [step for step, job in flow.jobs.items() if job.run_may_be_alive]:
        more = f" and {len(doubtful) - _MOST_NAMED:,} more" if len(doubtful) > _MOST_NAMED else ""
        tell(f"warning: the last run may still be alive for {', '.join(doubtful[:_MOST_NAMED])}{more}.")


def _finish(
    flow: "Workflow",
    *,
    wait: bool,
    as_json: bool,
    timeout: float | None = None,
    drawn_to: TextIO | None = None,
) -> None:
    from jobworker.cli.steps import Drawing, StepBoard

    drawing = Drawing(flow)
    if wait:
        try:
            with StepBoard(flow, drawing) as board:
                for job in flow.watch(timeout):
                    board.update(job)
        except KeyboardInterrupt:
            tell(f"The workflow goes on. To follow it again: jobworker workflow wait {short(flow.id)}")
            raise
    if as_json:
        print(json.dumps(flow.as_dict()))
    else:
        drawing.show(drawn_to or sys.stdout)
    if wait and flow.state != "succeeded":
        raise typer.Exit(1)
