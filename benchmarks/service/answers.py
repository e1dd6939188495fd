"""What the service says as Beast, Databricks, PAI DLC and a webhook, and what it notes of the calls."""

import time
from bisect import bisect_left, bisect_right
from collections import Counter
from urllib.parse import parse_qsl

from msgspec.json import decode, encode

from benchmarks.service import Behaviour, Counts, Timing, replies

Answer = tuple[int, bytes]

_UNKNOWN: Answer = 404, b'{"message": "the benchmark\'s service does not know this call"}'
_LONGEST_DATABRICKS_PAGE = 25


class Answers:
    """It checks no credentials, and takes any run that it is asked about to exist."""

    def __init__(self, behaviour: Behaviour) -> None:
        self._behaviour = behaviour
        self._counts = Counts()
        self._last_poll: dict[str, float] = {}
        self._polls: Counter[str] = Counter()
        self._gaps: list[float] = []
        self._ended_at: float | None = None
        # Databricks' runs are numbered from 1. Each of ours is a multiple of the stride, and started
        # together with the strangers' runs just below it.
        self._stride = behaviour.strangers + 1
        self._start_times: list[int] = []
        self._log = replies.beast_log(behaviour.log_bytes)
        self._outputs = replies.short_strings(behaviour.output_bytes)

    def answer(self, method: str, target: str, body: bytes) -> Answer:
        path, _, query = target.partition("?")
        steps = path.split("/")[1:]
        if steps[0] == "bench":
            return 200, encode(self._counts if steps[1] == "counts" else self._take_timing())
        self._counts.calls += 1
        match method, *steps:
            case "GET", "job", "requests", run:
                return 200, self._beast_run(run)
            case "GET", "job", "logs", _:
                return 200, self._log
            case "GET", "job", "requests", "tags", _:
                return 200, b"[]"
            case "POST", "job", "submit", _:
                return 202, encode({"id": replies.beast_id(self._create())})
            case "GET", "api", "v1", "jobs":
                runs = filter(None, dict(parse_qsl(query)).get("JobIds", "").split(","))
                return 200, replies.dlc_page([replies.dlc_run(run, ended=self._poll(run)) for run in runs])
            case "GET", "api", "v1", "jobs", run:
                return 200, replies.dlc_run(run, ended=self._poll(run))
            case "POST", "api", "v1", "jobs":
                return 200, encode({"JobId": replies.dlc_id(self._create())})
            case _, "api", _, "jobs", "runs", verb:
                # Airflow puts the parameters of a GET in its body.
                return self._databricks(verb, decode(body) if body else dict(parse_qsl(query)))
            case "POST", "hook":
                self._counts.events += body.count(b'"specversion"')
                return 200, b"{}"
        return _UNKNOWN

    def _beast_run(self, run: str) -> bytes:
        if not self._poll(run):
            return replies.beast_run(run, b"RUNNING")
        return replies.beast_run(run, b"FAILED" if self._behaviour.log_bytes else b"COMPLETED", self._outputs)

    def _databricks(self, verb: str, query: dict[str, str]) -> Answer:
        match verb:
            case "submit":
                self._create()
                self._start_times.append(int(time.time() * 1000))
                return 200, encode({"run_id": len(self._start_times) * self._stride})
            case "get":
                return 200, self._databricks_run(int(query["run_id"]))
            case "get-output":
                return 200, b"{}"
            case "list":
                return 200, self._databricks_page(query)
        return _UNKNOWN

    def _databricks_page(self, query: dict[str, str]) -> bytes:
        if query.get("completed_only", "").lower() == "true":
            return b"{}"
        started = bisect_right(self._start_times, int(query.get("start_time_to", 2**63)))
        newest = int(query.get("page_token") or started * self._stride)
        too_old = bisect_left(self._start_times, int(query.get("start_time_from", 0))) * self._stride
        after = max(newest - min(int(query.get("limit", 20)), _LONGEST_DATABRICKS_PAGE), too_old)
        runs = [self._databricks_run(run) for run in range(newest, after, -1)]
        return replies.databricks_page(runs, after if after > too_old else None)

    def _databricks_run(self, run: int) -> bytes:
        ended = run % self._stride == 0 and self._poll(str(run))
        return replies.databricks_run(run, self._start_times[(run - 1) // self._stride], ended=ended)

    def _create(self) -> int:
        self._counts.creates += 1
        self._counts.last_create = time.monotonic()
        if self._ended_at:
            self._counts.handovers.append(self._counts.last_create - self._ended_at)
            self._ended_at = None
        return self._counts.creates

    def _poll(self, run: str) -> bool:
        """Note a look at the run, and tell whether it has ended."""
        now = time.monotonic()
        if last := self._last_poll.get(run):
            self._gaps.append(now - last)
        else:
            self._counts.runs_polled += 1
        self._last_poll[run] = now
        self._counts.polls += 1
        if self._behaviour.polls_to_end is None:
            return False
        self._polls[run] += 1
        if self._polls[run] == self._behaviour.polls_to_end:
            self._ended_at = now
        return self._polls[run] >= self._behaviour.polls_to_end

    def _take_timing(self) -> Timing:
        now = time.monotonic()
        gaps, self._gaps = self._gaps, []
        return Timing(gaps, [now - last for last in self._last_poll.values()], self._counts.calls)
