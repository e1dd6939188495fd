"""A private RabbitMQ node. It, its epmd and Erlang's distribution listen on loopback only."""

import json
import os
import secrets
import signal

import psutil

from jobworker.simulators.ports import free_port
from tests.support.fleet import Process
from tests.support.waiting import eventually

HOST = "127.0.0.1"
_READY = "Server startup complete"


class RabbitMQ:
    """`vhosts` gives each virtual host's default queue type."""

    def __init__(self, folder, vhosts):
        self._folder, self._port, self._password = folder, free_port(), secrets.token_hex()
        self._epmd_port = free_port()
        everything = dict.fromkeys(("configure", "read", "write"), ".*")
        definitions = {
            "users": [{"name": "jobs", "password": self._password, "tags": []}],
            "vhosts": [
                {"name": name, "metadata": {"default_queue_type": kind}} for name, kind in vhosts.items()
            ],
            "permissions": [{"user": "jobs", "vhost": name, **everything} for name in vhosts],
        }
        (folder / "definitions.json").write_text(json.dumps(definitions))
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {HOST}:{self._port}\n"
            f"distribution.listener.interface = {HOST}\n"
            f"load_definitions = {folder}/definitions.json\n"
        )
        self._environment = {
            **os.environ,
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self._epmd_port),
            # Also for the short-lived node that RabbitMQ starts in order to look for epmd.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            # Erlang's schedulers would spin, and starve the workers of a small machine.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
            "RABBITMQ_NODENAME": "jobs@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
        }
        self._epmd = self._node = None

    def url(self, vhost):
        return f"amqp://jobs:{self._password}@{HOST}:{self._port}/{vhost}"

    def start(self):
        if not self._epmd:
            command = ["epmd", "-address", HOST, "-port", str(self._epmd_port)]
            self._epmd = Process(command, self._environment, self._folder / "epmd.log")
            eventually(self._listening)
        self._node = Process(["rabbitmq-server"], self._environment, self._folder / "node.log")
        eventually(lambda: _READY in self._node.log or not self._node.alive, timeout=240)
        assert _READY in self._node.log, self._node.log
        assert self._listening() <= {HOST, "::1"}

    def shut_down(self):
        self._node.signal(signal.SIGTERM)
        self._node.popen.wait(60)

    def kill(self):
        self._node.kill()

    def close(self):
        for process in filter(None, (self._node, self._epmd)):
            process.kill()

    def _listening(self):
        ours = [psutil.Process(process.popen.pid) for process in (self._epmd, self._node) if process]
        ours += [child for parent in ours for child in parent.children(recursive=True)]
        return {each.laddr.ip for one in ours for each in one.net_connections() if each.status == "LISTEN"}
