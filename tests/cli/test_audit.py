import json

import pytest

from tests.audit.test_trail import ME

pytestmark = pytest.mark.parametrize("rig", ["redis"], indirect=True)


def test_a_command_is_listed_under_its_user(shell, rig, shared_redis):
    config = f'redis_url = "{shared_redis.url}"\nnamespace = "{rig.config["namespace"]}"\n'
    (shell.folder / "jobworker.toml").write_text(config + '[connections.here]\nkind = "shell"\n')
    assert shell.run("audit").stdout == "No actions.\n"
    rig.config["connections"]["here"] = {"kind": "shell"}
    job = rig.client.submit("here", {"command": ["true"]})
    shell.run("cancel", job.id)
    shell.run("limit", "here", "3")

    limit, cancel = map(
        json.loads, shell.run("audit", "--json", "--since=1h", f"--by={ME}").stdout.splitlines()
    )
    assert (cancel["by"], cancel["action"], cancel["target"]) == (ME, "cancel", job.id)
    assert (limit["target"], limit["at"] >= cancel["at"]) == ("here", True)
    assert shell.run("audit").stdout.splitlines()[1].split()[1:] == [
        ME,
        "set_limit",
        "limit",
        "here",
        "max_active=3",
    ]
    assert shell.run("audit", "--by=another", "--json").stdout == ""
    assert shell.run("status", job.id).stdout.count(ME) == 2
    assert "--since" in shell.run("audit", "--since=lately", status=2).stderr
