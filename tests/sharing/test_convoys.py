"""Pools that are full by turns cost no more among many shares or values than among few, and stay fair."""

import random
from typing import NamedTuple

import pytest

from tests.sharing.conftest import Cluster
from tests.store.bench import Bench

FAIR = {"fair_by": "customer"}
BOTH = {"both": {"max_active": 3}}
A_AND_B = {name: {"labels": {name: "1"}, "max_active": 2} for name in "ab"}
A, B, EU = {"a": "1"}, {"b": "1"}, {"region": "eu"}


def each(label, size):
    return {label: {"per": label, "max_active": size}}


class Scene(NamedTuple):
    etl: dict
    limits: dict
    rivals: list
    """The labels of jobs on ml that each fill one pool. The customers' jobs, on etl, have them all."""


SCENES = {
    "values at a connection and a limit": Scene({"max_active": 2}, BOTH | each("customer", 1), [{}]),
    "shares at a connection and a limit": Scene({"max_active": 2, **FAIR}, BOTH, [{}]),
    "values at two limits": Scene({}, A_AND_B | each("customer", 1), [A, B]),
    "shares at a connection and two limits": Scene({"max_active": 1, **FAIR}, A_AND_B, [A, B]),
    "shares at a connection and a value": Scene({"max_active": 2, **FAIR}, each("region", 3), [EU]),
    "values at a value and a limit": Scene({}, each("region", 2) | A_AND_B | each("customer", 1), [EU, A]),
    "values of a larger limit": Scene({"max_active": 2}, each("region", 3) | each("customer", 9), [EU]),
}


def crowd(cluster, customers, connection="etl", **labels):
    return [cluster.submit(connection, customer=str(number), **labels)[0] for number in range(customers)]


def commands_a_start(cluster, scene, customers):
    dice = random.Random(1)
    cluster.configure({"etl": scene.etl, "ml": {}}, **scene.limits)
    crowd(cluster, customers, **{name: value for rival in scene.rivals for name, value in rival.items()})

    def replace_jobs(how_many):
        for _ in range(how_many):
            if dice.random() < 0.5:
                cluster.submit("ml", priority=1, **dice.choice(scene.rivals))
            labels = cluster.labels[dice.choice(cluster.work().active)]
            cluster.finish(**labels)
            if "customer" in labels:
                cluster.submit(**labels)
        return cluster.bench.redis.info("stats")["total_commands_processed"], len(cluster.started)

    (commands, starts), (more_commands, more_starts) = replace_jobs(10), replace_jobs(30)
    return (more_commands - commands) / (more_starts - starts)


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_a_start_takes_no_more_commands_when_more_wait(own_redis, scene):
    costs = []
    for customers in (30, 90):
        with Bench(own_redis) as bench:
            costs.append(commands_a_start(Cluster(bench), scene, customers))
    assert costs[1] <= 1.05 * costs[0]


@pytest.mark.parametrize("fair", [FAIR, {}])
def test_a_crowd_keeps_its_order_and_leaves_no_key(cluster, fair):
    cluster.configure({"etl": {"max_active": 2, **fair}, "ml": {}}, **BOTH, **each("customer", 1))
    ids = crowd(cluster, 30)
    cluster.submit("ml", 3)
    cluster.served = ["ml"]
    cluster.work().served = None
    assert "a place in limit both, where 3 of 3" in cluster.work().waiting_for(ids[-1])
    assert {limit.name: limit.waiting for limit in cluster.client.limits()}["both"] == 30

    assert cluster.finish(33).started[3:] == ids
    families = ("convoys", "demand", "shares", "heads", "pool", "line", "reserved", "crowded", "limit-use")
    assert not [name for name in cluster.bench.dump() if name.startswith(families)]


def test_a_place_goes_by_a_shares_use_of_the_whole_limit(cluster):
    cluster.configure({"etl": FAIR, "ml": FAIR}, **BOTH)
    cluster.submit("ml", customer="0"), cluster.submit("ml", customer="1"), cluster.submit("ml")
    ids = crowd(cluster.work(), 20)
    assert cluster.work().finish(customer="1").active[-1] == ids[1]
    assert cluster.finish(connection="etl").active[-1] == ids[2]
    assert cluster.finish(customer="0").active[-1] == ids[0]


def test_a_crowd_under_two_limits_is_not_starved_by_jobs_under_one(cluster):
    cluster.configure({"etl": {}, "ml": {}}, **A_AND_B, **each("customer", 1))
    cluster.submit("ml", 2, **A), cluster.submit("ml", 2, **B)
    ids = crowd(cluster.work(), 20, **A, **B)
    cluster.submit("ml", 100, **A), cluster.submit("ml", 100, **B)
    assert set(ids) <= set(cluster.finish(100).started)


def test_a_place_is_kept_for_a_crowd_only_while_its_other_limit_may_have_room(cluster):
    cluster.configure({"etl": {}, "ml": {}}, **A_AND_B, **each("customer", 1))
    crowd(cluster, 20, **A, **B), cluster.submit("ml", 2, **A), cluster.submit("ml", 2, **B)
    cluster.served = ["ml"]
    cluster.work().served = None
    cluster.work().submit("ml", 5, **A)
    assert cluster.finish(2, **A).running("a")["1"] == 1
    cluster.client.set_limit("b", 0)
    assert cluster.tick().work().running("a")["1"] == 2


def test_a_lost_convoy_is_found_and_built_anew(cluster):
    cluster.configure({"etl": FAIR}, **BOTH)
    ids = crowd(cluster, 20)
    cluster.work().bench.redis.delete("jobworker:bench:convoys")
    assert "miscounted" in cluster.store.inspection.run(repair=True).flaws
    assert cluster.tick().work().finish(20).started == ids
    assert not [name for name in cluster.bench.dump() if name.startswith(("convoys", "demand", "shares"))]
