"""The work that every system is given."""

import os
import sys
from collections.abc import Callable
from typing import Literal, NamedTuple

PARALLELISM = 2 * (os.cpu_count() or 1)


class Workflow(NamedTuple):
    shape: Literal["chain", "fan_out"]
    steps: int

    @property
    def name(self) -> str:
        return f"{self.shape}_{self.steps}"


WARM_UP = Workflow("fan_out", 2 * PARALLELISM)
FULL = Workflow("chain", 40), Workflow("fan_out", 500)
QUICK = Workflow("chain", 5), Workflow("fan_out", 25)
WORKFLOWS = {workflow.name: workflow for workflow in (WARM_UP, *FULL, *QUICK)}


def command(step: object, ledger: str | None = None) -> list[str]:
    """Adds the step's number to the ledger, which shows afterwards what ran and in which order."""
    return ["sh", "-c", 'echo "$1" >>"$0"', ledger or os.environ["BENCH_LEDGER"], str(step)]


def serve(run: Callable[[Workflow], float]) -> None:
    """Run each workflow that the standard input names, and answer with the seconds that it took."""
    for line in sys.stdin:
        print(run(WORKFLOWS[line.strip()]), flush=True)
