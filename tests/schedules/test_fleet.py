import json
from datetime import datetime

from jobworker.processes import JOBWORKER
from tests.support.waiting import eventually


def test_two_beats_and_a_restart_fire_each_time_once(fleet, beast):
    fleet.connect("etl", beast)
    spec = beast.spec("${scheduled_time}")
    table = {"every": "1s", "missed": "all", "max_missed": 1000, "connection": "etl", "spec": spec}
    fleet.config["schedules"] = {"often": table}
    client = fleet.client

    first = [fleet.beat(), fleet.beat(), fleet.worker(), fleet.worker()]
    eventually(lambda: len(beast.runs) >= 3, timeout=60)
    for process in first:
        process.kill()
    before = len(client.list(limit=None))
    second = [fleet.beat(), fleet.worker()]
    eventually(lambda: len(client.list(state="succeeded", limit=None)) >= before + 4, timeout=60)
    for process in second:
        process.kill()

    jobs = client.list(labels={"schedule": "often"}, limit=None)[::-1]
    times = [datetime.fromisoformat(job.spec["jobName"]).timestamp() for job in jobs]
    assert times == [times[0] + number for number in range(len(jobs))]
    runs = [run.name for run in beast.runs.values()]
    assert len(set(runs)) == len(runs)

    as_json, plain = fleet.run(*JOBWORKER, "schedules", "--json"), fleet.run(*JOBWORKER, "schedules")
    assert (as_json.popen.wait(60), plain.popen.wait(60)) == (0, 0)
    shown = json.loads(as_json.log)
    assert client.get(shown["last_job"]).spec["jobName"] == shown["last_time"]
    assert datetime.fromisoformat(shown["next_time"]).timestamp() in (times[-1], times[-1] + 1)
    assert plain.log.split("\t")[:4] == ["often", "every 1s", shown["next_time"], shown["last_time"]]
