"""One config serves staging and production."""

import json
import tomllib

import jsonschema
import pytest

from jobworker import ConfigError
from jobworker.cli.setup.schema import config_schema
from jobworker.config import load_config, read_config

CONFIG = """
namespace = { env = "STAGE" }
[connections.etl]
kind = "databricks"
url = { env = "ETL_URL" }
token = "made-up"
[connections.here]
kind = "shell"
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / ".env").write_text("STAGE=staging\nETL_URL=https://staging.invalid\n")
    (tmp_path / "jobworker.toml").write_text(CONFIG)
    return tmp_path / "jobworker.toml"


def test_they_come_from_the_process_or_else_from_dotenv(path, monkeypatch):
    config = load_config(path)
    assert (config.queue, config.connection("etl").url) == ("jobworker.staging", "https://staging.invalid")
    monkeypatch.setenv("STAGE", "live\n")
    monkeypatch.setenv("ETL_URL", " live.invalid ")
    config = load_config(path)
    assert (config.namespace, config.connection("etl").url) == ("live", "https://live.invalid")


@pytest.mark.parametrize("line", ["", "{}=", '{}=" "'])
def test_an_unset_or_empty_variable_never_gives_a_default(path, monkeypatch, line):
    monkeypatch.setenv("DATABRICKS_HOST", "https://another.invalid")
    path.with_name(".env").write_text(line.format("STAGE"))
    with pytest.raises(ConfigError, match="namespace: the environment variable STAGE is empty or not set"):
        read_config(path)
    path.with_name(".env").write_text("STAGE=a\n" + line.format("ETL_URL"))
    config = read_config(path)
    assert list(config.connections) == ["here"]
    with pytest.raises(ConfigError, match="url: the environment variable ETL_URL is empty or not set"):
        config.connection("etl")


@pytest.mark.parametrize("given", [{}, {"file": "name"}, {"env": 1}, {"env": "STAGE", "default": "a"}])
def test_another_table_is_refused(given):
    with pytest.raises(ConfigError, match="namespace: must be text, or"):
        read_config({"namespace": given})


def test_a_variable_is_checked_as_text_would_be(path, monkeypatch):
    monkeypatch.setenv("STAGE", "a:b")
    with pytest.raises(ConfigError, match="namespace: a name is"):
        read_config(path)


def test_editors_take_it():
    jsonschema.validate(tomllib.loads(CONFIG), json.loads(config_schema(["databricks", "shell", "slack"])))
