"""What a `shell` job runs. Each of its processes notes in a journal that it lives, and that is the evidence.

A trial starts it thousands of times, so it imports little, and nothing of jobworker's.
"""

import fcntl
import os
import signal
import sys
import time

JOURNAL, TRIAL_LOCK = "journal", "trial.lock"
INPUT, OUTPUTS = "CHAOS_INPUT", "CHAOS_OUTPUTS"
"""The variables of a workflow's step: one line to note in the journal, and what to return."""
HELPERS = {"none": 9, "plain": 1, "in a group of its own": 1, "deaf to SIGTERM": 1}
"""The background process that a command starts and never ends, with the odds of each."""

_BEAT = 0.2


class Run:
    def __init__(self, name: str) -> None:
        self._journal = os.open(JOURNAL, os.O_WRONLY | os.O_APPEND)
        self._trial = os.open(TRIAL_LOCK, os.O_RDONLY)
        fcntl.flock(self._journal, fcntl.LOCK_SH)  # The trial waits for this, so that no process outlives it.
        job, attempt = os.environ["JOBWORKER_JOB_ID"], os.environ["JOBWORKER_ATTEMPT"]
        self._who = f"{name} {job} {attempt} {time.monotonic()}"

    def note(self, word: str) -> None:
        os.write(self._journal, f"{self._who} {time.monotonic()} {word}\n".encode())

    def live(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if self._trial_is_over():
                self.note("left")
                sys.exit(1)
            self.note("alive")
            time.sleep(min(left, _BEAT))

    def _trial_is_over(self) -> bool:
        try:
            fcntl.flock(self._trial, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def main(name: str, helper: str, *plans: str) -> None:
    """Each attempt has a plan, such as "failed 2.5"."""
    outcome, seconds = plans[min(int(os.environ["JOBWORKER_ATTEMPT"]), len(plans)) - 1].split()
    run = Run(name)
    run.note(f"started {os.environ.get(INPUT, '')}")
    if helper != "none" and not os.fork():
        if helper == "in a group of its own":  # as under `timeout`
            os.setpgid(0, 0)
        if helper == "deaf to SIGTERM":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        run.live(float("inf"))
    run.live(float(seconds))
    if OUTPUTS in os.environ:
        file = os.open(os.environ["JOBWORKER_OUTPUTS"], os.O_WRONLY | os.O_CREAT, 0o600)
        os.write(file, os.environ[OUTPUTS].encode())
    run.note(outcome)
    sys.exit(outcome != "succeeded")


if __name__ == "__main__":
    main(*sys.argv[1:])
