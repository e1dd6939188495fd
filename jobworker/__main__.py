"""The process of a command. Most end within a second, and collecting garbage would take a third of it."""

import atexit
import gc
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typer import Typer

# More than any command's imports make.
_OBJECTS_OF_A_START = 400_000


def run() -> None:
    _postpone_collection()
    # The last collection would only free memory that the system is about to take back.
    atexit.register(gc.freeze)
    from jobworker.cli import main
    from jobworker.processes import end_with_parent

    end_with_parent()
    main(command_line())


@cache
def command_line() -> "Typer":
    """The demo's and the simulators' commands are added here, since the product does not depend on those."""
    from jobworker.cli import app
    from jobworker.demo.commands import commands

    app.add_typer(commands)
    app.registered_groups.insert(0, app.registered_groups.pop())  # The help lists them first.
    return app


def _postpone_collection() -> None:
    """Imports make no garbage. A command that runs on is collected as usual after its first time."""
    usual = gc.get_threshold()

    def resume(phase: str, _: object) -> None:
        if phase == "stop":
            gc.freeze()  # What is left is mostly modules, which each full collection would walk again.
            gc.set_threshold(*usual)
            gc.callbacks.remove(resume)

    gc.callbacks.append(resume)
    gc.set_threshold(_OBJECTS_OF_A_START)


if __name__ == "__main__":
    run()
