from tests.shell.test_jobs import runs_in
from tests.support.waiting import eventually


def test_a_sensor_keeps_only_the_directory_of_its_last_poke(rig, tmp_path):
    rig.start()
    spec = {"script": 'echo "poke $JOBWORKER_ATTEMPT"; [ "$JOBWORKER_ATTEMPT" = 5 ]'}
    job = rig.client.submit("here", spec, poke_interval=0.05)
    assert list(job.logs(follow=True))[-1] == "poke 5"
    assert (job.state, list(job.logs(attempt=4))) == ("succeeded", ["poke 4"])
    kept = sorted(attempt.remote_id for attempt in job.attempts())
    assert len(kept) == 2
    eventually(lambda: runs_in(tmp_path) == kept)
