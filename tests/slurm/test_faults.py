"""A cluster that loses nodes, forgets jobs, or does not answer."""

from contextlib import suppress

import pytest

from jobworker.errors import Unavailable, Unreachable
from tests.slurm.cluster import Cluster
from tests.slurm.conftest import Login
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow
EXITS_WITH_0_IF_STOPPED = "trap 'exit 0' TERM"


def await_ending_unseen(cluster, *runs):
    active = ("PENDING", "RUNNING", "COMPLETING")
    eventually(lambda: not any(cluster.show(run.id, "State") in active for run in runs), 90, pause=0.2)


def impatient_worker(login):
    backend = login.another_worker(via=login.cluster.impatient_via(login.folder))
    for _ in range(10):  # A busy machine may miss its deadline.
        with suppress(Unavailable):
            backend.verify()
    return backend


def verdict(login, run):
    status = login.ending(run)
    return status.state, status.code, status.code in login.backend.infrastructure_codes


def test_node_failure_and_preemption_are_infrastructure_also_once_forgotten(own_cluster):
    login = Login(own_cluster)
    preempted = login.running(EXITS_WITH_0_IF_STOPPED)
    urgent = login.running(EXITS_WITH_0_IF_STOPPED, sbatch=["--partition=urgent", "--ntasks=64"])
    assert verdict(login, preempted) == ("failed", "PREEMPTED", True)
    own_cluster.as_admin("scontrol", "update", "NodeName=node", "State=DOWN", "Reason=broken")
    assert verdict(login, urgent) == ("failed", "NODE_FAIL", True)
    with own_cluster.controller_away(forgets=True):
        pass
    assert verdict(login, preempted) == ("failed", "PREEMPTED", True)
    assert verdict(login, urgent) in [("failed", code, True) for code in ("NODE_FAIL", "HOST_LOST")]


@pytest.mark.parametrize("polled", ["while it waits", "after it has been started again"])
def test_a_requeued_job_does_not_run_twice(login, cluster, polled):
    run = login.running(f"echo started >>starts; {EXITS_WITH_0_IF_STOPPED}")
    cluster.as_admin("scontrol", "update", f"JobId={run.id}", "Requeue=1")
    cluster.as_admin("scontrol", "requeue", run.id)
    if polled != "while it waits":
        eventually(lambda: cluster.show(run.id, "State") == "PENDING", pause=0.1)
        cluster.as_admin("scontrol", "update", f"JobId={run.id}", "StartTime=now")
        await_ending_unseen(cluster, run)
    assert verdict(login, run) == ("failed", "REQUEUED", True)
    assert cluster.show(run.id, "State") != "PENDING"
    assert (login.folder / "starts").read_text() == "started\n"


@pytest.mark.timeout(240)
def test_no_ending_is_lost_past_min_job_age(needs_slurm):
    with Cluster("MinJobAge=2") as cluster:
        login = Login(cluster)
        good = login.launch(script="""echo '{"rows": 42}' >"$JOBWORKER_OUTPUTS" """)
        bad = login.launch(script="echo no such table; exit 3")
        never_ran = login.launch(command=["true"], sbatch=["--begin=now+1hour"])
        lost = login.launch(script="kill -KILL $PPID")  # As a node that loses power, it leaves no word.
        cancelled = login.running(EXITS_WITH_0_IF_STOPPED)
        late = login.running(EXITS_WITH_0_IF_STOPPED, sbatch=["--time=1"])
        # Slurm looks at time limits twice a minute, so this is the longest wait of these tests.
        cluster.as_admin("scontrol", "update", f"JobId={late.id}", "EndTime=now+1")
        cluster.as_user("scancel", never_ran.id, cancelled.id)
        runs = [good, bad, never_ran, cancelled, lost, late]
        eventually(lambda: not cluster.as_admin("squeue", "--states=all", "--noheader"), 180, pause=0.5)

        assert {job["JobId"]: job["JobState"] for job in cluster.completed()}[late.id] == "TIMEOUT"
        assert [verdict(login, run) for run in runs] == [
            ("succeeded", None, False),
            ("failed", "EXIT_3", False),
            ("cancelled", None, False),
            ("cancelled", "CANCELLED", False),
            ("failed", "HOST_LOST", True),
            ("timed_out", "TIMEOUT", False),
        ]
        assert login.backend.outputs(good, login.ending(good)) == {"rows": 42}
        assert login.backend.cause(bad, login.ending(bad)) == "exit status 3: no such table"
        assert login.backend.cause(late, login.ending(late)) == "Slurm ended the job at its time limit\nready"


def test_a_socket_that_timed_out_made_the_job_and_the_next_call_finds_it(own_cluster):
    login = Login(own_cluster)
    first = impatient_worker(login)
    submission = login.prepare(script="echo started >>starts")
    with own_cluster.controller_frozen(), pytest.raises(Unavailable, match="Socket timed out") as raised:
        first.submit(submission)
    assert not isinstance(raised.value, Unreachable)

    [made] = eventually(lambda: own_cluster.jobs_named(submission.mark), pause=0.1)
    run = login.backend.submit(submission)
    login.backend.start(run)
    assert (run.id, login.ending(run).state) == (made, "succeeded")
    assert own_cluster.jobs_named(submission.mark) == {made: "COMPLETED"}


def test_a_controller_that_is_away_says_nothing_of_a_run_and_knows_it_afterwards(own_cluster):
    login = Login(own_cluster)
    run = login.running()
    hasty = impatient_worker(login)
    with (
        own_cluster.controller_away(),
        pytest.raises(Unavailable, match="Unable to contact slurm controller"),
    ):
        hasty.poll(run)
    assert login.backend.poll(run).state == "running"


def test_after_ids_have_begun_again_no_run_is_taken_for_another(own_cluster):
    login = Login(own_cluster)
    old = login.launch(script="exit 3")
    await_ending_unseen(own_cluster, old)
    with own_cluster.controller_away(forgets=True):
        pass
    new = login.backend.submit(login.prepare(command=["true"]))
    assert new.id == old.id
    login.backend.cancel(old)
    login.backend.start(old)
    assert login.backend.poll_many([old, new]) == {}
    assert (login.backend.poll(old).code, own_cluster.show(new.id, "Reason")) == ("EXIT_3", "JobHeldUser")
    assert login.backend.release_run(old) is None
    assert login.backend.poll(new).needs_start
