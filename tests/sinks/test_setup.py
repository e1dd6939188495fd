"""`init`, `doctor` and loading, for the sinks that need an extra."""

import sys

import pytest

from jobworker import ConfigError
from jobworker.config import load_config
from tests.support.fleet import toml

TABLES = {"sql": {"url": "sqlite:///jobs.db"}, "otlp": {"url": "http://127.0.0.1:9"}}


@pytest.mark.parametrize(("kind", "package"), [("sql", "sqlalchemy"), ("otlp", "opentelemetry")])
def test_without_its_extra_init_writes_the_table_and_loading_names_the_remedy(
    shell, monkeypatch, kind, package
):
    monkeypatch.setitem(sys.modules, package, None)
    shell.run("init", kind)
    written = shell.folder / "jobworker.toml"
    assert f'\n[sinks.{kind}]\nkind = "{kind}"' in written.read_text()
    with pytest.raises(ConfigError, match=rf"pip install 'jobworker\[{kind}\]'"):
        load_config(written)


@pytest.mark.parametrize(("kind", "key"), [("sql", "states"), ("sql", "ca_file"), ("otlp", "states")])
def test_a_key_that_would_do_nothing_is_refused(kind, key):
    with pytest.raises(ConfigError, match=f"unknown key '{key}'"):
        load_config({"sinks": {"it": {"kind": kind, **TABLES[kind], key: ["failed"]}}})


def test_the_doctor_tries_both_and_changes_nothing(shell, shared_redis, collector, postgres):
    url = postgres.new_database()
    urls = {"good": url, "wrong": url.replace("made-up", "outdated"), "file": "sqlite:///jobs.db"}
    sinks = {name: {"kind": "sql", "url": url} for name, url in urls.items()}
    config = {"redis_url": shared_redis.url, "namespace": "doctor-of-sinks"}
    (shell.folder / "jobworker.toml").write_text(
        toml(config | {"sinks": sinks | {"traces": collector.settings()}})
    )
    said = " ".join(shell.run("doctor", status=3).stdout.split())
    assert (said.count("accepts its calls"), said.count("password authentication failed")) == (3, 1)
    assert "outdated" not in said
    assert (collector.count("export"), collector.spans) == (1, [])
    assert not (shell.folder / "jobs.db").exists()
