"""Checks an installation, side by side. Only a repair of the store changes anything."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from jobworker.backends.http.settings import HttpSettings
from jobworker.cli.setup.configs import judge_configs
from jobworker.cli.setup.findings import UNBLOCK, Finding, judge_fleet, judge_server
from jobworker.cli.setup.inspection import judge_inspection, judge_totals
from jobworker.cli.setup.limits import judge_labels, judge_limits
from jobworker.cli.setup.rights import rights_checks
from jobworker.cli.setup.schedules import judge_schedules
from jobworker.config import Config, ConfigSource, plugins, read_config
from jobworker.errors import (
    Blocked,
    ConfigError,
    CredentialError,
    JobworkerError,
    NewerFormat,
    Refused,
    ScriptError,
    StoreUnavailable,
    Throttled,
    Unavailable,
)
from jobworker.redaction import excerpt, redact
from jobworker.settings import ConnectionSettings, Secret, SinkSettings
from jobworker.store import Store
from jobworker.store.connect import connect
from jobworker.store.failures import OlderFormat
from jobworker.store.server import read_server

Check = Callable[[], Iterator[Finding]]
SettingsT = TypeVar("SettingsT", ConnectionSettings, SinkSettings)

# A check may need several calls: a token's endpoint, the token, and the call itself.
_CALLS_A_CHECK = 3
_REMEDIES: dict[type[JobworkerError], str] = {
    Blocked: UNBLOCK,
    CredentialError: "Set or renew the credential, in its variable, file or profile, or by a new login.",
    Refused: "Check the credential's permissions, and the table's other keys.",
    Unavailable: "Check url or via, the network, any proxy or certificate, and that the service is up.",
    OlderFormat: "Stop the older version's processes, and start a worker of this one, which converts it.",
    StoreUnavailable: "Start Redis, or correct redis_url or JOBWORKER_REDIS_URL.",
    ScriptError: "Run `jobworker doctor --store`.",
    NewerFormat: "Install the version that the workers run.",
}


def examine(
    source: ConfigSource = None, *, timeout: float = 5, store: bool = False, repair: bool = False
) -> list[Finding]:
    """`timeout` is for each call to a service or a sink. `store` checks the stored jobs instead."""
    try:
        config = read_config(source)
    except ConfigError as error:
        return [
            Finding("config", "failed", str(error), "Correct that, or write a config with `jobworker init`.")
        ]
    if store or repair:
        # With no time limit, since its work grows with the number of jobs.
        findings = list(_config(config))
        _collect("store", partial(_stored_jobs, config, repair), findings)
        return findings
    checks: dict[str, Check] = {"redis": partial(_redis, config)}
    for name, connection in config.connections.items():
        checks[f"connection {name}"] = partial(_connection, name, _hurried(connection, timeout))
    for name, sink in config.sinks.items():
        checks[f"sink {name}"] = partial(_sink, name, _hurried(sink, timeout), config.namespace)
    return [*_config(config), *_side_by_side(checks, max(_CALLS_A_CHECK * timeout, 10))]


def exit_status(findings: list[Finding]) -> int:
    levels = {finding.level for finding in findings}
    if any(finding[:2] == ("config", "failed") for finding in findings):
        return 2
    return 3 if "unreachable" in levels else int("failed" in levels)


def _hurried(settings: SettingsT, timeout: float) -> SettingsT:
    return settings.model_copy(update={"request_timeout": min(settings.request_timeout, timeout)})


def _side_by_side(checks: Mapping[str, Check], limit: float) -> Iterator[Finding]:
    """In daemon threads, since a plugin's call that hangs must not keep the process from exiting."""
    results: dict[str, list[Finding]] = {subject: [] for subject in checks}
    threads = {
        subject: threading.Thread(target=_collect, args=(subject, check, results[subject]), daemon=True)
        for subject, check in checks.items()
    }
    for thread in threads.values():
        thread.start()
    deadline = time.monotonic() + limit
    for subject, thread in threads.items():
        thread.join(max(deadline - time.monotonic(), 0))
        hung = thread.is_alive()
        yield from results[subject]
        if hung:
            remedy = "Check its address and the network, or raise --timeout."
            yield Finding(subject, "unreachable", f"no answer within {limit:g} s", remedy)


def _collect(subject: str, check: Check, found: list[Finding]) -> None:
    try:
        for finding in check():
            found.append(finding._replace(message=redact(finding.message)))  # Even a host may be secret.
    except Throttled as error:
        found.append(Finding(subject, "warning", redact(error), "Try again later, or lower rate_limit."))
    except Exception as error:  # a plugin's fault is a finding too
        fallback = "Report this to the author of the backend or the sink."
        remedy = next((remedy for kind, remedy in _REMEDIES.items() if isinstance(error, kind)), fallback)
        message = excerpt(str(error) if isinstance(error, JobworkerError) else repr(error), 500)
        away = isinstance(error, Unavailable | StoreUnavailable)
        found.append(Finding(subject, "unreachable" if away else "failed", message, remedy))


def _config(config: Config) -> Iterator[Finding]:
    for table in config.broken:
        reload = (
            "restart `jobworker web`" if table.section in ("tokens", "login") else "send the workers SIGHUP"
        )
        yield Finding("config", "failed", str(table), f"Correct it, and {reload}.")
    if config.broken:
        return
    if config.connections:
        counts = f"connections: {len(config.connections)}, sinks: {len(config.sinks)}"
        limits = f", limits: {len(config.limits)}" if config.limits else ""
        local = ". Its Redis is the folder's own, under .jobworker/" if config.local else ""
        yield Finding("config", "ok", f"{counts}, schedules: {len(config.schedules)}{limits}{local}")
    else:
        yield Finding("config", "warning", "it has no connection", "Add a table such as [connections.etl].")


def _redis(config: Config) -> Iterator[Finding]:
    redis = connect(config.redis_url)
    with closing(Store(redis, config.namespace, lambda _: None, migrates=False)) as store:
        yield from judge_server(server := read_server(redis))
        if server.cluster:
            return
        # Before the first script, which a missing right would fail with less to say.
        rights: list[Finding] = []
        for subject, check in rights_checks(config).items():
            _collect(subject, check, rights)
        yield from rights
        try:
            stats = store.monitor.read(config)
        except StoreUnavailable:
            if not any(finding[:2] == ("store rights", "failed") for finding in rights):
                raise
            remedy = "Grant the store's rights, and run this again."
            yield Finding("workers", "skipped", "this user cannot read the store", remedy)
            return
        yield from judge_fleet(stats, config)
        yield from judge_configs(stats.workers)
        yield from judge_limits(stats, config)
        yield from judge_labels(config, store)
        yield from judge_schedules(config, store)
        yield from judge_totals(store.inspection.totals())


def _stored_jobs(config: Config, repair: bool) -> Iterator[Finding]:
    # The next sweep sends the wake-ups that a repair calls for.
    with closing(Store(connect(config.redis_url), config.namespace, lambda _: None, migrates=False)) as store:
        yield from judge_inspection(store.inspection.run(repair=repair), repaired=repair)


def _connection(name: str, settings: ConnectionSettings) -> Iterator[Finding]:
    _reveal_all(settings)
    subject = f"connection {name}"
    with closing(plugins.load("backends", settings.kind)(settings, lambda: None)) as backend:
        if backend.verify():
            yield Finding(subject, "ok", f"{backend.http.host or 'its machine'} accepts its calls")
        else:
            message = f"the backend {settings.kind!r} cannot try the credential without starting a run"
            remedy = "Submit a small job to try it."
            if isinstance(settings, HttpSettings):
                remedy = 'Give it a harmless call, such as verify = { call = "GET /me" }.'
            yield Finding(subject, "skipped", message, remedy)


def _sink(name: str, settings: SinkSettings, namespace: str) -> Iterator[Finding]:
    """A POST may set a receiver off, so most show only that something answers. A 404 or a 405 is usual."""
    _reveal_all(settings)
    with closing(plugins.load("sinks", settings.kind)(settings, namespace)) as sink:
        if sink.verify():
            receiver = sink.http.host or "its receiver"
            yield Finding(f"sink {name}", "ok", f"{receiver} accepts its calls. No event was sent")
            return
        reply = sink.http.request("HEAD")
    if reply.status in (502, 503, 504):
        raise Unavailable(f"{reply.host} answered {reply.status}")
    yield Finding(f"sink {name}", "ok", f"{reply.host} answers. No event was sent")


def _reveal_all(settings: ConnectionSettings | SinkSettings) -> None:
    for key, value in settings:
        members: Any = value.values() if isinstance(value, Mapping) else value
        for secret in members if isinstance(value, Mapping | tuple | list) else [value]:
            try:
                if isinstance(secret, Secret):
                    secret.reveal()
            except CredentialError as error:
                raise CredentialError(f"{key}: {error}") from None
