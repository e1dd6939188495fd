"""Celery under the kit. These also fail if the internals that compat/capture.py patches change."""

import socket
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import celery
import pytest
from celery import chord, group
from celery.exceptions import TaskRevokedError, TimeoutError
from kombu.exceptions import EncodeError

import jobworker
from jobworker.celery.broker.wake import mounted_apps
from jobworker.testing import Kit, failure, running, success
from tests.support.proxies import refuse_calls

NOWHERE = "redis://127.0.0.1:9/0"
SCHEDULED = {
    "connections": {"etl": {"kind": "databricks", "url": "http://127.0.0.1:9", "token": {"env": "UNSET"}}},
    "schedules": {
        "nightly": {
            "connection": "etl",
            "cron": "0 2 * * *",
            "spec": {"job_id": 1, "job_parameters": {"day": "${scheduled_date}"}},
        }
    },
}


@pytest.fixture(autouse=True)
def no_network(monkeypatch, tmp_path):
    """Attempts are noted as well as refused, since Celery swallows some errors."""
    attempts = []

    def refuse(_, address):
        attempts.append(address)
        raise AssertionError(f"connected to {address}")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    refuse_calls(monkeypatch, attempts)
    yield
    assert attempts == []


def make_app(*, mount=True, **settings):
    app = celery.Celery("shop", broker=NOWHERE, backend=NOWHERE, set_as_current=False)
    app.conf.update(task_send_sent_event=True, **settings)
    app.seen = []

    @app.task(name="note", shared=False)
    def note(value):
        app.seen.append(value)
        return value

    @app.task(name="on_error", shared=False)
    def on_error(request, error, traceback):
        app.seen.append(error)

    @app.task(name="flaky", shared=False, bind=True, max_retries=None)
    def flaky(task, failures):
        if task.request.retries < failures:
            raise task.retry(countdown=3600)
        return task.request.retries

    if mount:
        jobworker.mount(app, {"redis_url": NOWHERE})
    return app


@pytest.fixture(autouse=True)
def unmounted():
    yield
    mounted_apps.clear()


@pytest.fixture(params=[{}, {"task_always_eager": True}], ids=["sent", "eager"])
def app(request):
    return make_app(**request.param)


def job(name, **options):
    return jobworker.run.s(connection="etl", spec={"job_id": 1}, name=name, **options)


def test_our_own_app_needs_no_config_and_runs_a_canvas(jobworker_kit):
    jobworker_kit.script("etl", success({"rows": 7}, after="2h"))
    result = jobworker.run.delay(connection="etl", spec={"job_id": 42})
    [stored] = jobworker_kit.assert_submitted("etl", {"job_id": 42})
    assert (stored.id, result.state) == (result.id, "STARTED")
    with pytest.raises(TimeoutError):
        result.get(timeout=60)
    assert result.get()["outputs"] == {"rows": 7}

    assert chord([job("a"), job("b")], job("c")).delay().get()["name"] == "c"
    assert [each["name"] for each in group(job(name) for name in "de").delay().get()] == ["d", "e"]


def test_a_mounted_apps_canvas_runs_with_its_own_tasks(app, jobworker_kit):
    note = app.tasks["note"]
    result = (note.s("first") | group(job(name) for name in "ab") | note.s()).delay()
    assert [each["name"] for each in result.get()] == ["a", "b"]
    assert app.seen[0] == "first"
    assert [sent.name for sent in jobworker_kit.tasks] == ["note", "jobworker.run", "jobworker.run", "note"]


def test_a_failure_reaches_the_errback_and_ends_the_chain(app, jobworker_kit):
    jobworker_kit.script("etl", failure("out of memory"))
    result = (job("a") | job("never")).on_error(app.tasks["on_error"].s()).delay()
    with pytest.raises(jobworker.JobFailed, match="out of memory"):
        result.get()
    jobworker_kit.drain()
    assert [type(error) for error in app.seen] == [jobworker.JobFailed]
    jobworker_kit.assert_submitted(name="never", times=0)


TOO_LARGE = success({"ids": "1," * 600_000, "rows": 7})


def test_an_unavailable_output_fails_the_tasks_that_would_be_given_it(jobworker_kit):
    app = make_app()
    note, on_error = app.tasks["note"].s(), app.tasks["on_error"].s()
    jobworker_kit.script("etl", TOO_LARGE, TOO_LARGE, TOO_LARGE)
    for canvas in (job("alone"), (job("a") | note).on_error(on_error), chord([job("b")], note.clone())):
        with pytest.raises(Exception, match=r"succeeded, but its outputs\.ids .* 1 MiB"):
            canvas.delay().get()
    jobworker_kit.drain()
    assert app.seen
    for error in app.seen:
        assert isinstance(error, jobworker.OutputsUnavailable)
        assert (error.job.state, "outputs.ids" in str(error)) == ("succeeded", True)


def test_tasks_that_ignore_an_unavailable_output_go_on_and_on_end_gets_no_part_of_it(jobworker_kit):
    app = make_app()
    note = app.tasks["note"]
    jobworker_kit.script("etl", TOO_LARGE, TOO_LARGE, TOO_LARGE)
    assert (job("a") | job("b") | note.si("next")).delay().get() == "next"
    jobworker.Client().submit("etl", {}, on_end=note.s())
    jobworker_kit.drain()
    outputs = app.seen[-1]["outputs"]
    assert (list(outputs["ids"]), outputs["rows"]) == (["outputs_unavailable"], 7)


@pytest.mark.parametrize("mount", [True, False])
def test_on_end_runs_at_each_ending(jobworker_kit, mount):
    app = make_app(mount=mount)
    app.task(name=f"note-{mount}", shared=False)(app.tasks["note"].run)
    jobworker_kit.script("etl", failure(), success({"rows": 7}))
    submitted = jobworker.Client().submit("etl", {}, on_end=app.tasks[f"note-{mount}"].s())
    jobworker_kit.drain()
    submitted.retry()
    jobworker_kit.drain()
    assert [(each["state"], each["outputs"]) for each in app.seen] == [
        ("failed", {}),
        ("succeeded", {"rows": 7}),
    ]


def test_an_on_end_that_a_real_client_refuses_is_refused(jobworker_kit):
    note = make_app(task_create_missing_queues=False).tasks["note"]
    with pytest.raises(jobworker.InvalidOption, match="first argument is the job"):
        jobworker.Client().submit("etl", {}, on_end=note.s("one too many"))
    with pytest.raises(jobworker.InvalidOption, match="cannot be routed"):
        jobworker.Client().submit("etl", {}, on_end={"task": "note", "options": {"queue": "emials"}})
    assert jobworker_kit.submitted == []


def test_a_revoke_cancels_the_job_and_a_refusal_fails_the_task(app, jobworker_kit):
    jobworker_kit.script("etl", running())
    result = job("a").delay()
    with pytest.raises(AssertionError, match="would never end"):
        result.get()
    result.revoke()
    with pytest.raises(TaskRevokedError):
        result.get()
    last, [action] = jobworker_kit.client.get(result.id).history()[-1], jobworker_kit.client.audit()
    assert (last.state, last.by, action.by, action.target) == ("cancelled", "celery", "celery", result.id)
    with pytest.raises(jobworker.InvalidOption):
        job("b", retries=-1).delay().get()


def test_countdowns_pass_on_the_kits_clock_and_messages_are_serialized(jobworker_kit):
    app, began = make_app(), jobworker_kit.now
    assert app.tasks["flaky"].delay(2).get() == 2
    assert timedelta(hours=1.99) < jobworker_kit.now - began < timedelta(hours=2.01)
    with pytest.raises(EncodeError):
        app.tasks["note"].delay(object())

    app.send_task("of.another.service", [1])
    jobworker_kit.drain()
    assert (jobworker_kit.tasks[-1].name, jobworker_kit.tasks[-1].args) == ("of.another.service", [1])


def test_a_task_that_retries_for_ever_does_not_hang_the_test(jobworker_kit, monkeypatch):
    monkeypatch.setattr("jobworker.testing.world._MOST_QUIET_STRIDES", 10)
    make_app().tasks["flaky"].delay(10**9)
    with pytest.raises(AssertionError, match="without end"):
        jobworker_kit.drain()


def test_a_group_made_from_a_generator_is_taken_too(app, jobworker_kit):
    assert [each["name"] for each in group(job(name) for name in "ab").delay().get()] == ["a", "b"]


def test_an_apps_other_tasks_stay_eager(jobworker_kit):
    app = make_app(task_always_eager=True)
    assert app.tasks["note"].delay("now").successful()
    assert (app.seen, jobworker_kit.tasks) == (["now"], [])


def test_a_producer_that_has_only_celery_is_taken_too(jobworker_kit):
    result = make_app(mount=False).send_task("jobworker.run", kwargs={"connection": "etl", "spec": {}})
    assert result.get()["state"] == "succeeded"


def test_nothing_of_a_kit_outlasts_it():
    app, own = make_app(task_always_eager=True), jobworker.app
    with Kit() as kit:
        task_id = job("a").delay().get()["id"]
        job("left").apply_async(countdown=60)
    assert jobworker.app is own
    assert app.conf.task_always_eager
    assert type(app.backend).__name__ == type(jobworker.run.backend).__name__ == "RedisBackend"
    assert app.pool.connection.port == app.producer_pool.connections.connection.port == 9
    with Kit() as kit:
        kit.drain()
        assert (kit.submitted, app.AsyncResult(task_id).state) == ([], "PENDING")


@pytest.mark.parametrize("jobworker_config", [SCHEDULED])
@pytest.mark.parametrize("jobworker_now", [datetime(2031, 1, 30, 2, 0, 1, tzinfo=UTC)])
def test_schedules_fire_as_the_clock_is_advanced(jobworker_kit):
    jobworker_kit.drain()
    jobworker_kit.advance(timedelta(days=2, seconds=-2))
    jobworker_kit.assert_submitted("etl", {"job_parameters": {"day": "2031-01-31"}})
    jobworker_kit.advance(1)
    assert [job.state for job in jobworker_kit.assert_submitted("etl", times=2)] == ["succeeded"] * 2
    jobworker_kit.advance("3d", schedules=False)
    assert len(jobworker_kit.submitted) == 2


@pytest.mark.parametrize("spec", [{"job_id": 1}, None], ids=["failed", "refused"])
@pytest.mark.parametrize("wrong", [7, None, ["note"], {"name": "note"}, {"task": "note", "options": "x"}])
def test_a_wrong_errback_sent_by_name_is_left_out(jobworker_kit, caplog, wrong, spec):
    app = make_app()
    jobworker_kit.script("etl", failure())
    keywords = {"connection": "etl", "spec": spec}
    result = app.send_task("jobworker.run", kwargs=keywords, link_error=[wrong, "note", {"task": "note"}])
    jobworker_kit.advance("1m")
    assert (result.state, app.seen) == ("FAILURE", [result.id] * 2)
    assert caplog.text.count("is not a Celery signature") == 1
    assert "tried again" not in caplog.text


def test_a_wrong_errback_that_is_already_stored_is_left_out(jobworker_kit):
    app = make_app()
    with patch("jobworker.celery.run.drop_wrong_links"):
        result = app.send_task("jobworker.run", kwargs={"connection": "etl", "spec": {}}, link_error=7)
    jobworker_kit.advance("1m")
    assert result.state == "SUCCESS"


def test_a_task_that_makes_no_job_logs_why(jobworker_kit, caplog):
    result = job("a", retries="many").delay()
    [line] = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert line.startswith(f"task {result.id} made no job: wrong option: retries")


def test_an_on_end_that_is_no_signature_is_refused_by_the_sender(app, jobworker_kit):
    with pytest.raises(jobworker.InvalidOption, match=r"on_end: must be .* my_task\.s\(\)"):
        job("a", on_end=app.tasks["note"]).delay()
