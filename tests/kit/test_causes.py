"""Finding jobs by why they failed."""

import asyncio

import pytest

from jobworker import AsyncClient, InvalidOption
from jobworker.testing import failure, success


def test_jobs_are_found_and_retried_by_a_part_of_their_cause(kit):
    client = kit.client
    kit.script("etl", failure("read failed: S3AccessDenied (403)", code="RUN_ERROR"), name="denied")
    kit.script("etl", failure("out of memory", code="OOM"), name="other")
    denied, other = (client.submit("etl", {}, name=name) for name in ("denied", "other"))
    kit.drain()
    for text in ("s3accessdenied", " RUN_ERR ", "(403)"):
        assert client.list(cause=text) == client.page(search=text).jobs == [denied]
    assert (client.list(cause="remote"), client.list(cause="other")) == ([other, denied], [])
    assert asyncio.run(AsyncClient().list(cause="oom")) == [other]
    assert client.report(cause="oom").total.jobs == 1
    for blank in ({"cause": ""}, {"search": " "}):
        with pytest.raises(InvalidOption, match="is empty"):
            client.retry_many(**blank)
    assert client.retry_many(cause="S3AccessDenied").jobs == [denied]


def test_an_earlier_attempt_is_found_by_its_run_and_by_its_row_of_the_report(kit):
    client = kit.client
    kit.script("etl", failure("no", code="A/B"), success(), name="mended")
    kit.script("etl", failure("A/B, it says", code="A/B_TOO"), name="other")
    mended = client.submit("etl", {}, name="mended", retries=1, retry_delay=0)
    client.submit("etl", {}, name="other")
    kit.drain()
    first, second = mended.refresh().attempts()
    assert first.remote_id != second.remote_id
    assert client.list(search=first.remote_id) == client.list(failed_with="A/B") == [mended]
    assert mended not in client.list(cause="A/B")
    assert [len(client.list(failed_with=row.group)) for row in client.report("cause").rows] == [1, 1]
