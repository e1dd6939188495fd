"""`jobworker run` with a sensor and a question, as real processes."""

import json
import re

import pytest

pytestmark = pytest.mark.slow


def test_run_says_that_a_step_waits_and_how_to_answer(folder):
    steps = {
        "look": {"spec": {"script": '[ "$JOBWORKER_ATTEMPT" = 3 ]'}, "poke_interval": 0.05},
        "ok": {"approval": "Did look end as ${after.look.state}?", "after": "look"},
        "publish": {"spec": {"command": ["touch", "published"]}, "after": "ok"},
    }
    night = {"name": "night", "defaults": {"connection": "local"}, "steps": steps}
    (folder.folder / "night.json").write_text(json.dumps(night))
    process = folder.start("run", "night.json")
    assert any("ok waits for approval: Did look end as succeeded?" in line for line in process.stderr)
    command = re.search(r"jobworker (approve \w+)", process.stderr.readline())[1]
    assert not (folder.folder / "published").exists()
    folder.run(*command.split())
    process.communicate()
    assert (process.returncode, (folder.folder / "published").exists()) == (0, True)


def test_run_follows_a_sensor_past_the_pokes_that_are_dropped(folder):
    script = 'echo "poke $JOBWORKER_ATTEMPT"; [ "$JOBWORKER_ATTEMPT" = 6 ]'
    done = folder.run("run", "--poke-interval", "0.01s", "--", "sh", "-c", script)
    assert done.stdout.endswith("poke 6\n")
    assert "attempt" not in done.stderr
