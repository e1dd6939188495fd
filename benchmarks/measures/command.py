"""The time that commands take, in a plain install"""

import subprocess

from benchmarks.effort import Effort
from benchmarks.figures import Figure
from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.plain_install import plain_python
from benchmarks.service import Service
from benchmarks.turns import in_turns

_JOBS = 20_000


def measure(effort: Effort) -> list[Figure]:
    with Service() as service, Fleet(service, "databricks", workers=0) as fleet:
        python = plain_python(fleet.folder / "venv")

        def run(*arguments: str) -> None:
            subprocess.run([python, *arguments], cwd=fleet.folder, check=True, stdout=subprocess.DEVNULL)

        job = fleet.client.submit(CONNECTION, fleet.spec)
        status = in_turns(
            ("`jobworker status`", lambda: run("-m", "jobworker", "status", job.id)),
            ('`python -c "import redis"`', lambda: run("-c", "import redis")),
            most=1.5,
            repeats=effort.pick(15, 5),
        )
        fleet.submit_many(_JOBS - 1)
        return status + in_turns(
            (f"`list --json` of {_JOBS:,}", lambda: run("-m", "jobworker", "list", "--json", "--limit", "0")),
            ("`client.list`", lambda: fleet.client.list(limit=None)),
            most=4,
            repeats=effort.pick(5, 2),
        )
