"""A secret that a program prints."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from jobworker.config import load_config
from jobworker.errors import ConfigError, CredentialError
from jobworker.http import Http
from jobworker.redaction import redact
from jobworker.settings import secret_command
from tests.support.waiting import eventually

COUNTING = 'echo run >> runs; [ -e broken ] && exit 3; echo "token-number-$(grep -c run runs)"'


@pytest.fixture
def secret(tmp_path):
    """Makes the secret of a config in a folder of its own, whose command is this shell script."""

    def make(script, options="", arguments=""):
        (tmp_path / "login").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "login").chmod(0o700)
        (tmp_path / "jobworker.toml").write_text(
            '[connections.etl]\nkind = "databricks"\nurl = "http://127.0.0.1:9"\n'
            f'token = {{ command = ["./login"{arguments}]{options} }}'
        )
        return load_config(tmp_path / "jobworker.toml").connection("etl").token

    return make


@pytest.fixture
def runs(tmp_path):
    return lambda: (tmp_path / "runs").read_text().count("run") if (tmp_path / "runs").exists() else 0


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        skipped = 0

        def monotonic(self):
            return time.monotonic() + self.skipped

    monkeypatch.setattr(secret_command, "time", clock := Clock())
    return clock


def test_many_threads_share_one_run_and_loading_makes_none(secret, runs):
    token = secret(f"sleep 0.1; {COUNTING}")
    assert runs() == 0
    with ThreadPoolExecutor(16) as threads:
        assert set(threads.map(lambda _: token.reveal(), range(64))) == {"token-number-1"}
        assert all(threads.map(token.refused, ["token-number-1"] * 64))
    assert (token.reveal(), runs()) == ("token-number-2", 2)
    assert redact("token-number-1 token-number-2") == "[hidden] [hidden]"


def test_it_is_refreshed_and_a_failed_refresh_keeps_the_value_until_that_is_refused(secret, clock, tmp_path):
    token = secret(COUNTING, ', refresh = "5m"')
    assert token.reveal() == "token-number-1"
    clock.skipped += 290
    assert token.reveal() == "token-number-1"
    clock.skipped += 11
    assert token.reveal() == "token-number-2"
    (tmp_path / "broken").touch()
    clock.skipped += 301
    assert token.reveal() == "token-number-2"
    clock.skipped += 2
    with pytest.raises(CredentialError, match="exited with 3"):
        token.refused("token-number-2")
    (tmp_path / "broken").unlink()
    clock.skipped += 60
    assert token.reveal() == "token-number-5"


def test_a_refresh_that_hangs_holds_up_no_call(secret, clock, tmp_path):
    token = secret(f"while [ -e hang ]; do sleep 0.05; done; {COUNTING}")
    assert token.reveal() == "token-number-1"
    (tmp_path / "hang").touch()
    clock.skipped += 601
    assert [token.reveal(), token.reveal()] == ["token-number-1"] * 2
    (tmp_path / "hang").unlink()
    eventually(lambda: token.reveal() == "token-number-2")


def test_endless_refusals_start_few_commands(secret, clock, runs):
    token = secret(COUNTING)
    for _ in range(3000):
        token.refused(token.reveal())
        clock.skipped += 0.1
    assert 8 <= runs() <= 12


def test_a_failing_command_is_not_run_for_every_call(secret, clock, runs):
    token = secret("echo run >> runs; exit 1")
    for _ in range(3000):
        with pytest.raises(CredentialError):
            token.reveal()
        clock.skipped += 0.1
    assert 8 <= runs() <= 12


def test_no_shell_reads_the_arguments_and_dotenv_reaches_the_program(secret, tmp_path):
    (tmp_path / ".env").write_text("VAULT=main")
    token = secret('echo "$1 $VAULT"', arguments=', "$(echo a); *"')
    assert token.reveal() == "$(echo a); * main"


def test_a_key_of_json_with_a_bom_and_crlf(secret):
    script = r"""printf '\357\273\277{"access_token": "from-json"}\r\n'"""
    assert secret(script, ', json_key = "access_token"').reveal() == "from-json"


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("echo hunter2; echo hunter2 >&2; exit 1", "", "exited with 1"),
        ("true", "", "printed no secret"),
        ("yes hunter2", "", "printed over 64 KiB"),
        (r"printf 'hunter2\377'", "", "not UTF-8"),
        ("echo hunter2", ', json_key = "token"', "no JSON object with text under 'token'"),
        ("echo hunter2; exec >&-; sleep 60", ", timeout = 0.2", "within its timeout of 0.2 s"),
    ],
)
def test_a_failure_names_the_program_and_nothing_that_may_be_secret(secret, script, options, message):
    token = secret(script, options, ', "hunter2"')
    with pytest.raises(CredentialError, match=f"'./login'.*{message}") as raised:
        token.reveal()
    assert "hunter2" not in f"{raised.value} {token!r}"


def test_a_missing_program_is_named(secret, tmp_path):
    token = secret("true")
    (tmp_path / "login").unlink()
    with pytest.raises(CredentialError, match=r"cannot start .*'./login': No such file"):
        token.reveal()


@pytest.mark.parametrize(
    ("content", "mode", "remedy"),
    [
        (b"#!/bin/sh\necho a\n", 0o600, "chmod"),
        (b"echo a\n", 0o700, "#!/bin/sh"),
        (b"#!/bin/sh\r\necho a\r\n", 0o700, "LF line endings"),
    ],
)
def test_a_script_that_is_there_but_cannot_start_gets_its_own_remedy(secret, tmp_path, content, mode, remedy):
    token = secret("true")
    (tmp_path / "login").write_bytes(content)
    (tmp_path / "login").chmod(mode)
    with pytest.raises(CredentialError, match=remedy):
        token.reveal()


@pytest.mark.parametrize("command", [["./login --password hunter2"], ["PASSWORD=hunter2", "./login"]])
def test_a_shells_line_in_place_of_the_program_is_not_quoted(command):
    table = {"kind": "databricks", "url": "http://127.0.0.1:9", "token": {"command": command}}
    with pytest.raises(CredentialError, match="make each word an item") as raised:
        load_config({"connections": {"etl": table}}).connection("etl").token.reveal()
    assert "hunter2" not in str(raised.value)


def test_json_that_is_used_whole_as_a_token_points_to_json_key(secret):
    token = secret(r"""printf '{\n"access_token": "hunter2"\n}'""")
    http = Http("http://127.0.0.1:9", timeout=1)
    with pytest.raises(CredentialError, match="json_key") as raised:
        http.request("GET", headers={"Authorization": f"Bearer {token.reveal()}"})
    assert "hunter2" not in str(raised.value)


def test_the_deadline_ends_the_programs_children_too(secret, tmp_path):
    with pytest.raises(CredentialError, match="timeout"):
        secret("sleep 60 & echo $! > child; wait", ", timeout = 1").reveal()

    def ended():
        try:
            return psutil.Process(int((tmp_path / "child").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(ended)


def test_an_agent_that_keeps_the_pipe_open_is_not_waited_for(secret, tmp_path):
    token = secret("sleep 60 & echo $! > agent; echo the-token")
    try:
        assert token.reveal() == "the-token"
    finally:
        psutil.Process(int((tmp_path / "agent").read_text())).kill()


def test_a_refused_file_is_worth_a_repeat_only_if_it_has_changed(tmp_path):
    (file := tmp_path / "token").write_text("first")
    table = {"kind": "databricks", "url": "http://127.0.0.1:9", "token": {"file": str(file)}}
    token = load_config({"connections": {"etl": table}}).connection("etl").token
    assert not token.refused("first")
    file.write_text("second")
    assert token.refused("first")


@pytest.mark.parametrize(
    ("token", "message"),
    [
        ({"command": "az account get-access-token"}, "command must be a list"),
        ({"command": []}, "at least 1"),
        ({"command": ["az"], "env": "A"}, "exactly one of env, file and command"),
        ({"env": "A", "refresh": "1m"}, "refresh is only for a command"),
    ],
)
def test_a_wrong_table_is_refused(token, message):
    table = {"kind": "databricks", "url": "http://127.0.0.1:9", "token": token}
    with pytest.raises(ConfigError, match=message):
        load_config({"connections": {"etl": table}})
