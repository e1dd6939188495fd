import pytest

from jobworker import ConfigError
from jobworker.config import load_config
from jobworker.errors import CredentialError

CONFIG = """
tick = "500ms"
retention = "14d"

[connections.etl]
kind = "databricks"
url = "https://example.cloud.databricks.com"
token = { file = "token" }
poll_interval = 90
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="jobworker.toml"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def test_the_argument_beats_the_variable_which_beats_the_working_directory(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write('namespace = "here"')
    assert load_config().namespace == "here"
    monkeypatch.setenv("JOBWORKER_CONFIG", str(write('namespace = "variable"', "a.toml")))
    assert load_config().namespace == "variable"
    assert load_config(write('namespace = "argument"', "b.toml")).namespace == "argument"


def test_the_redis_variable_overrides_the_file(write, monkeypatch):
    monkeypatch.setenv("JOBWORKER_REDIS_URL", "redis://127.0.0.1:7000/2")
    assert load_config(write('redis_url = "redis://127.0.0.1:1"')).redis_url == "redis://127.0.0.1:7000/2"


def test_durations_are_seconds_or_text(write):
    config = load_config(write(CONFIG))
    assert (config.tick, config.retention, config.connections["etl"].poll_interval) == (0.5, 1_209_600, 90)


def test_a_file_saved_on_windows_reads_the_same(write):
    assert load_config(write("\ufeff" + CONFIG.replace("\n", "\r\n"))) == load_config(write(CONFIG))


def test_a_secret_is_read_from_beside_the_config_each_time_that_it_is_used(write):
    token = load_config(write(CONFIG)).connections["etl"].token
    with pytest.raises(CredentialError, match="token: No such file"):
        token.reveal()
    for value in ("first-token", "second-token"):
        write(f"\ufeff{value}\r\n", "token")
        assert token.reveal() == value


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "poll_interval",
            "pol_interval",
            r"\[connections.etl\]: unknown key 'pol_interval'.*'poll_interval'",
        ),
        ("tick", "tik", "unknown key 'tik'. Did you mean 'tick'"),
        ('"databricks"', '"databrick"', r"\[connections.etl\]: no kind 'databrick'.*'databricks'"),
        ('kind = "databricks"', "", "must be a table with a kind"),
        ('"14d"', '"a while"', "retention: 'a while' is not a duration"),
        ("= 90", "= -1", "poll_interval"),
        ("{ file", "{ fiel", "token: unknown key 'fiel'. Did you mean 'file'"),
        ("connections.etl", 'connections."a:b"', "letters, digits"),
        ("= 90", "90", "not valid TOML.*line 9"),
        ("example.cloud.databricks.com", "u:hunter2secret/x@h/", "url: must be an address"),
        ('tick = "500ms"', 'redis_url = "localhost:6379"', "redis_url: must be an address"),
    ],
)
def test_a_wrong_config_names_the_file_and_the_cause(write, old, new, message):
    with pytest.raises(ConfigError, match=f"jobworker.toml.*{message}"):
        load_config(write(CONFIG.replace(old, new, 1)))


def test_a_missing_config_says_how_to_name_one(tmp_path):
    with pytest.raises(ConfigError, match="JOBWORKER_CONFIG"):
        load_config(tmp_path / "none.toml")


def test_secrets_are_not_shown(write):
    text = 'redis_url = "redis://:pass-word@127.0.0.1"' + CONFIG.replace(
        '{ file = "token" }', '"dapi-123456"'
    )
    shown = repr(load_config(write(text)))
    assert "pass-word" not in shown
    assert "dapi-123456" not in shown
