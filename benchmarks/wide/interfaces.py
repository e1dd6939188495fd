"""Asks for a feature through each interface, and counts the CPU of all who work for it."""

import asyncio
import inspect
import json
import resource
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from statistics import median

from benchmarks.console import Console, call
from benchmarks.plain_install import plain_python
from benchmarks.processes import Failed
from benchmarks.wide.features import Feature
from benchmarks.wide.world import World
from jobworker import AsyncClient

Action = Callable[[], object]

_KEYS_A_CALL = 100
_MOST_REPEATS, _ENOUGH_MS = 7, 300


class Interfaces:
    """`ways` has, by interface, what makes a feature's action. That is `None` where it lacks the feature."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._python = plain_python(world.folder / "venv")
        self._loop = world.cleanup.enter_context(asyncio.Runner()).get_loop()
        self._async_client = AsyncClient(world.client.config)
        world.cleanup.callback(lambda: self._loop.run_until_complete(self._async_client.close()))
        self._connection = world.cleanup.enter_context(Console(world).connect())
        self._pids = [*world.pids("web"), *world.pids("store")]
        self._key = f"jobworker:{world.client.config.namespace}:job:{world.job}"
        request = self._ms(lambda: self._request("GET /healthz"))
        start = partial(self._run, "-c", "import redis")
        self._empty = {
            "asyncio": self._ms(lambda: lambda: self._loop.run_until_complete(asyncio.to_thread(int))),
            "command": median(self._ms(lambda: start) for _ in range(_MOST_REPEATS)),
            "API": request,
            "console": request,
        }

    def costs(self, feature: Feature) -> dict[str, tuple[float, float]]:
        """By interface: the milliseconds of the feature, and of its floor."""
        world = self._world
        ways: dict[str, tuple[object, Callable[[], Action]]] = {
            "Python": (feature.python, lambda: partial(self._in_python, feature)),
            "asyncio": (
                feature.python,
                lambda: lambda: self._loop.run_until_complete(self._awaited(feature)),
            ),
            "command": (
                feature.command,
                lambda: partial(self._run, "-m", "jobworker", *words(feature.command)),
            ),
            "API": (
                feature.api,
                lambda: self._request(feature.api.replace(" ", " /api/v1"), feature.body(world)),
            ),
            "console": (feature.console, lambda: self._request(feature.console, feature.form(world) or None)),
        }

        def words(command: str) -> list[str]:
            return command.format(w=world).split()

        bare = self._ms(lambda: partial(self._read_records, feature.records(world)))
        prepare = partial(feature.prepare, world)
        costs = {name: self._ms(make, prepare) for name, (is_there, make) in ways.items() if is_there}
        work = costs.get("Python", bare)
        return {
            name: (ms, bare if name == "Python" else work + self._empty[name]) for name, ms in costs.items()
        }

    def _ms(self, make: Callable[[], Action], prepare: Action = lambda: None) -> float:
        """The median of all but the first time, which may load scripts or templates. A long one runs once."""
        samples = list[float]()
        while len(samples) <= _MOST_REPEATS and sum(samples) < _ENOUGH_MS:
            prepare()
            action, before = make(), self._cpu()
            action()
            samples.append(1000 * (self._cpu() - before))
        return median(samples[1:] or samples)

    def _cpu(self) -> float:
        # This is Linux's clock for a process's CPU. psutil counts in steps of 10 ms.
        servers = sum(time.clock_gettime(~pid << 3 | 2) for pid in self._pids)
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + servers + commands.ru_utime + commands.ru_stime

    def _read_records(self, count: int) -> None:
        for start in range(0, count, _KEYS_A_CALL):
            for text in self._world.redis.mget([self._key] * min(count - start, _KEYS_A_CALL)):
                json.loads(text)

    def _in_python(self, feature: Feature) -> None:
        assert feature.python
        result = feature.python(self._world.client, self._world)
        if feature.then and isinstance(result := getattr(result, feature.then)(), Iterator):
            list(result)

    async def _awaited(self, feature: Feature) -> None:
        assert feature.python
        result = await feature.python(self._async_client, self._world)
        if feature.then and inspect.isawaitable(result := getattr(result, feature.then)()):
            await result
        elif isinstance(result, AsyncIterator):
            _ = [each async for each in result]

    def _run(self, *arguments: str) -> None:
        command, folder = [self._python, *arguments], self._world.folder
        ended = subprocess.run(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        if ended.returncode:
            raise Failed(f"`{' '.join(arguments)}` gave {ended.returncode}: {ended.stderr[-500:]}")

    def _request(self, request: str, body: object = None) -> Action:
        self._connection.close()  # The server may have, during a long command.
        call(self._connection, "GET /healthz")
        return partial(call, self._connection, request.format(w=self._world), body)
