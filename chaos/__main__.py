"""python -m chaos"""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import get_args

from chaos.report import lines, passed
from chaos.scenario import FAULTS, Sabotage, Scenario
from chaos.trial import run_trial


def main() -> int:
    parser = argparse.ArgumentParser("python -m chaos", description="Run a fleet through seeded faults.")
    for name in ("seed", "jobs", "kills"):
        parser.add_argument(
            f"--{name}", type=int, default=getattr(Scenario, name), help="default: %(default)s"
        )
    parser.add_argument("--rounds", type=int, default=Scenario.rounds, help="strikes of each service fault")
    parser.add_argument("--tick", type=float, default=Scenario.tick, help="seconds; all times scale with it")
    parser.add_argument("--faults", nargs="*", choices=FAULTS, default=FAULTS, help="only these, and kills")
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--plain", action="store_true", help="try plain Celery in place of jobworker")
    subject.add_argument("--sabotage", choices=get_args(Sabotage), help="take this safeguard out")
    scenario = Scenario(**vars(parser.parse_args()))
    if min(scenario.jobs, scenario.tick) <= 0 or min(scenario.kills, scenario.rounds) < 0:
        parser.error("--jobs and --tick must be above 0, and --kills and --rounds at least 0")
    if not shutil.which("redis-server"):
        parser.error("redis-server is not on PATH. Install it, or use `make chaos`")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="jobworker-chaos-"))
    print(f"The faults last {scenario.calm + scenario.storm:.0f} s. Logs are in {folder}", flush=True)
    try:
        result = run_trial(scenario, folder)
    except KeyboardInterrupt:
        return 130
    print(*lines(scenario, result), sep="\n")
    return 0 if passed(scenario, result) else 1


sys.exit(main())
