"""`python -m benchmarks [--quick] [MEASURE...]`"""

import argparse
import os
import shutil
import signal
import sys
import time
from pathlib import Path

from benchmarks import report, results
from benchmarks.effort import Effort
from benchmarks.measures import MEASURES
from benchmarks.processes import ROOT, Failed, Skipped


def main() -> int:
    options = _read_options()
    prepare_this_process()
    machine, taken, status = results.describe_machine(), {}, 0
    for name in options.measures:
        module, began = MEASURES[name], time.monotonic()
        try:
            figures = module.measure(Effort(options.quick))
        except Skipped as error:
            print(f"skipped {name}: {error}", file=sys.stderr)
            continue
        except Failed as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            status = 1
            continue
        taken[name] = results.Result(str(module.__doc__), options.quick, machine, figures)
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
        print(report.table(name, taken[name]), end="\n\n", flush=True)
        if options.results:
            results.merge(options.results, name, taken[name])
    print(report.tally(taken))
    if options.page and (known := results.load(options.results) if options.results else taken):
        report.write_page(options.page, {name: known[name] for name in MEASURES if name in known})
    return status


def prepare_this_process() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the processes are ended then, too
    # Nothing here may reach a real Redis or go through a proxy.
    for name in list(os.environ):
        if name.startswith(("JOBWORKER_", "CELERY_", "DBOS_")) or name.lower().endswith("_proxy"):
            del os.environ[name]


def _read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "measures", nargs="*", metavar="MEASURE", help=f"by default all: {', '.join(MEASURES)}"
    )
    parser.add_argument("--quick", action="store_true", help="small and rough; writes no file unless told to")
    parser.add_argument("--results", type=Path, help="the file to merge into: benchmarks/results.json")
    parser.add_argument("--page", type=Path, help="the page to write the figures into: benchmarks/README.md")
    options = parser.parse_args()
    if unknown := [name for name in options.measures if name not in MEASURES]:
        parser.error(f"no measure {unknown[0]!r}. There are: {', '.join(MEASURES)}")
    if not shutil.which("redis-server"):
        parser.error("redis-server is not on PATH. `make bench` fetches one")
    options.measures = list(dict.fromkeys(options.measures or MEASURES))
    if not options.quick and not options.results:
        options.results = ROOT / "benchmarks/results.json"
        options.page = options.page or ROOT / "benchmarks/README.md"
    return options


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
