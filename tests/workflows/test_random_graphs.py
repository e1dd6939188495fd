"""Over random graphs, failures and retries, no job starts early, needlessly or never."""

import random

import pytest

from jobworker.testing import failure, success

pytestmark = pytest.mark.slow


def random_workflow(kit, chance, whens):
    """Also gives how often each step fails, and all the steps upstream of each."""
    steps, failures, upstream = {}, {}, {}
    for name in "abcdefghij":
        after = chance.sample(list(steps), min(len(steps), chance.randint(0, 3)))
        connection, when = chance.choice(["etl", "ml"]), chance.choice(whens)
        steps[name] = {"connection": connection, "spec": {}, "after": after, "when": when}
        upstream[name] = set(after).union(*(upstream[other] for other in after))
        failures[name] = chance.choice([0, 0, 1, 2])
        outcomes = [failure(after=chance.randint(0, 9))] * failures[name]
        kit.script(connection, *outcomes, success(after=chance.randint(0, 9)), name=name)
    return kit.client.submit_workflow({"name": "random", "steps": steps}), failures, upstream


@pytest.mark.parametrize("seed", range(3))
def test_no_job_starts_early_twice_or_never(seed, kit):
    chance = random.Random(seed)
    flow, failures, upstream = random_workflow(kit, chance, ["succeeded"])
    for _ in range(20):
        kit.advance(chance.randint(1, 20))
        flow.retry()
    while flow.wait().state == "failed":
        flow.retry()

    succeeded = set()
    for change in kit.notifications:
        assert change.state != "submitting" or succeeded >= upstream[change.step]
        if change.state == "succeeded":
            succeeded.add(change.step)
    assert succeeded == set(upstream)
    assert {name: job.attempt - 1 for name, job in flow.jobs.items()} == failures


@pytest.mark.parametrize("seed", range(2))
def test_with_clean_ups_and_retries_of_any_job_each_last_run_follows_all_upstream(seed, kit):
    chance = random.Random(seed)
    flow, _, upstream = random_workflow(kit, chance, ["succeeded", "succeeded", "ended"])
    for _ in range(8):
        kit.advance(chance.randint(1, 20))
        ended = [job for job in flow.refresh().jobs.values() if job.state.ended]
        kit.client.retry_many(chance.sample(ended, min(len(ended), 1)))
    while flow.wait().state == "failed":
        flow.retry()

    active, last_start, last_end = set(), {}, {}
    for place, change in enumerate(kit.notifications):
        if change.state == "submitting":
            assert not active & upstream[change.step]
            last_start[change.step] = place
        if change.state.ended:
            active.discard(change.step)
            last_end[change.step] = place
        else:
            active.add(change.step)
    assert flow.state == "succeeded"
    assert all(last_end[other] < last_start[name] for name in upstream for other in upstream[name])


def expected_outcome(step, outcomes, behind_a_failure, numbers):
    """What the manual says, from how the steps before it have ended."""
    before = {outcomes[other] for other in step["after"]}
    if step["when"] in ("succeeded", "none_failed") and before & {"failed", "cancelled"}:
        return "cancelled"
    if step["when"] == "succeeded" and "skipped" in before:
        return "skipped"
    if step["when"] == "failed" and not behind_a_failure:
        return "skipped"
    if "if" in step and not (outcomes[first := step["after"][0]] == "succeeded" and numbers[first] > 0):
        return "skipped"
    return "failed" if step["spec"]["fails"] else "succeeded"


@pytest.mark.parametrize("seed", range(3))
def test_with_conditions_and_retries_each_step_ends_as_its_last_inputs_say(seed, kit):
    chance, steps = random.Random(seed), {}
    for name in "abcdefghij":
        after = chance.sample(list(steps), min(len(steps), chance.randint(1, 2)))
        when = chance.choice(["succeeded", "succeeded", "none_failed", "failed", "ended", "always"])
        fails = chance.random() < 0.2
        steps[name] = {"connection": "etl", "spec": {"fails": fails}, "after": after, "when": when}
        if after and chance.random() < 0.5:
            steps[name]["if"] = f"after.{after[0]}.state == 'succeeded' and after.{after[0]}.outputs.n > 0"
        runs = [success({"n": chance.randint(0, 1)}, after=chance.randint(0, 9)) for _ in range(9)]
        kit.script("etl", *([failure(after=5)] if fails else runs), name=name)
    steps["a"]["when"] = "succeeded"
    flow = kit.client.submit_workflow({"name": "random", "steps": steps})
    for _ in range(8):
        kit.advance(chance.randint(1, 20))
        ended = [job for job in flow.refresh().jobs.values() if job.state.ended]
        kit.client.retry_many(chance.sample(ended, min(len(ended), 1)))

    outcomes = {name: job.outcome for name, job in flow.wait().jobs.items()}
    numbers = {name: job.outputs().get("n") for name, job in flow.jobs.items()}
    for name, step in steps.items():
        behind_a_failure = any(outcomes[other] in ("failed", "cancelled") for other in step["after"])
        assert outcomes[name] == expected_outcome(step, outcomes, behind_a_failure, numbers), name
    assert flow.state == ("failed" if "failed" in outcomes.values() else "succeeded")
