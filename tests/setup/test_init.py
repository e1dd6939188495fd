import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from pydantic import Field

from jobworker.cli.setup.schema import config_schema
from jobworker.cli.setup.starter import write_starter
from jobworker.config import load_config
from tests.setup.plugin import OtherBackend, OtherSettings

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "docs/jobworker.schema.json"
BUILT_IN = [
    "airflow",
    "beast",
    "bigquery",
    "databricks",
    "dbt-cloud",
    "http",
    "kubernetes",
    "livy",
    "otlp",
    "pai-dlc",
    "pai-pipeline",
    "ray",
    "shell",
    "slack",
    "slurm",
    "snowflake",
    "sql",
    "swarming",
    "webhook",
]
CONFIG = Path("jobworker.toml")


def mistakes(text, schema=PUBLISHED):
    validator = Draft202012Validator(json.loads(schema.read_text()))
    return [error.message for error in validator.iter_errors(tomllib.loads(text))]


def test_the_published_schema_is_current_and_valid():
    assert PUBLISHED.read_text() == config_schema(BUILT_IN), (
        "run: jobworker schema > docs/jobworker.schema.json"
    )
    Draft202012Validator.check_schema(json.loads(PUBLISHED.read_text()))


def test_the_schema_accepts_every_config_in_the_manual():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    blocks = [block for page in pages for block in re.findall(r"```toml\n(.*?)```", page.read_text(), re.S)]
    # The others are a plugin's pyproject.toml, or single keys without their table.
    configs = [
        block for block in blocks if re.search(r"^\[(connections|sinks|schedules)\.|^redis_url", block, re.M)
    ]
    configs += [path.read_text() for path in ROOT.glob("deploy/*.toml")]
    assert len(configs) > 5
    assert {config: found for config in configs if (found := mistakes(config))} == {}


@pytest.mark.parametrize(
    "text",
    [
        "tik = 2",
        "tick = 0",
        'connections.a = { kind = "beast" }',
        'connections.a = { kind = "databricks", tokn = "x" }',
        'connections.a = { kind = "databricks", token = { evn = "X" } }',
        'sinks.a = { kind = "webhook", url = "http://a", states = ["done"] }',
    ],
)
def test_the_schema_finds_mistakes(text):
    assert mistakes(text)


def test_init_writes_a_config_that_loads_and_never_replaces_one_unasked(shell):
    shell.run("init", *BUILT_IN)
    config, text = load_config(), CONFIG.read_text()
    assert sorted([*config.connections, *config.sinks]) == BUILT_IN
    assert mistakes(text, Path(text.splitlines()[0].removeprefix("#:schema "))) == []
    assert "--force" in shell.run("init", status=2).stderr
    assert "'databricks'" in shell.run("init", "databrick", "--force", status=2).stderr
    assert CONFIG.read_text() == text
    shell.run("init", "--force")
    assert load_config().connections == {}


def test_the_commented_keys_are_right_too():
    write_starter(CONFIG, ["beast", "pai-dlc", "swarming", "webhook"], force=False)
    assert "tokens = {}" not in CONFIG.read_text().partition("\n[")[0]
    CONFIG.write_text(re.sub(r"^# (?=\w+ = )", "", CONFIG.read_text(), flags=re.M))
    config = load_config()
    assert (config.retention, config.connections["beast"].poll_interval) == (14 * 86400, 60)
    assert config.sinks["webhook"].secret[0].env == "WEBHOOK_SECRET"


def test_a_plugin_gets_a_table_from_its_settings(install):
    install(OtherBackend)
    write_starter(CONFIG, ["other"], force=False)
    assert '# Opens the door.\npassword = { env = "OTHER_PASSWORD" }' in CONFIG.read_text()
    assert load_config().connections["other"].size == "small"


def test_a_table_that_no_placeholder_satisfies_is_left_as_a_comment(install):
    class Strict(OtherSettings):
        account: str = Field(pattern=r"^\d{12}$")

    install(type("StrictBackend", (OtherBackend,), {"Settings": Strict}))
    write_starter(CONFIG, ["other"], force=False)
    assert "# [connections.other]" in CONFIG.read_text()
    assert load_config().connections == {}
