"""Writing a table: mistakes, presets, and the commands that help."""

import json
import re

import pytest

from jobworker import ConfigError, InvalidSpec
from jobworker.backends.base import Run
from jobworker.config import load_config, presets
from jobworker.demo.tables import toml_table
from jobworker.errors import CredentialError
from jobworker.simulators.service import FOREVER, Plan
from jobworker.testing import Kit
from tests.http_kind.conftest import POLL, START
from tests.http_kind.service import TOKEN
from tests.setup.test_init import mistakes

RIGHT = START + POLL


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (RIGHT.replace('once = "never"', ""), 'start: once must say .* Write "token" if'),
        (RIGHT.replace("never", "token"), 'start: once = "token" needs ${mark} or ${uuid}'),
        (RIGHT.replace("never", "find").replace("/jobs", "/${mark}", 1), "needs a list table with mark"),
        (RIGHT.replace("never", "id").replace("/jobs", "/${uuid}?a=${mark}", 1), "not both"),
        (RIGHT.replace("never", "id").replace("/jobs", "/${mark}", 1), "start: .* is the mark. Remove id"),
        (RIGHT + 'json = { api_key = { env = "KEY" } }', "json.api_key: a secret cannot go in a body"),
        (RIGHT.replace('id = "body.id"', ""), "start: id is required. Say where"),
        (RIGHT.replace("POST /jobs", "/jobs"), "start.call: must be a method and a path"),
        (
            RIGHT.replace("POST /jobs", "POST http://127.0.0.1/jobs"),
            "start.call: must be a method and a path",
        ),
        (RIGHT.replace("POST /jobs", "POST ${spec.url}"), "start.call: must be a method and a path"),
        (RIGHT.replace("POST /jobs", "POST /jobs/${id}"), "start: this call has no ${id}"),
        (RIGHT.replace("${id}", "${ID}"), "poll: this call has no ${ID}. Did you mean 'id'"),
        (RIGHT.replace("${id}", "{id}"), "poll: call: write ${id}"),
        (RIGHT.replace("${id}", "${id"), "poll: a ${ is not closed"),
        (RIGHT.replace("${id}", "latest"), "poll.call does not say which run"),
        (RIGHT.replace("${id}", "${keep.op}"), "${keep.op} is not in start.keep"),
        (RIGHT.replace("body.status", "bdy.status"), "poll.word: .*Did you mean 'body'"),
        (RIGHT.replace("body.status", "$.status"), "poll.word: .* at 0. An expression has paths"),
        (RIGHT.replace("word =", "wrod ="), "poll: unknown key 'wrod'. Did you mean 'word'"),
        (
            RIGHT.replace("succeeded", "success"),
            "poll.states: unknown key 'success'. Did you mean 'succeeded'",
        ),
        (RIGHT.replace('"broken"', '"DONE"'), "'DONE' is under both succeeded and failed"),
        (RIGHT + 'outputs = "body.("', "poll.outputs: 'body.\\('"),
        (START, "poll: is required"),
        ('cancel = "DELETE /jobs"' + RIGHT, "cancel: must be a table"),
        ('headers = { A = "${TOKEN}" }' + RIGHT, 'write { env = "NAME" }'),
        (
            'list = { call = "GET /?a=${next}", items = "body" }' + RIGHT,
            "list: ${next} must be a whole parameter",
        ),
        ('kind = "rey"', "Did you mean 'ray'"),
        ('kind = "ray"\npoll = { wrod = "a" }', "poll: unknown key 'wrod'"),
    ],
)
def test_a_wrong_table_is_refused_at_load_with_its_key_and_the_remedy(backend_of, text, complaint):
    with pytest.raises(ConfigError, match=complaint.replace("${", r"\$\{")):
        backend_of(text)


def test_a_presets_keys_may_be_overridden_or_taken_away(backend_of):
    text = 'kind = "ray"\npoll_interval = 9\nlist = false\npoll = { states = { running = ["BUSY"] } }'
    settings = backend_of(text).settings
    assert (settings.poll_interval, settings.list, settings.poll.word) == (9, None, "body.status")
    assert (settings.poll.states.running, settings.poll.states.failed) == (("BUSY",), ("FAILED",))
    assert mistakes(f'[connections.a]\nurl = "http://a"\n{text}') == []
    assert mistakes('connections.a = { kind = "http", url = "http://a" }') == [
        "'poll' is a required property"
    ]


@pytest.mark.parametrize("kind", ["http", *presets.names()])
def test_init_writes_a_table_that_loads(shell, kind):
    shell.run("init", kind)
    assert load_config(shell.folder / "jobworker.toml").connection(kind).poll.word


@pytest.fixture
def configured(shell, renderer, shared_redis):
    def write(**changes):
        table = renderer.settings() | {"poll_interval": 0.01} | changes
        table = {key: value for key, value in table.items() if value is not None}
        config = {"redis_url": shared_redis.url, "namespace": "tables", "connections": {"render": table}}
        (shell.folder / "jobworker.toml").write_text(toml_table(None, config))
        (shell.folder / "spec.yaml").write_text("name: frame")
        return shell

    return write


def test_a_dry_run_shows_the_request(configured, renderer):
    shown = json.loads(configured().run("submit", "render", "spec.yaml", "--dry-run").stdout)
    assert (shown["method"], shown["url"], shown["body"]) == (
        "POST",
        f"{renderer.url}/jobs",
        {"name": "frame"},
    )
    assert shown["headers"]["Authorization"] == "Bearer [hidden]"
    assert re.fullmatch("[a-z0-9-]{35}", shown["headers"]["Idempotency-Key"])
    assert renderer.calls == []


def test_try_prints_each_call_its_reply_and_what_was_read(configured, renderer):
    renderer.once = "find"
    renderer.plan = Plan(log=(f"\x1b[2J {TOKEN}", ""))
    printed = configured().run("try", "render", "spec.yaml").stdout
    assert len(re.findall("^> (GET|POST) ", printed, re.M)) == len(renderer.calls)
    for line in (
        "< 201",
        '  start.id: body.id gives "1"',
        '  poll.word: body.status gives "done"',
        "A lookup finds the run.",
    ):
        assert line in printed.splitlines()
    assert TOKEN not in printed
    assert "\x1b" not in printed


def test_try_tells_of_a_once_that_does_not_hold(configured, renderer):
    start = renderer.settings()["start"] | {"headers": {"Idempotence": "${mark}"}}
    assert (
        "a second run, 2"
        in configured(start=start).run("try", "render", "spec.yaml", "--repeat", status=1).stdout
    )
    renderer.once = "find"
    listing = renderer.settings()["list"] | {"mark": "body.label"}
    assert "Wrong: a lookup" in configured(list=listing).run("try", "render", "spec.yaml", status=1).stdout


def test_try_proves_a_find_by_its_lookup_and_never_repeats_an_unsafe_start(configured, renderer):
    renderer.once = "find"
    assert "A lookup finds the run." in configured().run("try", "render", "spec.yaml", "--repeat").stdout
    renderer.once = "never"
    assert "Leave it out" in configured().run("try", "render", "spec.yaml", "--repeat", status=2).stderr
    assert len(renderer.runs) == 1


def test_try_names_the_keys_of_a_list_that_does_not_show_the_run(configured, renderer):
    renderer.plan = Plan(duration=FOREVER)
    listing = renderer.settings()["list"] | {"id": "body.number"}
    assert "check list.id" in configured(list=listing).run("try", "render", "spec.yaml", "--cancel").stdout


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('token = { env = "UNSET" }' + RIGHT, "token"),
        ('headers = { X-Key = { env = "UNSET" } }' + RIGHT, "headers.X-Key"),
        (RIGHT + 'query = { key = { env = "UNSET" } }', "query.key"),
    ],
)
def test_a_missing_secret_is_named_by_the_key_that_the_table_has(backend_of, text, key):
    with pytest.raises(CredentialError, match=f"^{key}: the environment variable UNSET"):
        backend_of(text).poll(Run("1"))


def test_try_can_cancel_and_names_a_run_that_it_leaves(configured, renderer):
    renderer.plan = Plan(duration=FOREVER)
    assert "would end as cancelled" in configured().run("try", "render", "spec.yaml", "--cancel").stdout
    poll = renderer.settings()["poll"] | {"word": "body.state"}
    told = configured(poll=poll).run("try", "render", "spec.yaml", status=3).stderr
    assert "The run 2 may still be going" in told
    assert "poll.word = 'body.state' gives null" in told
    start = renderer.settings()["start"] | {"id": "body.job_id"}
    assert (
        "A run may have started" in configured(start=start).run("try", "render", "spec.yaml", status=3).stderr
    )


@pytest.mark.parametrize(("token", "level"), [(TOKEN, "ok"), ("wrong-token", "failed")])
def test_the_doctor_tries_the_token_and_starts_nothing(configured, renderer, token, level):
    lines = configured(token=token).run("doctor", "--json", status=1).stdout.splitlines()
    assert {each["subject"]: each["level"] for each in map(json.loads, lines)}["connection render"] == level
    assert renderer.runs == {}


def test_the_doctor_asks_for_a_verify_call_where_it_has_none_to_make(configured):
    assert "verify = { call" in configured(list=None).run("doctor", status=1).stdout


def test_simulate_points_to_try(shell):
    assert "jobworker try" in shell.run("simulate", "ray", status=2).stderr


def test_the_kit_checks_specs_by_the_table_and_makes_no_call(scripted):
    with Kit({"connections": {"ray": {"kind": "ray", "url": scripted.url}}}) as kit:
        with pytest.raises(InvalidSpec, match="the spec needs entrypoint"):
            kit.client.submit("ray", {})
        job = kit.client.submit("ray", {"entrypoint": "true"})
        kit.drain()
        assert job.refresh().state == "succeeded"
    assert scripted.calls == []
