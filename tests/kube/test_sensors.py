from jobworker.simulators.service import Plan
from tests.kube.conftest import only_simulated
from tests.support.waiting import eventually


@only_simulated
def test_a_sensor_keeps_only_the_object_of_its_last_poke(cluster, client, admin):
    cluster.plan = Plan(duration=0, outcome="failed")
    job = client.submit("k8s", cluster.spec("look"), poke_interval=0.05)
    eventually(lambda: job.refresh().attempt >= 4)
    job.cancel().wait(30)
    kept = {attempt.remote_id.rpartition("/")[2] for attempt in job.attempts() if attempt.remote_id}
    assert len(kept) <= 2
    eventually(lambda: {found["metadata"]["name"] for found in admin.all("jobs")} <= kept)
