"""A program that uses its clients, forks as a web server does, and prints what each process then reads."""

import asyncio
import ctypes
import json
import os
import signal
import sys
import threading
import time

from jobworker import AsyncClient, Client
from jobworker.store import Wake

how, config = sys.argv[1], json.loads(sys.argv[2])
client, async_client = Client(config), AsyncClient(config)
service = client.service("spark")


async def cancel_while_watching(name):
    job = await async_client.submit("spark", {"jobName": name}, name=name)
    async for _ in async_client.watch([job], timeout=20):
        await job.cancel()
    return [job.name] if job.state == "cancelled" else []


def use(name):
    client._wake([Wake("submit", "spark", name)])
    answers = [service.logs(name) for _ in range(5)] + [client.service("spark").logs(name)]
    answers.append(asyncio.run(cancel_while_watching(name)))
    os.write(1, f"{name} {all(answer == [name] for answer in answers)}\n".encode())


def hold_locks():
    """As other threads of a server may, at the moment of its fork."""
    from jobworker import redaction

    [rate_limiter] = client.connections.backend("spark").http.gate._limiters
    with redaction._lock, client._app_lock, rate_limiter._lock:
        holding.set()
        forked.wait()


use("parent")
holding, forked = threading.Event(), threading.Event()
threading.Thread(target=hold_locks, daemon=True).start()
holding.wait()
# Without Python's own clean-up, a thread that is running at the fork can break the child's interpreter.
while any(thread.name == "jobworker-listener" for thread in threading.enumerate()):
    time.sleep(0.01)
time.sleep(0.05)

children = []
for number in range(3):
    if not (pid := os.fork() if how == "python" else ctypes.PyDLL(None).fork()):
        signal.alarm(40)
        use(f"child-{number}")
        if number:  # the other exits without closing
            client.close()
            asyncio.run(async_client.close())
        sys.exit()
    children.append(pid)
forked.set()
statuses = [os.waitpid(pid, 0)[1] for pid in children]
use("parent")
sys.exit(any(statuses))
