"""A store from before jobs knew their times, as that version wrote it. The file is never written again.

Three schedules had succeeded at 02:00 from 1 to 4 January 2020, and the first two of those nights are past
retention. A worker then died after it had stored the job of `plain` for the 5th, and another between the two
claims of a backfill of `keyed`.
"""

import json
from pathlib import Path

import pytest

from tests.schedules.test_table import at
from tests.store.old_stores import write_keys

pytestmark = pytest.mark.parametrize("rig", ["redis"], indirect=True)

STORED = json.loads(Path(__file__).with_name("before_the_seed.json").read_text(encoding="utf-8"))


@pytest.fixture(params=["etl", "renamed"])
def old(rig, databricks, request, tmp_path):
    write_keys(rig.redis, rig.config["namespace"], STORED)
    rig.connect(request.param, databricks)
    job, nightly = {"connection": request.param, "spec": {"job_id": 1}}, {"cron": "0 2 * * *"}
    (tmp_path / "night.json").write_text(json.dumps({"name": "night", "steps": {"load": job}}))
    rig.config["schedules"] = {
        "plain": job | nightly,
        "keyed": job | nightly | {"key": "load-${scheduled_date}"},
        "flow": nightly | {"workflow": str(tmp_path / "night.json")},
    }
    return rig


def fired_since(rig):
    jobs = [job for job in rig.client.list() if job.scheduled_time]
    return sorted(f"{job.labels['schedule']} {job.scheduled_time:%m-%d}" for job in jobs)


def actions(rig, name):
    return [planned.action for planned in rig.client.backfill(name, "2019-12-31", "2020-01-04", dry_run=True)]


def test_what_was_under_way_is_neither_doubled_nor_lost(old):
    for _ in range(2):
        old.engine().timetable.fire(at("2020-01-05T02:00:05Z"))
    assert fired_since(old) == ["flow 01-05", "keyed 01-05", "keyed 12-02"]
    assert old.client.backfills()["keyed"][3:7] == (4, 2, 2, 0)
    assert [report.last_time.day for report in old.client.schedules()] == [5, 5, 5]


def test_its_successes_count_before_and_after_they_are_dropped(old):
    assert actions(old, "plain") == ["rerun", *["leave"] * 4]
    assert actions(old, "keyed") == actions(old, "flow") == ["run", *["leave"] * 4]
    again = old.client.fire("plain", at="2019-12-31")
    assert (again.state, again.connection) == ("queued", *old.config["connections"])
    assert old.client.fire("plain", at="2019-12-31") == again

    while old.store.upkeep.sweep(retention=60, patience=1) or old.client.list(state="succeeded"):
        pass
    assert actions(old, "plain") == ["leave"] * 5
    assert actions(old, "keyed") == actions(old, "flow") == ["run", *["leave"] * 4]


@pytest.mark.parametrize("name", ["plain", "keyed", "flow"])
def test_a_schedule_can_run_after_its_successes(old, name):
    old.config["schedules"]["report"] = old.config["schedules"]["plain"] | {"after": name}
    jobs = [old.client.fire("report", at=day).refresh() for day in ("2020-01-01", "2020-01-04", "2019-11-01")]
    assert ["no job yet" in (job.waiting_for or "") for job in jobs] == [False, False, True]
    assert [job.state for job in jobs] == ["queued"] * 3
