"""`doctor --store --repair` finds lost lines and places, and has them built anew from the records."""

import pytest

FAIR = {"fair_by": "team"}


@pytest.fixture
def busy(cluster):
    """Two jobs run, and six wait for their customer or for the limit of all."""
    cluster.configure(
        {"etl": FAIR, "ml": FAIR}, all={"max_active": 2}, each={"per": "customer", "max_active": 1}
    )
    for connection, customer in zip(("etl", "ml") * 2, "abcd", strict=True):
        cluster.submit(connection, 2, customer=customer, team=connection)
    return cluster.work().tick().work()


def lose(cluster, family):
    cluster.bench.redis.delete(*cluster.bench.redis.keys(f"jobworker:bench:{family}"))


def test_a_repair_changes_nothing_that_is_sound(busy):
    before = busy.bench.dump()
    assert busy.store.inspection.run(repair=True).flaws == {}
    assert busy.bench.dump() == before


@pytest.mark.parametrize(
    "family", ["places:*", "placed:*", "pool:*", "shares:*", "heads:*", "line:*", "lines", "lined:*"]
)
def test_every_job_runs_within_its_limits_after_a_repair(busy, family):
    lose(busy, family)
    assert "miscounted" in busy.store.inspection.run(repair=False).flaws
    busy.store.inspection.run(repair=True)
    busy.tick().work()
    assert busy.store.inspection.run(repair=False).flaws == {}

    while busy.active:
        assert len(busy.active) <= 2
        assert set(busy.running("customer").values()) == {1}
        busy.finish()
    assert sorted(busy.started) == sorted(busy.labels)
    assert not [name for name in busy.bench.dump() if name.startswith(("place", "line", "pool", "wipe"))]


# The cursor is a scan's last, and comes from another run of Redis or from the first version.
@pytest.mark.parametrize("cursor", [None, f"0123abcd:{2**64 - 1}", 2**64 - 1])
def test_a_place_whose_job_has_ended_is_found_and_freed_also_across_a_restart(busy, cursor):
    lose(busy, "placed:*")
    ended = set(busy.active)
    assert busy.finish(2).active == []
    assert busy.store.inspection.run(repair=False).flaws == {"miscounted": ended}
    busy.store.inspection.run(repair=True)
    if cursor:
        assert busy.bench.redis.set("jobworker:bench:wipe", cursor, xx=True)
    assert len(busy.tick().work().active) == 2
