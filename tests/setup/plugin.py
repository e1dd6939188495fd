from typing import Literal

from jobworker.backends.base import Backend
from jobworker.settings import ConnectionSettings, Secret


class OtherSettings(ConnectionSettings):
    password: Secret
    """Opens the door."""
    size: Literal["small", "large"]
    nodes: int


class OtherBackend(Backend):
    """A plugin with none of the optional methods."""

    Settings = OtherSettings

    def check(self, spec): ...

    def submit(self, submission): ...

    def poll(self, run): ...


TABLE = {"kind": "other", "url": "http://127.0.0.1:1", "password": "opensesame", "size": "small", "nodes": 1}
