"""Commands that submit jobs and look at them."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from jobworker.cli.filters import (
    ConnectionFilter,
    LabelFilter,
    SinceFilter,
    StateFilter,
    get_all,
    read_filters,
)
from jobworker.cli.options import (
    ConfigOption,
    JobId,
    JobIds,
    JsonOption,
    connect,
    parse_dimensions,
    parse_duration,
    parse_labels,
)
from jobworker.cli.text import printable, tell
from jobworker.errors import JobworkerError

if TYPE_CHECKING:
    from jobworker.client import Client, Job

commands = typer.Typer()
PANEL = "Jobs"


def _duration(purpose: str) -> Any:
    return Option(metavar="DURATION", help=purpose)


@commands.command(rich_help_panel=PANEL)
def submit(
    connection: Annotated[str, Argument(help="A connection in the config.")],
    file: Annotated[str, Argument(help="A JSON or YAML spec, or - for standard input.")],
    key: Annotated[str | None, Option(help="The same connection and key give the same job.")] = None,
    on_existing: Annotated[
        str | None, Option(metavar="return|rerun", help="With rerun, repeat the key's job if it ended badly.")
    ] = None,
    name: Annotated[str | None, Option(help="What to call the job.")] = None,
    label: Annotated[list[str] | None, Option(metavar="K=V", help="A label. Repeatable.")] = None,
    priority: Annotated[int | None, Option(help="A higher priority goes first.")] = None,
    delay: Annotated[str | None, _duration("Start no sooner than this.")] = None,
    run_timeout: Annotated[str | None, _duration("Stop an attempt this long after its submission.")] = None,
    deadline: Annotated[str | None, _duration("Give up on the job, queueing and retries included.")] = None,
    retries: Annotated[int | None, Option(help="Repeat an attempt that failed or timed out.")] = None,
    retry_delay: Annotated[str | None, _duration("Wait this long before a retry.")] = None,
    dimension: Annotated[list[str] | None, Option(metavar="K=V", help="What it needs. Repeatable.")] = None,
    slices: Annotated[str | None, Option(metavar="FILE", help="A list of ways to run it, in order.")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait for the end. Exit 1 unless it succeeded.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Store a job and print its id."""
    from jobworker.cli import views
    from jobworker.files import read_slices, read_spec

    options: dict[str, Any] = {
        "key": key,
        "on_existing": on_existing,
        "name": name,
        "labels": parse_labels(label),
        "priority": priority,
        "delay": delay,
        "run_timeout": run_timeout,
        "deadline": deadline,
        "retries": retries,
        "retry_delay": retry_delay,
        "dimensions": parse_dimensions(dimension),
        "slices": None if slices is None else read_slices(slices),
    }
    with connect(config) as client:
        jobs = [client.submit(connection, read_spec(file), **options)]
        if not as_json:
            print(jobs[0].id)
        if wait:
            jobs = _follow(client, jobs, timeout=None)
        if as_json:
            views.show_json(jobs)
    if wait:
        _exit_by_outcome(jobs)


@commands.command(rich_help_panel=PANEL)
def status(job_id: JobId, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show one job."""
    from jobworker.cli import views

    with connect(config) as client:
        job = client.get(job_id)
        if as_json:
            views.show_json([job])
            return
        views.show_status(job)
        try:
            views.show_nodes(job.nodes())
        except JobworkerError as error:
            tell(f"note: the service could not be asked for the run's nodes: {error}")


@commands.command("list", rich_help_panel=PANEL)
def list_jobs(
    state: StateFilter = None,
    connection: ConnectionFilter = None,
    label: LabelFilter = None,
    since: SinceFilter = None,
    limit: Annotated[int, Option(min=0, help="The most jobs to show, or 0 for all.")] = 100,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List jobs, newest first."""
    from jobworker.cli import views

    with connect(config) as client:
        jobs = client.list(
            **read_filters(state, connection, label, since), limit=limit + 1 if limit else None
        )
        shown = jobs[: limit or None]
        (views.show_json if as_json else views.show_list)(shown)
    if len(jobs) > len(shown):
        tell(f"These are the newest {limit}. Pass --limit 0 for all.")


@commands.command(rich_help_panel=PANEL)
def wait(
    job_ids: JobIds,
    timeout: Annotated[str | None, _duration("Stop waiting after this long. The jobs go on.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Wait for jobs to end. Exit 1 unless all succeeded."""
    from jobworker.cli import views

    seconds = parse_duration("--timeout", timeout)
    with connect(config) as client:
        jobs = _follow(client, get_all(client, job_ids), seconds)
        views.show_states(jobs, as_json=as_json)
    _exit_by_outcome(jobs)


@commands.command(rich_help_panel=PANEL)
def logs(
    job_id: JobId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the job ends.")] = False,
    config: ConfigOption = None,
) -> None:
    """Print the log of a job's run."""
    with connect(config) as client:
        for line in client.get(job_id).logs(follow=follow):
            print(printable(line))


@commands.command(rich_help_panel=PANEL)
def outputs(
    job_id: JobId,
    as_json: Annotated[bool, Option("--json", help="Print them on one line.")] = False,
    config: ConfigOption = None,
) -> None:
    """Print a job's outputs as JSON."""
    with connect(config) as client:
        job = client.get(job_id)
        print(json.dumps(job.outputs(), indent=None if as_json else 2))
    if job.state != "succeeded":
        tell(f"The job's state is {job.state}.")


def _follow(client: "Client", jobs: list["Job"], timeout: float | None) -> list["Job"]:
    from jobworker.cli.views import Board

    latest = {job.id: job for job in jobs}
    try:
        with Board(sys.stderr) as board:
            for job in client.watch(jobs, timeout=timeout):
                latest[job.id] = job
                board.update(job)
    except KeyboardInterrupt:
        tell(f"Stopped waiting, but cancelled nothing. To go on: jobworker wait {' '.join(latest)}")
        raise
    return list(latest.values())


def _exit_by_outcome(jobs: list["Job"]) -> None:
    if any(job.state != "succeeded" for job in jobs):
        raise typer.Exit(1)
