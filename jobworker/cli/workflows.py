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
from jobworker.errors import InvalidOption, suggest
from jobworker.job import State

if TYPE_CHECKING:
    from jobworker.operations.verbs.workflow import Workflow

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
            from jobworker.cli.plan import show_plan

            show_plan(client._intake.check_workflow(file, params, key, labels, after=upstream))
            return
        flow = client.submit_workflow(file, params, key=key, labels=labels, after=upstream)
        if not flow.is_new:
            tell(f"The key has a workflow already ({flow.note or flow.state}), so nothing new was submitted.")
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


@commands.command(epilog=examples("workflow items 303a8ec2 load --state failed"))
def items(
    workflow_id: WorkflowId,
    step: Annotated[str, Argument(help="A step with for_each.")],
    state: Annotated[State | None, Option(help="Only the items in this state.")] = None,
    skip: Annotated[int, Option(min=0, help="How many items to pass over.")] = 0,
    limit: Annotated[int, Option(min=0, help="The most items to show, or 0 for all.")] = 50,
    as_json: Annotated[bool, Option("--json", help="Print each item as one line of JSON.")] = False,
    config: ConfigOption = None,
) -> None:
    """List the items of a step with for_each, the failed ones first."""
    from jobworker.cli.steps import show_items

    with connect(config) as client:
        steps = get_workflow(client, workflow_id).steps
        fan_outs = [name for name, job in steps.items() if job.item_counts is not None]
        if step not in fan_outs:
            raise InvalidOption(f"the workflow has no step {step!r} with for_each. {suggest(step, fan_outs)}")
        show_items(steps[step], state, skip, limit or sys.maxsize, as_json=as_json)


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
    """Stop its steps. Those with `when: always` still run."""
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
        if not any(
            job.state.ended and job.outcome not in ("succeeded", "skipped") for job in flow.jobs.values()
        ):
            tell("No step has ended badly, so none runs again.")
        warn_of_live_runs(flow)
        _finish(flow.retry(), wait=wait, as_json=as_json)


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
