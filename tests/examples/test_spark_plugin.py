import re
import runpy

import pytest

from jobworker import InvalidSpec
from jobworker.simulators.service import FOREVER, Plan
from tests.examples.conftest import SPARK_PLUGIN
from tests.support.waiting import eventually

TestSpark = runpy.run_path(f"{SPARK_PLUGIN}/tests/test_conformance.py")["TestSpark"]


def test_jobs_succeed_fail_and_are_cancelled(rig, spark):
    rig.connect("spark", spark)
    spark.script("bad", Plan("failed"))
    spark.script("endless", Plan(duration=FOREVER))
    rig.start()
    jobs = rig.client.submit_many("spark", [spark.spec(name) for name in ("good", "bad", "endless")])
    eventually(lambda: jobs[2].refresh().state == "running")
    jobs[2].cancel()

    assert [job.wait(30).state for job in jobs] == ["succeeded", "failed", "cancelled"]


@pytest.mark.parametrize(("fault", "runs"), [("lost_reply", 1), ("lost_request", 0)])
def test_an_unknown_submit_stalls_for_an_operator(rig, spark, monkeypatch, fault, runs):
    rig.connect("spark", spark, settle_time=0, request_timeout=1)
    spark.inject(fault, on="create")
    asked = []
    monkeypatch.setattr("jobworker_spark.backend.SparkBackend.find", lambda _, attempt: asked.append(attempt))
    rig.start()
    job = rig.client.submit("spark", spark.spec("load"), retries=3, retry_delay=0)

    # These turns outlast the call's deadline and settle_time, after which a lookup would allow a repeat.
    eventually(lambda: len(asked) >= 6)
    assert (job.refresh().state, job.attempt) == ("submitting", 1)
    assert job.stalled_reason.count("cannot be asked") == 1
    assert re.search("broke off|gave no whole answer", job.stalled_reason)
    assert (spark.count("create"), len(spark.runs)) == (1, runs)
    assert rig.client.submit("spark", spark.spec("next")).wait(30).state == "succeeded"


def test_jobs_wait_while_the_master_is_on_standby(rig, spark):
    rig.connect("spark", spark)
    spark.standby = True
    rig.start()
    job = rig.client.submit("spark", spark.spec("load"))
    eventually(lambda: "STANDBY" in (job.refresh().stalled_reason or ""))
    spark.standby = False
    assert (job.wait(30).state, len(spark.runs)) == ("succeeded", 1)


def test_a_spec_without_a_main_class_is_refused_by_name(rig, spark):
    rig.connect("spark", spark)
    with pytest.raises(InvalidSpec, match="mainClass"):
        rig.client.submit("spark", {"appResource": "file:/opt/jobs.jar"})
