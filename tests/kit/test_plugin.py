import re
import subprocess
import sys
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs/building/testing.md"
BYSTANDER = """
import sys

def test_nothing_heavy_is_loaded():
    assert "jobworker.testing.plugin" in sys.modules
    assert not {"pydantic", "redis", "fakeredis", "requests", "msgspec", "celery"} & set(sys.modules)
"""


@pytest.mark.slow
def test_the_plugin_is_light_until_used_and_the_manuals_example_passes(tmp_path, monkeypatch):
    example, fixture, canvas = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "deploy").mkdir()
    (tmp_path / "deploy" / "jobworker.toml").write_text(
        '[connections.etl]\nkind = "databricks"\nurl = "http://127.0.0.1:9"\ntoken = { env = "UNSET" }\n'
    )
    (tmp_path / "test_a_bystander.py").write_text(BYSTANDER)
    (tmp_path / "test_open.py").write_text(example + canvas)
    check = (
        "\ndef test_config(jobworker_kit):\n    assert list(jobworker_kit.config.connections) == ['etl']\n"
    )
    (tmp_path / "test_real.py").write_text(example + fixture + check)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    # Apart, since collecting the example imports what it uses. `-p jobworker` names the entry point.
    for files, passed in ((["test_a_bystander.py"], 1), (["test_open.py", "test_real.py"], 4)):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "jobworker", *files]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        assert f"{passed} passed" in run.stdout
