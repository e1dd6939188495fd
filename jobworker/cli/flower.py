"""The command that runs Flower."""

from typing import Annotated

import typer
from typer import Option

from jobworker.cli.fleet import PANEL, PASS_THROUGH, FlowerPort, become_celery
from jobworker.cli.options import ConfigOption

commands = typer.Typer()


@commands.command(rich_help_panel=PANEL, context_settings=PASS_THROUGH)
def flower(
    context: typer.Context,
    address: Annotated[str, Option(envvar="FLOWER_ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: FlowerPort = 5555,
    config: ConfigOption = None,
) -> None:
    """Run Flower, the web view. Other arguments go to `celery flower`."""
    become_celery(config, "flower", f"--address={address}", f"--port={port}", *context.args)
