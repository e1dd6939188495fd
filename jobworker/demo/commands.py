"""The demo and the simulators, for trying jobworker without an account on any service."""

import json
import re
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from jobworker.cli.help import examples
from jobworker.cli.options import parse_duration
from jobworker.cli.text import tell
from jobworker.errors import InvalidOption

if TYPE_CHECKING:
    from jobworker.simulators.server import Simulator

commands = typer.Typer()
PANEL = "Trying it"

_FAULT_FORM = "NAME[,on=CALL][,only=TEXT][,times=N|always][,seconds=S]"


@commands.command(rich_help_panel=PANEL, epilog=examples("demo", "demo --web"))
def demo(
    web: Annotated[
        bool,
        Option("--web", help="Instead, keep jobs coming and show them in the web console, until Ctrl-C."),
    ] = False,
) -> None:
    """Run jobs through real workers against simulators, and kill a worker on the way."""
    from jobworker.cli.progress import Board
    from jobworker.demo.console import keep_console_up
    from jobworker.demo.play import play

    if web:
        keep_console_up(partial(print, flush=True))
        return
    with Board(sys.stdout, ids=False) as board:
        verdict = play(board)
    print("", *verdict.figures, sep="\n")
    for disagreement in verdict.disagreements:
        tell(f"error: {disagreement}")
    if verdict.disagreements:
        raise typer.Exit(1)
    print("They agree: one run for each attempt, and every change told in order.")


@commands.command(
    rich_help_panel=PANEL,
    epilog=examples(
        "simulate databricks --duration 30s --outcome failed",
        "simulate beast --port 8800 --fault lost_reply,on=create",
    ),
)
def simulate(
    service: Annotated[str, Argument(help="Such as databricks, beast, webhook or slack.")],
    address: Annotated[str, Option(help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port; 0 picks a free one.")] = 0,
    duration: Annotated[
        str, Option("--duration", metavar="DURATION", help="How long each run takes.")
    ] = "5s",
    outcome: Annotated[
        Literal["succeeded", "failed", "cancelled", "timed_out"], Option(help="How each run ends.")
    ] = "succeeded",
    fault: Annotated[
        list[str] | None,
        Option(metavar="FAULT", help="A fault to cause, such as lost_reply,on=create. Repeatable."),
    ] = None,
    credential: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Set a credential, instead of a random one. Repeatable."),
    ] = None,
) -> None:
    """Run a local stand-in for a service, and print the config for it."""
    from jobworker.config import plugins, presets
    from jobworker.demo.tables import toml_table
    from jobworker.processes import StopSignal
    from jobworker.simulators.service import Plan, ServiceSimulator

    plan = Plan(outcome, duration=parse_duration("--duration", duration) or 0)
    if not re.fullmatch(r"[\w.-]+", address, re.ASCII):
        raise InvalidOption("--address must be an IPv4 address or a host name")
    if service in ("http", *presets.names()) and service not in plugins.names("simulators"):
        raise InvalidOption(
            f"{service} is a table of calls, and has no simulator. "
            "Try it on its service with `jobworker try`, and use the test kit in tests"
        )
    simulator = plugins.load("simulators", service)(0)
    try:
        simulator.move(address, port)
    except OSError as error:
        raise InvalidOption(
            f"cannot listen on port {port} of {address}: {error.strerror}. Pass another --port or --address"
        ) from None
    for assignment in credential or ():
        _fix_credential(simulator, assignment)
    for order in fault or ():
        _inject(simulator, order)
    if isinstance(simulator, ServiceSimulator):
        simulator.plan = plan
        table = toml_table(f"connections.{service}", simulator.settings())
        table += f"# A spec to try: {json.dumps(simulator.spec('example'))}\n"
    else:
        table = toml_table(f"sinks.{service}", simulator.settings())
    with StopSignal() as stop, simulator:
        print(table)
        tell(f"Simulating {service} at {simulator.url}. Ctrl-C ends it.")
        stop.wait()


def _fix_credential(simulator: "Simulator", assignment: str) -> None:
    key, _, value = assignment.partition("=")
    known = [name for name in simulator.settings() if name != "url" and name in vars(simulator)]
    if key not in known or not value:
        raise InvalidOption(
            f"--credential takes KEY=VALUE. This simulator's keys: {', '.join(known) or 'none'}"
        )
    setattr(simulator, key, value)


def _inject(simulator: "Simulator", order: str) -> None:
    from jobworker.settings import seconds

    name: Any
    name, *details = (word.strip() for word in order.split(","))
    arguments: dict[str, Any] = {}
    try:
        for detail in details:
            match detail.split("="):
                case ["on", kind]:
                    arguments["on"] = kind
                case ["only", text, *rest] if text:
                    arguments["only"] = "=".join([text, *rest])
                case ["times", "always"]:
                    arguments["times"] = None
                case ["times", count] if count.isdecimal():
                    arguments["times"] = int(count)
                case ["seconds", duration]:
                    arguments["seconds"] = seconds(duration)
                case _:
                    raise ValueError(f"cannot read {detail!r}. Write {_FAULT_FORM}")
        simulator.inject(name, **arguments)
    except ValueError as error:
        raise InvalidOption(f"--fault {order}: {error}") from None
