"""The manual's links lead somewhere, its configs load, and its Python and its tutorial run."""

import ast
import asyncio
import inspect
import json
import os
import re
import shlex
import subprocess
import tomllib
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import Mock, patch

import pytest
from celery import Celery

from jobworker import Client, JobFailed
from jobworker.backends.base import Run, Submission
from jobworker.celery.broker.wake import mounted_apps
from jobworker.config import load_config
from jobworker.demo.tables import toml_table
from jobworker.errors import BadRequest, CredentialError, InvalidSpec, RunMissing, Unavailable
from jobworker.settings import SinkSettings
from jobworker.simulators.beast import BeastSimulator
from jobworker.simulators.kubernetes import KubernetesSimulator
from jobworker.simulators.pai.dlc import DlcSimulator
from jobworker.simulators.pai.pipeline import PipelineSimulator
from jobworker.simulators.ports import free_port
from jobworker.simulators.server import Response, Simulator
from jobworker.simulators.service import Plan
from jobworker.testing import Kit, running
from tests.cli.conftest import shell  # noqa: F401  a fixture
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[1]
README, DOCS, SPARK_PLUGIN = ROOT / "README.md", ROOT / "docs", ROOT / "examples/spark-plugin"
PAGES = {path.stem: path for path in (README, *sorted(DOCS.rglob("*.md")))}
BESIDE_CODE = [
    ROOT / "CHANGELOG.md",
    *(page for top in ("benchmarks", "chaos", "examples", "tests") for page in (ROOT / top).rglob("*.md")),
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

on_fakeredis = pytest.mark.parametrize("rig", ["fakeredis"], indirect=True)


def blocks(page, language):
    return [code for tag, code in FENCED.findall(PAGES[page].read_text("utf-8")) if tag == language]


def prose(path):
    return FENCED.sub("", path.read_text("utf-8"))


def links(text):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


def anchors(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run(code, names, *, leave_out_last=False):
    tree = ast.parse(code)
    if leave_out_last:
        tree.body.pop()
    outcome = eval(compile(tree, "<manual>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)
    return names


def run_page(page, **names):
    for code in blocks(page, "python"):
        run(code, names)
    return names


def test_no_page_hides_another_of_the_same_name():
    assert set(PAGES.values()) == {README, *DOCS.rglob("*.md")}


@pytest.mark.parametrize(
    "page", sorted([*PAGES.values(), *BESIDE_CODE]), ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_and_anchors_resolve(page):
    for link in links(prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readmes_table_has_every_page():
    rows = "\n".join(line for line in prose(README).splitlines() if line.startswith("|"))
    assert {ROOT / link for link in links(rows)} >= set(DOCS.rglob("*.md"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_toml_loads(page):
    around = tomllib.loads(blocks("configuration", "toml")[0])
    for values in map(tomllib.loads, blocks(page, "toml")):
        if "project" in values:
            real = tomllib.loads((SPARK_PLUGIN / "pyproject.toml").read_text())["project"]["entry-points"]
            assert values["project"]["entry-points"].items() <= real.items()
        elif values.keys() & around.keys() and not isinstance(values.get("connections"), list):
            load_config(values)
        elif values.keys() & {"login", "schedules", "tokens"}:
            load_config(around | values)
        else:  # keys of a sink, without their table
            load_config(around | {"sinks": {"ops": around["sinks"]["ops"] | values}})


def test_every_page_with_python_has_a_test():
    """tests/kit/test_plugin.py runs testing.md under a pytest of its own."""
    tested = {name.removeprefix("test_page_") for name in globals() if name.startswith("test_page_")}
    with_python = {page.lower().replace("-", "_") for page in PAGES if blocks(page, "python")}
    assert with_python == tested | {"testing"}


@pytest.fixture
def connect(rig, monkeypatch):
    """Starts the engine on these simulators, and has a plain `Client()` use it."""
    construct = Client.__init__
    monkeypatch.setattr(
        Client, "__init__", lambda self, *_, **__: construct(self, rig.config, store=rig.store)
    )
    with ExitStack() as stack:

        def connect(**simulators):
            for name, simulator in simulators.items():
                rig.connect(name, stack.enter_context(simulator()) if callable(simulator) else simulator)
            rig.start()
            return rig.client

        yield connect
        rig.close()


@pytest.fixture
def workspace(databricks):
    databricks.saved_jobs |= {job_id: databricks.spec("saved job") for job_id in (43, 44)}
    return databricks


@pytest.fixture
def app(tmp_path, monkeypatch):
    """An app that nothing is sent through. Neither its mount nor an example's outlives the test."""
    config = tmp_path / "jobworker.toml"
    config.write_text(toml_table(None, {"redis_url": f"unix://{tmp_path}/none.sock"}))
    monkeypatch.setenv("JOBWORKER_CONFIG", str(config))
    monkeypatch.setattr(Celery, "set_current", lambda _: None)
    with patch.dict(mounted_apps, clear=True):
        yield Celery("shop", broker="memory://")


def succeeds(client, connection, spec, **options):
    return client.submit(connection, spec, **options).wait(30).state == "succeeded"


JOB_ID = re.compile(r"\b[0-9a-f]{8}\b")


def type_in(shell, block, ids):  # noqa: F811
    """Runs a console block. The lines that it shows must be printed, in that order, perhaps among others."""
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, *shown = JOB_ID.sub(lambda found: ids.get(found[0], found[0]), step).splitlines()
        command, counts_lines, _ = command.partition(" | wc -l")
        if command.startswith("jobworker "):
            done = shell.run(*shlex.split(command)[1:], status=int("timed_out" in step or "failed" in step))
        else:
            done = subprocess.run(shlex.split(command), capture_output=True, text=True, check=True)
        printed = str(done.stdout.count("\n")) if counts_lines else done.stdout + done.stderr
        for new in set(JOB_ID.findall("\n".join(shown))) - set(ids.values()):
            ids[new] = JOB_ID.search(printed)[0]
            shown = [line.replace(new, ids[new]) for line in shown]
        lines = iter(line.split() for line in printed.splitlines())
        assert all(line.split() in lines for line in shown if line != "..."), f"{step}\n{printed}"


@pytest.mark.slow
def test_page_tutorial(needs_redis_server, shell, monkeypatch, capsys):  # noqa: F811
    """Every step as written, with real processes. Only the ports differ."""
    monkeypatch.chdir(shell.folder)
    config, ids = Path("jobworker.toml"), {}
    shell.environment = os.environ | {"FLOWER_PORT": str(free_port()), "JOBWORKER_WEB_PORT": "0"}
    with ExitStack() as stack:
        for language, code in FENCED.findall(PAGES["tutorial"].read_text("utf-8")):
            match language, shlex.split(code) if language == "sh" else None:
                case "sh", ["jobworker", *arguments, ">", config.name]:
                    shell.start(*arguments, stdout=stack.enter_context(config.open("w")))
                    eventually(lambda: "A spec to try" in config.read_text())
                case "sh", ["jobworker", *arguments]:
                    shell.start(*arguments, stdout=None, stderr=None)
                case "yaml", _:
                    Path("sizes.yaml").write_text(code)
                case "console", _:
                    type_in(shell, code, ids)
                case _:
                    assert run(code, {})["job"].state == "succeeded"
    assert "done\n" in capsys.readouterr().out


@on_fakeredis
def test_page_readme(connect, workspace, capsys):
    connect(etl=workspace)
    run_page("README")
    assert "'result': 'done'" in capsys.readouterr().out
    assert len(workspace.runs) == 1


@on_fakeredis
def test_page_python(connect, workspace, capsys):
    client = connect(etl=workspace)
    workspace.script("saved job", Plan("failed"))
    failed = client.submit("etl", {"job_id": 42}).wait(30)
    names = run_page("python")
    assert names["outputs"]["result"] == "done"
    assert [job.id for job in names["result"].jobs] == [failed.id]
    assert "{'job_id': 43} succeeded" in capsys.readouterr().out


@on_fakeredis
def test_page_commands(rig, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rig.config |= tomllib.loads(*blocks("commands", "toml"))
    rig.start()
    run_page("commands", client=rig.client)
    assert capsys.readouterr().out == "hello\n"


@on_fakeredis
def test_page_databricks(connect, workspace):
    client = connect(etl=workspace)
    job = client.submit("etl", run_page("databricks")["spec"])
    assert job.result(30)["output_prefix"] == f"s3://lake/etl/{job.id}/1"


@on_fakeredis
def test_page_beast(connect, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "made-up-password")
    monkeypatch.setenv("RUNTIME_ENCRYPTION_KEY", "A" * 43 + "=")
    client = connect(spark=BeastSimulator)
    assert succeeds(client, "spark", run_page("beast")["spec"])
    assert succeeds(client, "spark", json.loads(*blocks("beast", "json")))


@on_fakeredis
def test_page_kubernetes(connect, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("report.yaml").write_text(*blocks("kubernetes", "yaml"))
    with KubernetesSimulator() as cluster:
        cluster.plan = Plan(result='{"rows": 7}')
        connect(k8s=cluster)
        run_page("kubernetes")
    assert capsys.readouterr().out.endswith("] working\n{'rows': 7}\n")


@on_fakeredis
def test_page_pai_dlc(connect, capsys):
    with DlcSimulator() as dlc:
        dlc.plan = Plan("failed")
        client = connect(gpu=dlc)
        spec = json.loads(*blocks("pai-dlc", "json")) | {"Settings": {"Tags": {"team": "ml"}}}
        job = client.submit("gpu", spec).wait(30)
        run_page("pai-dlc", client=client)
    assert job.remote_id in capsys.readouterr().out


@on_fakeredis
def test_page_pai_pipeline(connect, capsys):
    connect(ml=PipelineSimulator)
    run_page("pai-pipeline")
    printed = capsys.readouterr().out
    assert "[train.main] working" in printed
    assert "DataSet" in printed


@on_fakeredis
def test_page_retries(connect, workspace, capsys):
    connect(etl=workspace)
    workspace.plan = Plan("failed")
    assert run_page("retries")["job"].attempt == 1
    assert capsys.readouterr().out == "failed RUN_EXECUTION_ERROR\n"


def test_page_sharing(capsys):
    with Kit(tomllib.loads(*blocks("sharing", "toml"))) as kit:
        kit.script("etl", running())
        run_page("sharing")
    assert capsys.readouterr().out == blocks("sharing", "text")[0]


@on_fakeredis
def test_page_reports(connect, workspace, capsys):
    assert succeeds(connect(etl=workspace), "etl", {"job_id": 43}, labels={"team": "ml"})
    assert len(run_page("reports")["report"].periods) == 8
    assert capsys.readouterr().out.startswith("ml 1 0.0 {}\n")


@on_fakeredis
def test_page_slices(connect, workspace):
    client = connect(gpu=workspace, cpu=workspace)
    run_page("slices", client=client, spec={"job_id": 42}, slower_spec={"job_id": 43})
    [job] = client.list()
    assert (job.wait(30).state, job.connection) == ("succeeded", "gpu")


@on_fakeredis
def test_page_monitoring(connect, workspace, capsys):
    client = connect(etl=workspace)
    assert succeeds(client, "etl", {"job_id": 42})
    run_page("monitoring", client=client)
    assert capsys.readouterr().out.startswith("etl 0 ")


@on_fakeredis
def test_page_webhooks(rig, connect, workspace, receiver):
    calls, authenticate = [], receiver.authenticate
    receiver.authenticate = lambda request: calls.append(request) or authenticate(request)
    rig.sink("ops", receiver)
    client = connect(etl=workspace)
    assert succeeds(client, "etl", {"job_id": 42})
    eventually(lambda: receiver.events)
    given = {"request_body": calls[0].body, "request_headers": dict(calls[0].headers)}
    event = run_page("webhooks", client=client, secret=receiver.secret, **given)["events"][0]
    [shown] = json.loads(*blocks("webhooks", "json"))
    assert (event.keys(), event["data"].keys()) == (shown.keys(), shown["data"].keys())


def test_page_django():
    """Its code is quoted from the example, which tests/examples/test_django_app.py runs."""

    def unindented(code):
        return "\n".join(map(str.strip, code.splitlines()))

    example = "\n".join(path.read_text() for path in (ROOT / "examples/django-app/reports").glob("*.py"))
    for code in blocks("django", "python"):
        assert unindented(code) in unindented(example)


@on_fakeredis
def test_page_celery(connect, workspace, app):
    """Up to the sending, which needs a worker: tests/celery/test_run.py has that."""
    client = connect(etl=workspace)
    mounting, on_end, canvas, by_name = blocks("celery", "python")
    names = run(mounting, {"__name__": "shop"})
    assert "jobworker.run" in names["app"].tasks
    assert run(on_end, names)["job"].wait(30).state == "succeeded"
    workflow = run(canvas, {}, leave_out_last=True)["workflow"]
    sent = run(by_name, {"app": Mock()})["app"].send_task.call_args
    assert (sent.args, sent.kwargs["queue"]) == ((workflow.body.task,), load_config().queue)
    for keywords in (*(part.kwargs for part in workflow.tasks), workflow.body.kwargs, sent.kwargs["kwargs"]):
        assert succeeds(client, **keywords)


@on_fakeredis
def test_page_migrating(connect, workspace, app, capsys):
    client = connect(etl=workspace)
    airflow, poller, handover = blocks("migrating", "python")

    load = run(airflow, {})["load"]
    workspace.script("saved job", Plan("failed"))
    with pytest.raises(JobFailed):
        load("2026-01-31")
    assert load("2026-01-31")["result"] == load("2026-01-31")["result"] == "done"
    assert len(workspace.runs) == 2

    run("import jobworker; jobworker.mount(app)", names := {"app": app})
    first, then = run(poller, names, leave_out_last=True)["chain"].tasks
    job = client.submit(**first.kwargs).wait(30)
    then(job.as_dict() | {"outputs": job.outputs()})
    assert capsys.readouterr().out.startswith(f"{job.remote_id} {{")

    theirs = client.connections.backend("etl").submit(Submission("old poller", 1, {"job_id": 43}))
    [attached] = run(handover, {"client": client, "active_run_ids": [theirs.id]})["jobs"]
    assert attached.result(30)["result"] == "done"


class Chat(Simulator):
    def __init__(self):
        super().__init__()
        self.texts = []
        self.route("POST", "/hook", "deliver", self._take)

    def settings(self):
        return {"kind": "chat", "url": f"{self.url}/hook"}

    def _take(self, request):
        self.texts.append(json.loads(request.body)["text"])
        return Response(200, {})


class Batch(Simulator):
    """The backend guide's made-up service."""

    def __init__(self):
        super().__init__()
        self.marks = set()
        self.route("POST", "/runs", "create", self._create)
        self.route("GET", "/runs/(.+)", "status", self._status)

    def authenticate(self, request):
        return None if request.headers["Authorization"] == "Bearer made-up-token" else Response(401, {})

    def _create(self, request):
        if not request.json()["command"]:
            return Response(422, {"message": "the command is empty"})
        self.marks.add(mark := request.json()["idempotency_token"])
        return Response(200, {"id": mark, "status": "waiting"})

    def _status(self, _, run_id):
        if run_id not in self.marks:
            return Response(404, {"message": "no such run"})
        return Response(200, {"id": run_id, "status": "broken", "reason": "out of memory"})


def test_the_guides_backend_raises_what_the_guide_says():
    made = run(blocks("writing-a-backend", "python")[0], {})["BatchBackend"]
    attempt = Submission("job", 1, {"command": "train"})
    with (
        Batch() as service,
        closing(made(made.Settings(kind="batch", url=service.url, token="made-up-token"))) as backend,
        closing(made(made.Settings(kind="batch", url=service.url, token="another-token"))) as stranger,
    ):
        backend.check(attempt.spec)
        service.inject("lost_reply", on="create")
        for error, call, argument in (
            (Unavailable, backend.submit, attempt),
            (InvalidSpec, backend.check, {}),
            (BadRequest, backend.submit, Submission("other", 1, {"command": ""})),
            (CredentialError, stranger.submit, attempt),
            (RunMissing, backend.poll, Run("gone")),
        ):
            with pytest.raises(error):
                call(argument)
        status = backend.poll(backend.submit(attempt))
    assert (status.state, status.word, status.message) == ("failed", "broken", "out of memory")
    assert service.marks == {attempt.mark}


class TestTheGuidesSimulator(run_page("writing-a-backend")["TestBatch"]):
    pass


@on_fakeredis
def test_page_writing_a_backend(rig, connect, workspace):
    names = run_page("writing-a-backend")
    client = connect(etl=workspace)
    with Chat() as chat:
        rig.engines[0].add_sink("chat", names["ChatSink"](SinkSettings(**chat.settings()), "default"))
        assert succeeds(client, "etl", {"job_id": 42}, name="nightly")
        eventually(lambda: "nightly: succeeded" in "\n".join(chat.texts))
