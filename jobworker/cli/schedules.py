"""The commands that show, fire, backfill, pause and set schedules."""

import json
import sys
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jobworker.cli import completion
from jobworker.cli.help import examples
from jobworker.cli.options import ConfigOption, connect
from jobworker.cli.text import counted, one_line, tell
from jobworker.errors import InvalidOption

if TYPE_CHECKING:
    from jobworker.client import Client
    from jobworker.operations.tables import Tables

_BAD_ENDINGS = ("failed", "timed_out", "cancelled")

commands = typer.Typer()
of_one = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Pause, resume or set a schedule.")
commands.add_typer(of_one, name="schedule", rich_help_panel="Jobs")

Name = Annotated[str, typer.Argument(help="A schedule's name.", autocompletion=completion.schedules)]


@commands.command(rich_help_panel="Jobs")
def schedules(
    as_json: Annotated[bool, typer.Option("--json", help="Print each schedule as one line of JSON.")] = False,
    config: ConfigOption = None,
) -> None:
    """Show each schedule's next and last times, its last job and its backfill."""
    from jobworker.operations.timetable import ScheduleReport

    with connect(config) as client:
        reports, backfills, tables = client.schedules(), client.backfills(), client.timetable()
    broken = tables.set_aside
    _tell_differences(tables, tables.differences)
    if not reports and not broken:
        tell("The config has no schedules. Add a table such as [schedules.nightly].")
    rows = [_plain(report._asdict()) for report in reports]
    blank = dict.fromkeys(ScheduleReport._fields)
    rows += (blank | {"name": name, "note": f"set aside: {problem}"} for name, problem in broken.items())
    for row in rows:
        if not as_json:  # The note has these, and scripts count on the columns.
            del row["paused"], row["paused_until"]
            if by := row.pop("set_by"):
                row["note"] = "; ".join(filter(None, [f"set by {by}", row["note"]]))
        if latest := backfills.get(row["name"]):
            row["backfill"] = _plain(latest._asdict()) if as_json else str(latest)
        if as_json:
            print(json.dumps(row))
        elif sys.stdout.isatty():
            facts = (f"{field.replace('_', ' '):<12}{one_line(fact)}" for field, fact in row.items() if fact)
            print(*facts, sep="\n", end="\n" if row is rows[-1] else "\n\n")
        else:
            print("\t".join(one_line(fact or "") for fact in row.values()))
    if broken or client.config.set_aside("schedules"):
        raise typer.Exit(2)


@commands.command(rich_help_panel="Jobs", epilog=examples("fire nightly", "fire nightly --at 2026-01-31"))
def fire(
    name: Name,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The scheduled time or date that it stands for. Default: now."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as one line of JSON.")] = False,
    config: ConfigOption = None,
) -> None:
    """Fire a schedule now, and print the id of its job or workflow."""
    with connect(config) as client:
        fired = client.fire(name, at=at)
        _tell_differences(client.timetable(), [name])
        print(json.dumps(fired.as_dict()) if as_json else one_line(fired.id))
    if fired.state == "succeeded":
        tell("That time has succeeded already, so it was not run again.")


@commands.command(
    rich_help_panel="Jobs",
    epilog=examples("backfill nightly --from 2026-01-01 --to 2026-01-31", "backfill nightly --stop"),
)
def backfill(
    name: Name,
    start: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="The first date or time, in its zone.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="DATE", help="The last, which is included.")
    ] = None,
    max_active: Annotated[int, typer.Option(metavar="N", help="How many times may be active at once.")] = 1,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the times, and store nothing.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Fire no more times. Active ones go on.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each time as one line of JSON.")] = False,
    config: ConfigOption = None,
) -> None:
    """Have the workers fire a schedule's past times, oldest first."""
    if stop and (start or end or dry_run):
        raise InvalidOption("--stop takes no --from, --to or --dry-run")
    if stop:
        with connect(config) as client:
            stopped = client.stop_backfill(name)
        tell(f"The backfill is {stopped}." if stopped else f"{name} has no running backfill.")
        return
    if start is None or end is None:
        raise InvalidOption("give --from and --to, such as --from 2026-01-01 --to 2026-01-31, or --stop")
    with connect(config) as client:
        plan = client.backfill(name, start, end, max_active=max_active, dry_run=dry_run)
        _tell_differences(client.timetable(), [name])
    for planned in plan:
        _print_row(_plain(planned._asdict()), as_json)
    actions = Counter(planned.action for planned in plan)
    in_doubt = sum(planned.action == "leave" and planned.state in _BAD_ENDINGS for planned in plan)
    tell(
        f"{counted(len(plan), 'past time')}: {actions['run']} to run, {actions['rerun']} to run again, "
        f"{actions['leave'] - in_doubt} active or succeeded."
    )
    if in_doubt:
        tell(
            f"Left {counted(in_doubt, 'time')} whose last run was not seen to end, and may be alive. "
            "Look at the service. Then `retry` the job, or if that is past retention, use "
            f"`jobworker fire {name} --at TIME`."
        )
    if dry_run:
        tell("Nothing was stored.")
    elif actions["leave"] < len(plan):
        tell(f"The workers run them, {max_active} at a time. `jobworker schedules` shows how far they are.")


@of_one.command("times")
def times(
    name: Name,
    as_json: Annotated[bool, typer.Option("--json", help="Print each time as one line of JSON.")] = False,
    config: ConfigOption = None,
) -> None:
    """Show what became of its last 30 times, newest first."""
    with connect(config) as client:
        reports = client.schedule_times(name)[name]
    for report in reports:
        _print_row(_plain(report._asdict()), as_json)


@of_one.command("pause", epilog=examples("schedule pause nightly", "schedule pause nightly --until 2d"))
def pause(
    name: Name,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A duration, or a date or a time in its zone.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Fire none of its times until it is resumed. They are not caught up."""
    with connect(config) as client:
        client.pause_schedule(name, until)
        tell(f"{name} is paused. {_next_time(client, name)}")
        if waiting := client.timetable().waiting_for(name):
            tell(f"The times of {', '.join(waiting)} wait until you fire or backfill those of {name}.")


@of_one.command("resume")
def resume(name: Name, config: ConfigOption = None) -> None:
    """Fire its times again, from the next one on."""
    with connect(config) as client:
        client.resume_schedule(name)
        tell(f"{_next_time(client, name)} To run those of the pause, use `jobworker backfill {name}`.")


@of_one.command("set", epilog=examples("schedule set nightly nightly.toml"))
def set_table(
    name: Name,
    file: Annotated[str, typer.Argument(help="Its table, in TOML, YAML or JSON.")],
    config: ConfigOption = None,
) -> None:
    """Add a schedule, or override the config's, until it is reset."""
    with connect(config) as client:
        client.set_schedule(name, file)
        tell(f"{name} is set. {_next_time(client, name)}")


@of_one.command("reset")
def reset(name: Name, config: ConfigOption = None) -> None:
    """Take back `schedule set`."""
    with connect(config) as client:
        client.reset_schedule(name)
        is_gone = name not in client.timetable().schedules
    tell(f"{name} no longer fires." if is_gone else f"{name} goes by the config.")


def _next_time(client: "Client", name: str) -> str:
    time = next((report.next_time for report in client.schedules() if report.name == name), None)
    if not time:
        return f"It fires again after `jobworker schedule resume {name}`."
    return f"Its next time is {time.isoformat()}."


def _print_row(row: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(row) if as_json else "\t".join(one_line(fact or "") for fact in row.values()))


def _tell_differences(tables: "Tables", names: Iterable[str]) -> None:
    for name in names:
        if difference := tables.differences.get(name):
            tell(f"{name}: {difference}. To change that, give them this file and send them SIGHUP.")


def _plain(facts: dict[str, Any]) -> dict[str, Any]:
    return {field: fact.isoformat() if isinstance(fact, datetime) else fact for field, fact in facts.items()}
