"""A fan-out's scripts, with a worker that is killed or overtaken between any two of them."""

from unittest.mock import patch

import pytest

from jobworker.engine.fan_outs import advance_a_fan_out
from jobworker.store.fan_outs import item_ids
from jobworker.store.jobs import NewJob
from jobworker.store.scripts import Scripts

ITEMS = 120


class Killed(BaseException):
    pass


def store_step(bench, items=ITEMS):
    step = NewJob("load", step="load", fans_out=True, for_each=str([*range(items)]))
    bench.store.jobs.create("etl", [(step, [b"{}"])])


def work(bench):
    while advance_a_fan_out(bench.store) or bench.store.dependencies.work_off_notes():
        pass


def stored_items(bench):
    return {name[4:] for name in bench.dump() if name.startswith("job:")} - {"load"}


@pytest.mark.parametrize("scripts", range(1, 8))
def test_a_kill_after_any_script_makes_each_item_exactly_once(bench, scripts):
    store_step(bench)
    run, calls = Scripts.run, iter(range(1, 100))

    def run_and_die(self, call):
        result = run(self, call)
        if next(calls) == scripts:
            raise Killed
        return result

    with patch.object(Scripts, "run", run_and_die), pytest.raises(Killed):
        work(bench)
    bench.wait(11)
    work(bench)
    ids = item_ids(bench.record("load"))
    assert (len(ids), stored_items(bench)) == (ITEMS, set(ids))
    assert [bench.store.jobs.item(id)["item"] for id in ids] == [*range(ITEMS)]
    assert {bench.record(id).sequence for id in ids} == {2}


def test_a_worker_that_was_frozen_adds_no_item_to_a_cancelled_step_and_leaves_no_gap(bench):
    store_step(bench)
    advance_a_fan_out(bench.store)
    step = bench.store.fan_outs.claim().record
    bench.store.jobs.cancel("load")
    bench.store.fan_outs.make_items(step, 0, [*range(50)])
    bench.store.jobs.retry("load")
    bench.store.fan_outs.make_items(step, 50, [*range(50, 100)])
    assert stored_items(bench) == set()
    work(bench)
    assert stored_items(bench) == set(item_ids(step))


def test_a_list_that_redis_forgot_gives_the_same_marks_again(bench):
    batches = []
    for _ in range(2):
        bench.redis.delete(*(f"jobworker:bench:{name}" for name in [*bench.dump(), "-"]))
        store_step(bench, 2)
        work(bench)
        batches.append(stored_items(bench))
    assert batches[0] == batches[1] != set()


def test_an_item_that_is_made_again_after_a_restore_has_its_mark_looked_up_at_a_cancel(bench):
    store_step(bench, 2)
    bench.wait(60)
    bench.store.upkeep.sweep(retention=600, patience=2)
    work(bench)
    bench.store.jobs.cancel("load")
    work(bench)
    assert [bench.record(id).open_lookups for id in item_ids(bench.record("load"))] == [1, 1]


def flaws(bench, repair=False):
    return list(bench.store.inspection.run(repair=repair).flaws)


@pytest.mark.parametrize("lost", ["due:continue:dependents", "items:load", "an item"])
def test_the_inspection_finds_and_mends_a_fan_out_that_would_wait_for_ever(bench, lost):
    store_step(bench, 2)
    work(bench)
    assert flaws(bench) == []
    first, second = item_ids(bench.record("load"))
    bench.store.jobs.cancel(first)
    if lost == "an item":
        work(bench)
        lost = f"job:{second}"
    else:
        bench.store.jobs.cancel(second)
    bench.redis.delete(f"jobworker:bench:{lost}")
    assert flaws(bench, repair=True)
    work(bench)
    assert bench.record("load").state.ended
    assert flaws(bench) == []
