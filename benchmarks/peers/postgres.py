"""A private Postgres, as a peer's store."""

import os
import shutil
import subprocess

from benchmarks.processes import HOST, Skipped, System
from jobworker.simulators.ports import free_port


def require_postgres() -> None:
    if not shutil.which("initdb"):
        raise Skipped("Postgres' initdb is not on PATH")


def start_postgres(system: System, *settings: str) -> int:
    """Returns its port. The user `bench` needs no password."""
    port, data = free_port(), str(system.folder / "data")
    user = "nobody" if os.geteuid() == 0 else None  # Postgres does not run as root
    if user:
        shutil.chown(system.folder, user)
    initdb = ["initdb", "--no-sync", "--auth=trust", "--username=bench", "--encoding=UTF8", data]
    subprocess.run(initdb, user=user, cwd=system.folder, check=True, stdout=subprocess.DEVNULL)
    server = ["postgres", "-D", data, "-h", HOST, "-p", str(port), "-k", ""]
    system.start("store", [*server, *(f"--{setting}" for setting in settings)], user=user)
    system.until("Postgres", lambda: "ready to accept" in (system.folder / "store.log").read_text())
    # A kill would leave its shared memory behind.
    stop = ["pg_ctl", "stop", "--silent", "--mode=immediate", "-D", data]
    system.cleanup.callback(subprocess.run, stop, user=user, cwd=system.folder)
    return port
