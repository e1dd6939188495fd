import os
from pathlib import Path

import pytest

from jobworker import ConfigError
from jobworker.config import load_config

TABLE = '[connections.etl]\nkind = "databricks"\n'
CONFIG = TABLE + 'url = "https://a.example"\ntoken = { env = "MY_TOKEN" }\n'


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def etl(config):
    return load_config(config).connections["etl"]


def test_the_environment_beats_the_file_beside_the_config_which_beats_the_working_directory(monkeypatch):
    config = write("conf/a.toml", CONFIG)
    write(".env", "MY_TOKEN=from-here")
    assert etl(config).token.reveal() == "from-here"
    write("conf/.env", "MY_TOKEN=from-beside")
    assert etl(config).token.reveal() == "from-beside"
    assert "MY_TOKEN" not in os.environ
    monkeypatch.setenv("MY_TOKEN", "from-outside")
    assert etl(config).token.reveal() == "from-outside"


def test_two_configs_in_one_process_keep_their_own_variables():
    write("a/.env", "MY_TOKEN=token-of-a")
    write("b/.env", "MY_TOKEN=token-of-b")
    loaded = [etl(write(f"{folder}/c.toml", CONFIG)) for folder in "ab"]
    assert [settings.token.reveal() for settings in loaded] == ["token-of-a", "token-of-b"]


def test_only_the_file_beside_a_config_redirects_it():
    write(".env", "JOBWORKER_CONFIG=conf/a.toml\nJOBWORKER_REDIS_URL=redis://127.0.0.1:1")
    write("conf/a.toml", "")
    assert load_config().redis_url == "redis://127.0.0.1:1"
    write("conf/a.toml", 'redis_url = "redis://127.0.0.1:2"')
    assert load_config().redis_url == "redis://127.0.0.1:2"
    write("conf/.env", "JOBWORKER_REDIS_URL=redis://127.0.0.1:3")
    assert load_config().redis_url == "redis://127.0.0.1:3"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMY_TOKEN=café-123\r\n",
        "\n# a note\n\n  export MY_TOKEN = 'café-123'  # mine\n",
        'PART=123\r\nMY_TOKEN="café-${PART}"',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_value(text):
    write(".env", text)
    assert etl(write("a.toml", CONFIG)).token.reveal() == "café-123"


@pytest.mark.parametrize("line", ['MY_TOKEN="private', "MY_TOKEN: private", "MY_TOKEN=\u201cprivate\u201d"])
def test_a_bad_line_is_named_and_not_quoted(line):
    write(".env", f"A=1\n\n{line}\n")
    with pytest.raises(ConfigError, match=r"\.env, line 3: write NAME=value") as caught:
        load_config({})
    assert "private" not in str(caught.value)


def test_a_virtualenv_of_that_name_is_left_alone():
    Path(".env").mkdir()
    assert load_config(write("a.toml", 'namespace = "a"')).namespace == "a"


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("namespace = \u201ca\u201d", "curly quotes"),
        ("tick =\xa02", "no-break"),
        ("tick = 2s", "go in quotes"),
        (r'x = "C:\Users"', "single quotes"),
    ],
)
def test_toml_errors_name_causes_that_are_hard_to_see(line, hint):
    with pytest.raises(ConfigError, match=f"line 2.*{hint}"):
        load_config(write("a.toml", f"\n{line}\n"))


def test_databricks_usual_variables_fill_in_a_bare_table():
    config = write("a.toml", TABLE)
    with pytest.raises(ConfigError, match="needs url, or the variable DATABRICKS_HOST"):
        etl(config)
    host = "DATABRICKS_HOST=a.example/?o=1\n"
    write(".env", host)
    assert (etl(config).url, etl(config).token.env) == ("https://a.example", "DATABRICKS_TOKEN")
    principal = host + "DATABRICKS_CLIENT_ID=the-id\nDATABRICKS_CLIENT_SECRET=the-secret\n"
    write(".env", principal)
    assert (etl(config).token, etl(config).client_secret.reveal()) == (None, "the-secret")
    write(".env", principal + "DATABRICKS_TOKEN=the-token")
    with pytest.raises(ConfigError, match="Unset one"):
        etl(config)


def test_one_workspaces_token_is_not_sent_to_another():
    write(".env", "DATABRICKS_HOST=https://b.example\nDATABRICKS_TOKEN=token-of-b")
    with pytest.raises(ConfigError, match="names another workspace"):
        etl(write("a.toml", TABLE + 'url = "https://a.example"'))


def test_alibabas_variables_are_found_in_the_file():
    names = ("ACCESS_KEY_ID", "ACCESS_KEY_SECRET", "SECURITY_TOKEN")
    write(".env", "".join(f"ALIBABA_CLOUD_{name}=my-{name}\n" for name in names))
    pai = etl({"connections": {"etl": {"kind": "pai-dlc", "region": "cn-hangzhou", "workspace_id": 1}}})
    found = pai.access_key_id.reveal(), pai.access_key_secret.reveal(), pai.reveal_token()
    assert found == tuple(f"my-{name}" for name in names)


def test_a_worker_takes_secrets_and_arguments_from_the_file(fleet, beast, databricks):
    write(".env", f"MY_TOKEN={databricks.settings()['token']}\nMY_ARGUMENT=from-the-file")
    fleet.connect("etl", databricks, token={"env": "MY_TOKEN"})
    fleet.connect("spark", beast)
    fleet.worker()
    spec = beast.spec("b") | {"extraArgs": {"a": {"env": "MY_ARGUMENT"}}}
    jobs = fleet.client.submit("etl", databricks.spec("a")), fleet.client.submit("spark", spec)
    assert [job.wait(60).state for job in jobs] == ["succeeded", "succeeded"]
