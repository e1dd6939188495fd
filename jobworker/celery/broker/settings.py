"""Celery's settings where the app is ours."""

import logging
import os
from typing import Any
from urllib.parse import quote, urlsplit

from kombu import Exchange, Queue

from jobworker.celery.compat.rabbitmq import taken_as_found
from jobworker.config import Config
from jobworker.config.local import LocalInstallation
from jobworker.config.urls import RedisAddress, is_redis, parse_redis_url
from jobworker.settings import SchedulerSettings
from jobworker.store.schema import LANES

log = logging.getLogger(__name__)

# The two ticks and `jobworker.run`.
_OTHER_TASKS = 3


def turns_at_once(config: Config) -> int:
    """A worker has a thread for each, so that no lane ever waits for another."""
    turns = {kind: rule.turns for kind, rule in LANES.items()}
    schedulers = sum(isinstance(sink, SchedulerSettings) for sink in config.sinks.values())
    of_connections = len(config.connections) * (turns["submit"] + turns["poll"] + turns["stop"])
    of_sinks = (len(config.sinks) + 1) * turns["deliver"] + schedulers * turns["steer"]  # One is Flower's.
    of_the_store = 4 * turns["continue"]  # Its lanes are for dependents, decisions, fan-outs and workflows.
    return of_connections + of_sinks + of_the_store + turns["resume"] + _OTHER_TASKS


def celery_settings(config: Config) -> dict[str, Any]:
    _warn_of_another_broker(config)
    return {
        **broker_settings(config),
        **_result_backend(config.result_backend or config.redis_url),
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "worker_consumer": "jobworker.celery.compat.passwords:PasswordMaskingConsumer",
        "accept_content": ["json"],
        "task_default_queue": config.queue,
        "task_queues": [taken_as_found(Queue(config.queue, Exchange(config.queue), config.queue))],
        "worker_concurrency": turns_at_once(config),
        "worker_enable_prefetch_count_reduction": False,
        "worker_send_task_events": True,
        # Ticks keep no state, so beat needs no file.
        "beat_scheduler": "celery.beat:Scheduler",
    }


def broker_settings(config: Config) -> dict[str, Any]:
    return _broker(config.broker_url or config.redis_url)


def warn_of_other_servers(app: Any, config: Config) -> None:
    """For a mounted app that leaves our queue to others. Nothing else would show that they are apart."""
    servers = {
        "broker_url": (
            app.conf.broker_url,
            broker_settings(config)["broker_url"],
            "would get no jobworker.run from this app, and send it no on_end",
        ),
        "result_backend": (
            app.conf.result_backend,
            _result_backend(config.result_backend or config.redis_url)["result_backend"],
            "would leave this app's results pending and its chords unfinished",
        ),
    }
    for key, (theirs, ours, effect) in servers.items():
        if theirs and isinstance(theirs, str) and _server(theirs) != _server(ours):
            log.warning(
                "this app's %s is not the one in jobworker's config, so `jobworker worker` %s. "
                "Set %s in the config to the app's, or have a worker of this app serve the queue %s.",
                *(key, effect, key, config.queue),
            )


def _server(url: str) -> tuple[object, ...]:
    """What tells one server from another, whatever the login, and whether or not defaults are written out."""
    parts = urlsplit(url.partition(";")[0])
    address = parts.netloc.rpartition("@")[2].replace("localhost", "127.0.0.1")
    return parts.scheme, address.removesuffix(":6379").removesuffix(":5672"), parts.path.strip("/") or "0"


def _warn_of_another_broker(config: Config) -> None:
    for variable in ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"):
        if (os.environ.get(variable) or None) not in (None, config.broker_url or config.redis_url):
            log.warning(
                "%s makes this process use another broker than the config's, to which clients send "
                "wake-ups. Unset it here, or set broker_url in the config to the same URL.",
                variable,
            )


def _broker(url: str) -> dict[str, Any]:
    if not is_redis(url):
        return {"broker_url": url}
    address = parse_redis_url(url)
    return {
        "broker_url": _celery_url(address, address.login),
        "broker_use_ssl": address.tls,
        "broker_transport_options": {
            "socket_keepalive": True,
            # By Celery's default, a worker whose connection goes silent takes no message for up to 51 s.
            "health_check_interval": address.timeouts["socket_timeout"],
            **address.timeouts,
            **_sentinels(address),
            # A worker that stops first waits this long for its last BRPOP, and `jobworker run` waits for it.
            **({"polling_interval": 0.2} if LocalInstallation.at(url) else {}),
        },
    }


def _result_backend(url: str) -> dict[str, Any]:
    if not is_redis(url):
        return {"result_backend": url}
    address = parse_redis_url(url)
    return {
        # Celery shows this setting to Flower with only the first of several passwords masked.
        "result_backend": _celery_url(address, login={}),
        "redis_backend_use_ssl": address.tls,
        "result_backend_transport_options": _sentinels(address),
        **{f"redis_{name}": value for name, value in (address.login | address.timeouts).items()},
    }


def _celery_url(address: RedisAddress, login: dict[str, str]) -> str:
    username, password = (quote(login.get(name, ""), safe="") for name in ("username", "password"))
    before_host = f"{username}:{password}@" if login else ""
    if address.socket_path:
        return f"redis+socket://{before_host}{quote(address.socket_path)}?virtual_host={address.db}"
    scheme = "sentinel" if address.master else "rediss" if address.tls else "redis"
    servers = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in address.hosts)
    return ";".join(f"{scheme}://{before_host}{server}/{address.db}" for server in servers)


def _sentinels(address: RedisAddress) -> dict[str, Any]:
    return (
        {"master_name": address.master, "sentinel_kwargs": address.sentinel_options} if address.master else {}
    )
