"""A rerun, or a second attach, drops none of its options in silence."""

import pytest

from jobworker import InvalidOption, KeyConflict
from jobworker.testing import Kit, running


@pytest.fixture
def kit():
    with Kit({"limits": {"customers": {"per": "customer", "max_active": 1}}}) as kit:
        yield kit


def test_a_rerun_has_its_new_labels_and_their_limit(kit):
    kit.script("etl", running())
    first = kit.client.submit("etl", {}, labels={"customer": "acme"})
    kit.client.submit("etl", {}, key="k", labels={"customer": "other", "old": "yes"}).cancel()
    job = kit.client.submit("etl", {}, key="k", on_existing="rerun", labels={"customer": "acme"})
    kit.drain()
    assert job.refresh().labels == {"customer": "acme"}
    assert "customer=acme" in job.waiting_for
    assert kit.client.list(labels={"customer": "acme"}) == [job, first]
    assert kit.client.list(labels={"old": "yes"}) == []
    assert not kit.client.store.inspection.run(repair=False).flaws


@pytest.mark.parametrize("delay", [None, 60])
def test_a_rerun_of_a_job_with_after_has_its_new_delay(kit, delay):
    first = kit.client.submit("etl", {})
    kit.client.submit("etl", {}, key="k", after=first, delay="5h").cancel()
    job = kit.client.submit("etl", {}, key="k", on_existing="rerun", after=first, delay=delay)
    waited = job.wait().started_at - first.refresh().ended_at
    assert waited.total_seconds() == pytest.approx(delay or 0, abs=1)


def test_a_run_that_is_attached_again_takes_a_key_but_not_a_second(kit):
    job = kit.client.attach("etl", 7)
    assert kit.client.attach("etl", 7, key="k") == job == kit.client.find("etl", key="k")
    assert kit.client.attach("etl", 7).key == "k"
    with pytest.raises(KeyConflict):
        kit.client.submit("etl", {}, key="k")
    with pytest.raises(KeyConflict, match="with the key 'k'"):
        kit.client.attach("etl", 7, key="another")
    assert kit.client.list() == [job]


@pytest.mark.parametrize("options", [{"when": "ended"}, {"retry_on": "infrastructure"}, {"repair": True}])
def test_attach_refuses_what_submit_does(kit, options):
    with pytest.raises(InvalidOption, match=r"needs after|without retries"):
        kit.client.attach("etl", 7, **options)
