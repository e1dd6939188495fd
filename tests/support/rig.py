"""The engine in threads of the test's own process, with timers in place of Celery."""

import threading
from contextlib import suppress

from jobworker import Client, StoreUnavailable
from jobworker.config import load_config
from jobworker.engine import Engine
from jobworker.store import Store

QUICK = {"poll_interval": 0.05, "request_timeout": 5, "settle_time": 0.3, "rate_limit": 5000}


class Rig:
    """Set `config`, use `client`, and `start` as many workers as the test needs."""

    def __init__(self, redis, namespace):
        self.redis = redis
        self.config = {"namespace": namespace, "tick": 0.05, "lease": 10, "connections": {}, "sinks": {}}
        self.store = Store(redis, namespace, self._send)
        self.wakes = []
        self.engines = []
        self._clients = []
        self._threads = []
        self._closed = threading.Event()

    def connect(self, name, simulator, **settings):
        self.config["connections"][name] = {**simulator.settings(), **QUICK, **settings}

    def sink(self, name, receiver, **settings):
        self.config["sinks"][name] = {**receiver.settings(), **settings}

    @property
    def client(self):
        self._clients.append(Client(self.config, store=self.store))
        return self._clients[-1]

    def engine(self):
        """A worker that does only what the test tells it to."""
        return Engine(load_config(self.config), self.store)

    def start(self):
        engine = self.engine()
        engine.kick()
        self.engines.append(engine)
        self._spawn(self._tick, engine)
        return engine

    def retire(self, engine):
        self.engines.remove(engine)
        engine.stop()

    def stored_keys(self):
        prefix = f"jobworker:{self.config['namespace']}:"
        return {key.decode().removeprefix(prefix) for key in self.redis.scan_iter(prefix + "*")}

    def close(self):
        self._closed.set()
        for engine in self.engines:
            engine.stop()
        for thread in self._threads:
            thread.join()
        for closable in (*self.engines, *self._clients):
            closable.close()

    def _tick(self, engine):
        while not self._closed.wait(engine.config.tick) and engine in self.engines:
            with suppress(StoreUnavailable):
                engine.sweep()
                engine.kick()

    def _send(self, wakes):
        self.wakes.extend(wakes)
        if self.engines and not self._closed.is_set():
            for wake in wakes:
                self._spawn(self._receive, wake)

    def _receive(self, wake):
        if not self._closed.wait(wake.countdown_ms / 1000):
            for engine in [engine for engine in self.engines if engine.serves(wake)][:1]:
                with suppress(StoreUnavailable):
                    engine.take_turn(wake)

    def _spawn(self, work, argument):
        thread = threading.Thread(target=work, args=(argument,), daemon=True)
        thread.start()
        self._threads.append(thread)
