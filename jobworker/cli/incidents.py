"""Commands for connections and sinks that are in trouble."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from jobworker.cli import completion
from jobworker.cli.filters import read_times
from jobworker.cli.help import examples
from jobworker.cli.options import ConfigOption, Connection, connect
from jobworker.cli.text import counted, one_line, tell

if TYPE_CHECKING:
    from jobworker.client import Diagnosis
    from jobworker.job import Json
    from jobworker.store.stats import LimitStats, Stats

commands = typer.Typer()
PANEL = "Incidents"

AsJson = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
Sink = Annotated[
    str, Argument(help="A sink in the config, such as a webhook.", autocompletion=completion.sinks)
]


@commands.command(rich_help_panel=PANEL, epilog=examples("stats --json"))
def stats(as_json: AsJson = False, config: ConfigOption = None) -> None:
    """Show the state of connections, limits, sinks and workers, and why jobs are not starting."""
    with connect(config) as client:
        reading = client.stats()
        diagnoses = client.diagnose(reading)
    if not as_json:
        _show_connections(reading, diagnoses)
        _show_fleet(reading)
        return
    document = reading.as_dict()
    for connection in document["connections"]:
        found = diagnoses[connection["name"]]
        connection |= {"cause": found.cause, "diagnosis": found.sentence}
    print(json.dumps(document))


@commands.command(rich_help_panel=PANEL, epilog=examples("audit --since 6h", "audit --by ada@example.com"))
def audit(
    since: Annotated[str | None, Option(metavar="WHEN", help="Only since: 2h, or 2026-01-31T09:00.")] = None,
    by: Annotated[str | None, Option(metavar="NAME", help="Only what this person or token did.")] = None,
    as_json: AsJson = False,
    config: ConfigOption = None,
) -> None:
    """List who did what, newest first: every action but a plain submit."""
    from jobworker.cli.views import show_actions

    start = read_times(since, None, None)["since"]
    with connect(config) as client:
        actions = client.audit(start, by)
    if not as_json:
        show_actions(actions)
        return
    for action in actions:
        print(json.dumps(action.as_dict()))


@commands.command(rich_help_panel=PANEL, epilog=examples("pause etl"))
def pause(connection: Connection, as_json: AsJson = False, config: ConfigOption = None) -> None:
    """Start no more runs on a connection. Active ones are still followed, and can be cancelled."""
    _set_paused(config, connection, paused=True, as_json=as_json)


@commands.command(rich_help_panel=PANEL, epilog=examples("resume etl"))
def resume(connection: Connection, as_json: AsJson = False, config: ConfigOption = None) -> None:
    """Let a paused connection start runs again."""
    _set_paused(config, connection, paused=False, as_json=as_json)


@commands.command(
    "dead-letters", rich_help_panel=PANEL, epilog=examples("dead-letters ops", "dead-letters ops --replay")
)
def dead_letters(
    sink: Sink,
    replay: Annotated[bool, Option("--replay", help="Send them all again.")] = False,
    as_json: AsJson = False,
    config: ConfigOption = None,
) -> None:
    """List the notifications that a sink (such as a webhook) refused, oldest first."""
    from jobworker.job import timestamp

    with connect(config) as client:
        if replay:
            count = client.replay(sink)
            said = f"Dead letters lined up for {sink} again: {count}"
            print(json.dumps({"sink": sink, "replayed": count}) if as_json else one_line(said))
            return
        rows = [
            {
                "job_id": letter.change.id,
                "sequence": letter.change.sequence,
                "state": letter.change.state,
                "refused_at": timestamp(letter.refused_at),
                "error": letter.error,
            }
            for letter in client.dead_letters(sink)
        ]
    _show_rows(rows, as_json=as_json, if_none="No dead letters.")


@commands.command(rich_help_panel=PANEL, epilog=examples("skip ops"))
def skip(sink: Sink, as_json: AsJson = False, config: ConfigOption = None) -> None:
    """Skip a sink's oldest waiting notification, so that the rest go on. It becomes a dead letter."""
    with connect(config) as client:
        change = client.skip(sink)
    rows = [{"job_id": change.id, "sequence": change.sequence, "state": change.state}] if change else []
    _show_rows(rows, as_json=as_json, if_none="No change waits for this sink.")
    if change:
        tell(f"It is a dead letter now. `jobworker dead-letters {sink} --replay` sends it again.")


@commands.command(rich_help_panel=PANEL, epilog=examples("forget sink ops", "forget connection etl"))
def forget(
    what: Annotated[Literal["sink", "connection"], Argument(help="The kind of table that was removed.")],
    name: Annotated[str, Argument(help="A name that no config has any more.")],
    as_json: AsJson = False,
    config: ConfigOption = None,
) -> None:
    """Delete what Redis keeps for a removed sink or connection. Its ended jobs are kept as usual."""
    from msgspec.structs import asdict

    with connect(config) as client:
        gone = client.forget_sink(name) if what == "sink" else client.forget_connection(name)
    if as_json:
        print(json.dumps({what: name, **asdict(gone)}))
    elif what == "sink":
        lost = f"{counted(gone.changes, 'waiting change')} and {counted(gone.dead_letters, 'dead letter')}"
        _say(f"Forgot sink {name}, with {lost}.")
    else:
        _say(f"Forgot connection {name}. Its ended jobs are deleted after `retention`, as usual.")
    if gone.stray_calls:
        tell(
            "warning: some of its ended jobs may have a run that nothing will stop or clean up now. "
            "Look on the service. `jobworker strays` lists only those that were found already."
        )


@commands.command(rich_help_panel=PANEL)
def strays(as_json: AsJson = False, config: ConfigOption = None) -> None:
    """List runs that should not exist, such as a second run of one attempt."""
    with connect(config) as client:
        rows = [
            {
                "job_id": job.id,
                "connection": job.connection,
                "attempt": stray.attempt,
                "remote_id": stray.remote_id,
                "status": "cancelled" if stray.cancelled else "not cancelled",
                "url": stray.url,
                "problem": stray.problem,
            }
            for job, stray in client.strays()
        ]
    _show_rows(rows, as_json=as_json, if_none="No strays.")


def _set_paused(config: Path | None, connection: str, *, paused: bool, as_json: bool) -> None:
    with connect(config) as client:
        (client.pause if paused else client.resume)(connection)
    if as_json:
        print(json.dumps({"connection": connection, "paused": paused}))
    else:
        print(f"{connection} is paused. Active runs go on." if paused else f"{connection} may start runs.")


def _show_rows(rows: list["Json"], *, as_json: bool, if_none: str) -> None:
    for row in rows:
        fields = (one_line("" if field is None else str(field)) for field in row.values())
        print(json.dumps(row) if as_json else "\t".join(fields))
    if not rows:
        tell(if_none)


def _show_connections(reading: "Stats", diagnoses: dict[str, "Diagnosis"]) -> None:
    from jobworker.client.troubles import lane_troubles

    for connection in reading.connections:
        jobs = [*connection.jobs.items(), ("skipped", connection.skipped)]
        counts = ", ".join(f"{count} {state}" for state, count in jobs if count)
        size = connection.max_active
        slots = "" if size is None else f"; {connection.active} of {size} slots"
        _say(f"connection {connection.name}: {counts or 'no jobs'}{slots}")
        _say(f"  {diagnoses[connection.name].sentence}")
        for sentence in lane_troubles(connection, diagnoses[connection.name]):
            _say(f"  {sentence}")
    for limit in reading.notable_limits:
        _say(limit_summary(limit))


def limit_summary(limit: "LimitStats") -> str:
    size = f"max_active {limit.size} ({limit.origin})" if limit.size else "no max_active in force"
    return f"{limit.kind} {limit.name}: {size}; {limit.active} active, {limit.waiting} waiting"


def _show_fleet(reading: "Stats") -> None:
    from jobworker.client.troubles import damaged_jobs, sink_trouble

    for sink in reading.notable_sinks:
        _say(
            f"sink {sink.name}: {sink.backlog} waiting, {sink.dropped} dropped, "
            f"{counted(sink.dead_letters, 'dead letter')}"
        )
        if sink.skipped:
            _say(f"  Skipped {counted(sink.skipped, 'wrong or stale order')} from this scheduler.")
        if trouble := sink_trouble(sink, reading):
            _say(f"  {trouble}")
    for worker in reading.workers:
        _say(f"worker {worker.name}: {worker.problem or 'consuming'}")
    _say(f"beat: {'sending' if reading.beat_sending else 'not sending'}")
    if reading.damaged:
        _say(f"{damaged_jobs(reading)}. Run `jobworker doctor --store`.")
    if reading.jobs_with_strays:
        _say(f"jobs with strays: {reading.jobs_with_strays}. List them with `jobworker strays`.")


def _say(line: str) -> None:
    print(one_line(line))
