"""Commands that change jobs: by id, or by filter after a confirmation."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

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
from jobworker.cli.options import ConfigOption, JobId, JsonOption, connect
from jobworker.cli.text import one_line, tell
from jobworker.errors import InvalidOption, WrongState

if TYPE_CHECKING:
    from jobworker.client import Client, Job
    from jobworker.client.filters import Filters

commands = typer.Typer()

SomeIds = Annotated[list[str] | None, Argument(metavar="[ID]...", help="Or pick the jobs with filters.")]
All = Annotated[bool, Option("--all", help="Allow it with no filter.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the jobs, and change nothing.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]

_PREVIEW = 20


@commands.command(rich_help_panel="Jobs")
def cancel(
    job_ids: SomeIds = None,
    state: StateFilter = None,
    connection: ConnectionFilter = None,
    label: LabelFilter = None,
    since: SinceFilter = None,
    everything: All = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Ask for jobs to stop. Each ends when its service says so."""
    from jobworker.cli import views

    filters = read_filters(state, connection, label, since)
    _check_choice(job_ids, filters, everything)
    with connect(config) as client:
        if job_ids:
            jobs = get_all(client, job_ids)
            client.cancel_many(jobs, dry_run=dry_run)
        else:
            jobs = _by_filter(client, "cancel", filters, dry_run=dry_run, yes=yes)
        views.show_states(jobs, as_json=as_json)


@commands.command(rich_help_panel="Jobs")
def retry(
    job_ids: SomeIds = None,
    spec: Annotated[
        str | None, Option(metavar="FILE", help="A corrected spec for one job, or - for standard input.")
    ] = None,
    state: StateFilter = None,
    connection: ConnectionFilter = None,
    label: LabelFilter = None,
    since: SinceFilter = None,
    everything: All = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Queue ended jobs for another attempt. Filters pick succeeded ones only with --state succeeded."""
    from jobworker.cli import views
    from jobworker.files import read_spec

    if spec is not None and (len(job_ids or ()) != 1 or dry_run):
        raise InvalidOption("--spec corrects one job. Give exactly one id, and no --dry-run")
    filters = read_filters(state, connection, label, since)
    _check_choice(job_ids, filters, everything)
    with connect(config) as client:
        if job_ids:
            jobs = get_all(client, job_ids)
            _check_retriable(jobs)
            _warn_of_live_runs([job for job in jobs if job.run_may_be_alive])
            if spec is not None:
                jobs[0].retry(read_spec(spec))
            else:
                _note_changed(client.retry_many(jobs, dry_run=dry_run).skipped)
        else:
            jobs = _by_filter(client, "retry", filters, dry_run=dry_run, yes=yes)
        views.show_states(jobs, as_json=as_json)


@commands.command(rich_help_panel="Incidents")
def abandon(
    job_id: JobId, yes: Yes = False, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """Fail a job without a word from its service, to free its slot. Its run is not stopped."""
    from jobworker.cli import views

    with connect(config) as client:
        job = client.get(job_id)
        if sys.stdin.isatty() and not yes and not job.state.ended:
            _preview([job])
            _confirm("Its run, if it has one, is not stopped and no longer followed. Abandon the job?")
        views.show_states([job.abandon()], as_json=as_json)


@commands.command(rich_help_panel="Incidents")
def attach(
    connection: Annotated[str, Argument(help="A connection in the config.")],
    remote_id: Annotated[str, Argument(help="The service's id for the run.")],
    job_id: Annotated[
        str | None, Option("--job", metavar="ID", help="Give the run to this job, whose submit is in doubt.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Follow a run that exists already, and print its job's id."""
    from jobworker.cli import views

    with connect(config) as client:
        if job_id is None:
            job = client.attach(connection, remote_id)
        elif (job := client.get(job_id)).connection == connection:
            job.attach(remote_id)
        else:
            raise InvalidOption(f"job {job.id} is on {job.connection!r}, not {connection!r}. Check the id")
        if as_json:
            views.show_json([job])
        else:
            print(job.id)


def _check_choice(job_ids: list[str] | None, filters: "Filters", everything: bool) -> None:
    filtered = everything or any(value is not None for value in filters.values())
    if job_ids and filtered:
        raise InvalidOption("give ids, or filters, but not both")
    if not job_ids and not filtered:
        raise InvalidOption("give ids, a filter (--state, --connection, --label or --since), or --all")


def _check_retriable(jobs: Sequence["Job"]) -> None:
    if active := [f"{job.id} is {job.state}" for job in jobs if not job.state.ended]:
        raise WrongState(f"only an ended job can be retried, and {', '.join(active)}. Nothing was changed")
    if attached := [job.id for job in jobs if job.attached]:
        raise WrongState(f"an attached run has no spec to retry: {', '.join(attached)}. Nothing was changed")


def _by_filter(
    client: "Client", verb: Literal["cancel", "retry"], filters: "Filters", *, dry_run: bool, yes: bool
) -> list["Job"]:
    act = client.cancel_many if verb == "cancel" else client.retry_many
    plan = act(all=True, dry_run=True, **filters)
    if plan.skipped:
        tell(f"Leaving out {_count(plan.skipped)} with an attached run, and so no spec to retry.")
    if not plan.jobs:
        tell(f"No job to {verb} matches.")
        return []
    if not dry_run and not yes:
        _preview(plan.jobs)
    _warn_of_live_runs(plan.may_be_alive)
    if dry_run:
        tell(f"Would {verb} {_count(plan.jobs)}. Nothing was changed.")
        return plan.jobs
    if not yes:
        if not sys.stdin.isatty():
            raise InvalidOption(f"there is no terminal to ask on. Pass --yes to {verb} {_count(plan.jobs)}")
        _confirm(f"{verb.capitalize()} {_count(plan.jobs)}?")
    result = act(plan.jobs)
    _note_changed(result.skipped)
    tell(f"Asked to {verb} {_count(result.jobs)}.")
    return result.jobs


def _preview(jobs: Sequence["Job"]) -> None:
    for job in jobs[:_PREVIEW]:
        tell(one_line(f"{job.id}  {job.connection}  {job.state}  {job.name or ''}".rstrip()))
    if len(jobs) > _PREVIEW:
        tell(f"and {len(jobs) - _PREVIEW} more, which --dry-run lists.")


def _confirm(question: str) -> None:
    # Not typer.confirm, which leaves a space on standard output, in front of the first id.
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        tell("Nothing was changed.")
        raise typer.Exit(1)


def _warn_of_live_runs(jobs: Sequence["Job"]) -> None:
    if jobs:
        tell(f"warning: the last run may still be alive for {_count(jobs)}, lost or abandoned:")
        _preview(jobs)


def _note_changed(jobs: Sequence["Job"]) -> None:
    if jobs:
        tell(f"Left alone {_count(jobs)} that changed meanwhile:")
        _preview(jobs)


def _count(jobs: Sequence["Job"]) -> str:
    return "1 job" if len(jobs) == 1 else f"{len(jobs)} jobs"
