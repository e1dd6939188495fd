"""Conditions and typed values, with a real worker and real commands."""

import json

from tests.local.conftest import HELD
from tests.support.waiting import eventually

FLOW = """\
name: flow
defaults: { connection: local }
steps:
  count: { spec: { python: "steps:double", args: { n: 1 } } }
  double:
    after: count
    spec: { python: "steps:double", args: { n: { $value: after.count.outputs.result } } }
  empty: { after: double, if: after.double.outputs.result != 4, spec: { command: ["false"] } }
"""


def test_a_number_stays_one_and_a_skip_leaves_the_run_a_success(folder):
    (folder.folder / "steps.py").write_text("def double(n):\n    return n * 2\n")
    (folder.folder / "flow.yaml").write_text(FLOW)
    said = folder.run("run", "flow.yaml").stdout
    assert ("skipped" in said, "cancelled" in said) == (True, False)


def test_a_cancel_sees_the_clean_up_through_though_no_worker_stays(folder):
    tidy = {"after": "work", "when": "always", "spec": {"script": "touch tidied"}}
    steps = {"work": {"spec": {"script": HELD}}, "tidy": tidy}
    flow = {"name": "flow", "defaults": {"connection": "local"}, "steps": steps}
    (folder.folder / "flow.json").write_text(json.dumps(flow))
    process = folder.start("run", "flow.json", "--key", "k")
    eventually((folder.folder / "starts").exists, timeout=60)
    process.kill()
    eventually(lambda: not folder.servers())
    folder.run("workflow", "cancel", "k")
    assert (folder.folder / "tidied").exists()
