"""An idle lane sleeps and costs a tick nothing, and yet every lane with work is armed in time."""

from contextlib import closing

import pytest

from jobworker.config import read_config
from jobworker.engine import Engine
from jobworker.store.jobs import NewJob

HOUR = 3_600_000
PREFIX = "jobworker:bench:"
# Too many for the patrol to meet one of them soon, and for Redis to hand over in one page.
MANY = [f"etl-{number}" for number in range(150)]


def tick(bench, seconds=2):
    """Returns the wake-ups that it sends."""
    bench.wait(seconds)
    sent = len(bench.wakes)
    while bench.store.upkeep.arm_lanes(patience=seconds):
        pass
    bench.store.upkeep.sweep(retention=10**6, patience=seconds)
    return bench.wakes[sent:]


def lanes(wakes):
    return sorted(f"{wake.kind}:{wake.name}" for wake in wakes)


def follow(bench, connection, next_poll=HOUR):
    bench.store.jobs.create(connection, [(NewJob(connection, endpoint="here", remote_id="run"), [b"{}"])])
    lease = bench.turn("poll", connection)
    assert bench.store.polls.claim(lease, calls=1, bulk_size=1, early=0, fill=0).jobs
    bench.store.polls.reschedule(lease, {connection: next_poll})
    bench.store.lanes.end_turn(lease)


@pytest.fixture
def crowd(bench):
    bench.redis.sadd(PREFIX + "connections", *MANY)
    tick(bench)
    return bench


def worker_of(bench, connections, **limits):
    table = {"kind": "beast", "url": "http://127.0.0.1:1"}
    config = read_config({"connections": dict.fromkeys(connections, table), "limits": limits})
    return closing(Engine(config, bench.store))


@pytest.mark.parametrize("limits", [{}, {"all": {"max_active": 1000}}], ids=["plain", "under a limit"])
def test_idle_connections_add_nothing_to_a_tick(bench, limits):
    def traffic_of_ticks(connections):
        with worker_of(bench, connections, **limits) as engine:
            for _ in range(5):  # On a slow machine, one kick does not count the jobs of all connections.
                engine.kick()
            engine.sweep()
            bench.wakes.clear()
            bench.redis.config_resetstat()
            for _ in range(10):
                bench.wait(2)
                engine.sweep()
                engine.kick()
        assert bench.wakes == []
        stats = bench.redis.info("stats")
        return stats["total_commands_processed"], stats["total_net_output_bytes"]

    names = [f"etl-{number}" for number in range(400)]
    for name in names[:150]:
        follow(bench, name)
    before = traffic_of_ticks(names[:150])
    for name in names[150:]:
        follow(bench, name)
    after = traffic_of_ticks(names)
    assert after[0] < 1.3 * before[0]
    assert after[1] < 1.3 * before[1]


def test_a_poll_lane_sleeps_until_shortly_before_its_poll_and_is_punctual(crowd):
    follow(crowd, "etl-7", next_poll=60_000)
    due = crowd.now + 60_000
    sent = [(crowd.now, wake) for _ in range(30) for wake in tick(crowd)]
    [(at, wake)] = sent
    assert at + wake.countdown_ms == pytest.approx(due, abs=2)
    assert wake.countdown_ms <= 5000


def test_a_poll_lane_wakes_to_look_where_the_next_tick_may_come_too_late(bench):
    tick(bench, 30)
    bench.wakes.clear()
    follow(bench, "etl", next_poll=20_000)
    assert [wake.countdown_ms for wake in bench.wakes] == [0, 5000]


def test_lost_wake_ups_are_all_repeated_within_two_ticks(crowd):
    for name in MANY:
        crowd.store.jobs.create(name, [(NewJob(name), [b"{}"])])
    for _ in ("lost", "lost again"):
        assert set(lanes(tick(crowd) + tick(crowd))) == {f"submit:{name}" for name in MANY}


def test_the_polls_of_a_killed_worker_are_armed_when_its_lease_ends(crowd):
    crowd.store.jobs.create("etl-7", [(NewJob("job", endpoint="here", remote_id="run"), [b"{}"])])
    crowd.store.polls.claim(crowd.turn("poll", "etl-7", duration=9), calls=1, bulk_size=1, early=0, fill=0)
    assert [lanes(tick(crowd)) for _ in range(5)] == [[], [], [], [], ["poll:etl-7"]]


def test_a_connection_whose_max_active_grows_is_armed_at_the_next_tick(crowd):
    def publish(max_active):
        table = {"kind": "beast", "url": "http://127.0.0.1:1", "max_active": max_active}
        with closing(Engine(read_config({"connections": dict.fromkeys(MANY, table)}), crowd.store)) as engine:
            engine.kick()

    publish(1)
    for name in MANY[:10]:
        follow(crowd, name)
        crowd.store.jobs.create(name, [(NewJob(f"next-{name}"), [b"{}"])])
    assert tick(crowd) == []
    publish(2)
    assert lanes(tick(crowd)) == [f"submit:{name}" for name in MANY[:10]]


def test_the_patrol_finds_what_the_agenda_lacks(crowd):
    for name in MANY[:10]:
        crowd.store.jobs.create(name, [(NewJob(name), [b"{}"])])
    crowd.redis.delete(PREFIX + "agenda")
    crowd.wait(1)
    found = {lane for _ in range(8) for lane in lanes(tick(crowd))}
    assert found == {f"submit:{name}" for name in MANY[:10]}


def test_a_damaged_lane_stops_neither_the_other_lanes_nor_the_sweep(bench):
    with worker_of(bench, ["bad", "good"], all={"max_active": 10}) as engine:
        engine.kick()
        for name in ("bad", "good"):
            follow(bench, name, next_poll=60_000)
        bench.redis.set(PREFIX + "lane:submit:bad", "not a hash")
        bench.wait(58)
        bench.wakes.clear()
        engine.sweep()
    assert lanes(bench.wakes) == ["poll:bad", "poll:good"]


def test_new_work_is_armed_on_a_lane_that_lost_its_wake_up_and_then_its_work(crowd):
    crowd.store.jobs.create("etl-7", [(NewJob("first"), [b"{}"])])
    crowd.store.jobs.cancel("first")
    tick(crowd, 3)
    tick(crowd, 3)
    crowd.store.jobs.create("etl-7", [(NewJob("second"), [b"{}"])])
    assert crowd.redis.zscore(PREFIX + "agenda", "submit:etl-7")
    assert "submit:etl-7" in lanes(tick(crowd))
