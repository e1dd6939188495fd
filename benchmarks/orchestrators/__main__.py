"""`python -m benchmarks.orchestrators [--quick] SYSTEM...` prints these systems' figures, and stores none."""

import argparse
import sys

from benchmarks import report
from benchmarks.__main__ import prepare_this_process
from benchmarks.effort import Effort
from benchmarks.orchestrators.systems import SYSTEMS
from benchmarks.orchestrators.trial import try_out
from benchmarks.processes import Failed, Skipped
from benchmarks.results import Result

parser = argparse.ArgumentParser(prog="python -m benchmarks.orchestrators")
parser.add_argument("systems", nargs="+", choices=SYSTEMS)
parser.add_argument("--quick", action="store_true", help="small and rough")
options = parser.parse_args()
prepare_this_process()
try:
    for name in options.systems:
        figures = try_out(name, SYSTEMS[name](), Effort(options.quick))
        print(report.table("orchestrators", Result(name, options.quick, "", list(figures))), flush=True)
except (Failed, Skipped) as error:
    sys.exit(str(error))
