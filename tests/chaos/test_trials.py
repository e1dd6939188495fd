"""Short runs with real processes. How soon jobs are polled is left to `make chaos`, on a quiet machine."""

import pytest

from chaos.report import lines, passed
from chaos.scenario import FAULTS, Scenario
from chaos.trial import run_trial

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("needs_redis_server"), pytest.mark.timeout(300)]


def test_every_fault_at_once_breaks_no_promise(tmp_path):
    scenario = Scenario(jobs=200, kills=5, rounds=1, tick=0.5)
    result = run_trial(scenario, tmp_path)
    print(*lines(scenario, result), sep="\n")

    assert result.verdict.broken == {}
    assert result.accepted == 200
    assert set(result.strikes) == {*FAULTS, "kill_poller", "kill_worker", "kill_pool_child", "kill_beat"}


def test_plain_celery_loses_no_job_without_faults(tmp_path):
    result = run_trial(Scenario(jobs=30, kills=0, tick=0.5, faults=[], plain=True), tmp_path)

    assert (result.accepted, result.verdict.lost) == (30, [])


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("trial", "faults"),
    [
        ("night", ["lost_reply", "caught in a call"]),
        ("neighbours", ["poison_create", "poison_poll", "poison_reply", "poison_event"]),
        ("restore", ["redis_restore"]),
        ("full", ["redis_stays_full"]),
    ],
)
def test_each_other_trial_hits_its_mark_and_breaks_no_promise(tmp_path, trial, faults):
    scenario = Scenario(trial, jobs=100, kills=20, rounds=2)
    result = run_trial(scenario, tmp_path)
    print(*lines(scenario, result), sep="\n")

    assert {name: jobs for name, jobs in result.verdict.broken.items() if not name.startswith("slow")} == {}
    assert result.workflows == (8 if trial == "night" else 0)
    assert [fault for fault in faults if not result.hits[fault]] == []


@pytest.mark.parametrize(
    ("sabotage", "fault", "rounds"),
    [("lookup", "lost_reply", 12), pytest.param("lease", "freeze", 6, marks=pytest.mark.thorough)],
)
def test_without_a_safeguard_the_judge_finds_duplicates(tmp_path, sabotage, fault, rounds):
    scenario = Scenario(jobs=150, kills=0, rounds=rounds, tick=0.5, faults=[fault], sabotage=sabotage)
    result = run_trial(scenario, tmp_path)

    assert result.verdict.duplicate_runs
    assert not passed(scenario, result)


@pytest.mark.thorough
def test_without_the_release_the_judge_finds_objects_left(tmp_path):
    result = run_trial(Scenario(jobs=60, kills=0, tick=0.5, faults=[], sabotage="cleanup"), tmp_path)

    assert list(result.verdict.broken) == ["objects_left"]
