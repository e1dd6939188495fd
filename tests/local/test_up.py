import re
from contextlib import suppress

import requests

from jobworker.simulators.ports import free_port
from tests.support.waiting import eventually


def test_up_needs_no_config_shows_its_jobs_only_to_its_user_and_leaves_nothing_if_killed(folder):
    port = free_port()
    log = folder.folder / "up.log"
    with log.open("w") as output:
        up = folder.start("up", "--port", port, "--web-port", 0, stdout=output, stderr=output)

    def printed(pattern):
        return eventually(lambda: re.search(pattern, log.read_text()), timeout=90)

    link, password = printed(r"(http://\S+)/login\?token=\S+(?=\n)"), printed(r"password (\S+)\n")[1]
    printed(r"ready\.")
    assert "serves only the jobs under .jobworker/" in log.read_text()
    assert "jobworker.sweep" not in log.read_text(), "a list of tasks buries the logins"
    assert folder.run("run", "--name", "private-job", "--", "echo", "hello").stdout == "hello\n"

    with requests.Session() as browser:
        browser.trust_env = False

        def flower(path="/tasks", **login):
            with suppress(requests.ConnectionError):
                return browser.get(f"http://127.0.0.1:{port}{path}", **login).status_code

        assert (eventually(flower), flower(auth=("admin", password))) == (401, 200)
        assert (flower("/metrics"), flower("/metrics", auth=("admin", password))) == (401, 200)
        assert [browser.get(link[1] + path).status_code for path in ("/jobs", "/api/v1/jobs")] == [401, 401]
        browser.get(link[0])
        assert "private-job" in browser.get(f"{link[1]}/jobs").text

    up.kill()
    eventually(lambda: not folder.servers(), timeout=60)
