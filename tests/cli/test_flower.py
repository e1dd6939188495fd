import socket

import pytest
import requests

from jobworker.simulators.ports import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

PASSWORD = "correct-horse"


@pytest.fixture
def taken_port():
    """With it, Flower could not listen even if a guard let it."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield taken.getsockname()[1]


@pytest.fixture(autouse=True)
def config(shell, shared_redis):
    (shell.folder / "jobworker.toml").write_text(f'redis_url = "{shared_redis.url}"')


def listening(shell):
    return [
        c.laddr for process in shell.survivors() for c in process.net_connections() if c.status == "LISTEN"
    ]


def await_listening(shell, flower):
    eventually(lambda: flower.poll() is not None or listening(shell), timeout=60)
    assert flower.returncode is None, flower.communicate()
    return listening(shell)


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        (["--address", "0.0.0.0"], {}, "to anyone"),
        (["--address="], {}, "on every address"),
        (["--", "--address=0.0.0.0"], {}, "to anyone"),
        ([], {"FLOWER_ADDRESS": "0.0.0.0", "FLOWER_UNAUTHENTICATED_API": "1"}, "to anyone"),
        (["--address=0.0.0.0"], {"FLOWER_BASIC_AUTH": "ops:"}, "lacks its user or its password"),
        ([], {"FLOWER_BASIC_AUTH": f"ops:a,{PASSWORD}"}, "without commas"),
        (["--basic-auth", f"ops:{PASSWORD}"], {}, "--name=value"),
        ([], {}, "cannot listen on 127.0.0.1"),
    ],
)
def test_what_is_unsafe_or_cannot_work_is_refused(shell, taken_port, flags, variables, message):
    shell.environment |= variables
    error = shell.run_apart("flower", "--port", taken_port, *flags, status=2).stderr
    assert message in error
    assert PASSWORD not in error


# 127.1 reaches no other machine, but is not among the names that pass without a login.
@pytest.mark.parametrize("flags", [[], ["--address=127.1"]])
def test_it_listens_on_port_and_asks_for_a_password_that_it_never_logs(shell, flags):
    port = free_port()
    shell.environment |= {"PORT": str(port), "FLOWER_BASIC_AUTH": f"ops:{PASSWORD}"}
    flower = shell.start("flower", "--logging=debug", *flags)
    assert await_listening(shell, flower) == [("127.0.0.1", port)]

    url = f"http://127.0.0.1:{port}/tasks"
    assert requests.get(url, timeout=30).status_code == 401
    assert requests.get(url, auth=("ops", PASSWORD), timeout=30).status_code == 200
    flower.terminate()
    assert PASSWORD not in "".join(flower.communicate(timeout=60))


def test_the_debug_log_holds_no_secret_of_a_login_by_oauth(shell):
    port = free_port()
    shell.environment |= {"FLOWER_OAUTH2_SECRET": "the-clients-own", "FLOWER_COOKIE_SECRET": "signs-sessions"}
    flower = shell.start("flower", "--logging=debug", "--auth=ops@example.com", "--port", port)
    await_listening(shell, flower)
    assert requests.get(f"http://127.0.0.1:{port}/healthcheck", timeout=30).ok

    flower.terminate()
    log = "".join(flower.communicate(timeout=60))
    assert "Visit me at" in log
    assert "the-clients-own" not in log
    assert "signs-sessions" not in log
