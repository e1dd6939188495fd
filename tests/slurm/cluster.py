"""A real Slurm of one node, from Debian's packages.

Its daemons listen on every address, so they get a network of their own with only a loopback. They also
get their own process ids, so every daemon and job ends with the first process, which ends with the tests'.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

from tests.support.namespaces import APART, PATH
from tests.support.waiting import eventually

USER = "daemon"  # Not root, whose holds are an administrator's. Every Debian has it.
# Slurm's resolver ignores 127.0.0.1 when it asks whether there is any IPv4.
_FIRST_PROCESS = """
hostname localhost && ip link set lo up && ip address add 127.0.0.2/8 dev lo || exit
munged --force --socket="$PWD/munge" --key-file=key --log-file="$PWD/munged.log" \
    --pid-file="$PWD/munged.pid" --seed-file="$PWD/seed" || exit
while read -r daemon; do $daemon -D >>daemons.log 2>&1 & done
"""


@cache
def what_is_lacking():
    for program in ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare"):
        if not shutil.which(program, path=PATH):
            return f"{program}, which `make test-real` installs"
    if os.geteuid() or subprocess.run([*APART, "true"], capture_output=True, check=False).returncode:
        return "root, and leave to make namespaces"
    return None


def _configuration(folder):
    # The node has more CPUs on paper than the machine, so that no test waits for another's jobs.
    return f"""
        ClusterName={folder.name.replace("_", "-")}
        SlurmctldHost=localhost
        NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=64
        SlurmdParameters=config_overrides
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
        PartitionName=usual Nodes=node MaxTime=30 Default=YES
        PartitionName=urgent Nodes=node PriorityTier=2
        PreemptType=preempt/partition_prio
        PreemptMode=REQUEUE
        ProctrackType=proctrack/linuxproc
        KillWait=5
        MessageTimeout=30
        MailProg=/bin/true
        AuthInfo=socket={folder}/munge
        JobCompType=jobcomp/filetxt
        JobCompLoc={folder}/completed
        StateSaveLocation={folder}/controller
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdSpoolDir={folder}/node
        SlurmdPidFile={folder}/slurmd.pid
    """


class Cluster:
    def __init__(self, more=""):
        self.folder = Path(tempfile.mkdtemp(prefix="slurm"))  # pytest's own are closed to other users.
        self.folder.chmod(0o755)
        self.conf = self.folder / "slurm.conf"
        self.conf.write_text(_configuration(self.folder) + more + "\n")
        # Version 2 of cgroups needs systemd, and before Slurm 24 they could not be turned off.
        is_old = _output_of(["slurmd", "-V"]).split()[-1] < "24"
        (self.folder / "cgroup.conf").write_text(f"CgroupPlugin={'cgroup/v1' if is_old else 'disabled'}\n")
        (self.folder / "key").touch(0o600)
        (self.folder / "key").write_bytes(os.urandom(64))
        for name in ("controller", "node"):
            (self.folder / name).mkdir()
        self._namespaces = subprocess.Popen(
            [*APART, "sh", "-c", _FIRST_PROCESS],
            cwd=self.folder,
            env={"PATH": PATH, "SLURM_CONF": str(self.conf)},
            stdin=subprocess.PIPE,
            bufsize=0,
        )
        # `unshare` itself is in the new network. Until it is, nothing may be sent through it.
        eventually((self.folder / "munge").exists)
        self.enter = ["nsenter", f"--target={self._namespaces.pid}", "--net", "--uts"]
        self._start_controller()
        self._start("slurmd -N node")
        self.await_node()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._namespaces.stdin.close()
        self._namespaces.wait(30)
        shutil.rmtree(self.folder, ignore_errors=True)

    def new_home(self):
        home = Path(tempfile.mkdtemp(prefix="home", dir=self.folder))
        shutil.chown(home, USER, USER)
        return home

    def via(self, home, **variables):
        user = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
        variables = {"PATH": PATH, "HOME": home, "SLURM_CONF": self.conf} | variables
        return [
            *self.enter,
            *user,
            "env",
            "-C",
            "/",
            *(f"{name}={value}" for name, value in variables.items()),
        ]

    def impatient_via(self, home):
        """Its commands give up on the controller after two seconds."""
        (home / "slurm.conf").write_text(
            self.conf.read_text().replace("MessageTimeout=30", "MessageTimeout=2")
        )
        return self.via(home, SLURM_CONF=home / "slurm.conf")

    def as_user(self, *command):
        return _output_of([*self.via("/"), *command])

    def as_admin(self, *command):
        return _output_of([*self.enter, "env", f"SLURM_CONF={self.conf}", *command])

    def show(self, job_id, field):
        """Empty once the job is forgotten."""
        listed = self.as_admin("squeue", "--states=all", "--noheader", f"--Format=JobID:|,{field}:")
        return dict(line.split("|", 1) for line in listed.splitlines()).get(job_id, "")

    def jobs_named(self, name):
        """The state of each, by id."""
        listed = self.as_admin("squeue", "--states=all", "--noheader", f"--name={name}", "--format=%i %T")
        return dict(map(str.split, listed.splitlines()))

    def completed(self):
        """The controller's own record of every job that has ended."""
        lines = (self.folder / "completed").read_text().splitlines()
        return [dict(word.partition("=")[::2] for word in line.split()) for line in lines]

    def await_node(self):
        eventually(lambda: "State=IDLE " in self.as_admin("scontrol", "show", "node"), pause=0.05)

    @contextmanager
    def controller_frozen(self):
        controller = self._controller()
        controller.suspend()
        try:
            yield
        finally:
            controller.resume()

    @contextmanager
    def controller_away(self, *, forgets=False):
        controller = self._controller()
        self.as_admin("scontrol", "shutdown", "slurmctld")
        eventually(lambda: not controller.is_running() or controller.status() == "zombie")
        try:
            yield
        finally:
            for state in (self.folder / "controller").glob("job_state*") if forgets else ():
                state.unlink()
            self._start_controller()

    def _start(self, daemon):
        self._namespaces.stdin.write(f"{daemon}\n".encode())

    def _start_controller(self):
        self._start("slurmctld")
        eventually(lambda: self.as_admin("ss", "-Hltn", "sport = :6817"), pause=0.05)

    def _controller(self):
        [first] = psutil.Process(self._namespaces.pid).children()
        return next(
            each for each in first.children() if each.name() == "slurmctld" and each.status() != "zombie"
        )


def _output_of(command):
    done = subprocess.run(command, env={"PATH": PATH}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
