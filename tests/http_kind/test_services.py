"""The awkward habits of real services, each with a table that copes."""

import uuid

import pytest

from jobworker import State
from jobworker.backends.base import Run
from jobworker.errors import BadRequest, Refused, RunMissing, ServiceError, Unavailable
from jobworker.simulators.server import Response
from tests.http_kind.conftest import POLL, START, attempt

MARK = attempt().mark
PAGE = Response(200, b"<!DOCTYPE html><h1>Sign in</h1>", {"Content-Type": "text/html"})


def states(backend, scripted, run, *replies):
    scripted.says(*replies)
    return [backend.poll(run).state for _ in replies]


def test_the_http_status_as_the_word_and_a_uuid_as_the_token(backend_of, scripted):
    snowflake = backend_of("""
        [start]
        call = "POST /statements?async=true"
        query = { requestId = "${uuid}", retry = true }
        once = "token"
        id = "body.statementHandle"
        [poll]
        call = "GET /statements/${id}"
        accept = [422]
        word = "status"
        message = "body.message"
        outputs = { rows = "body.data" }
        states = { running = 202, succeeded = 200, failed = 422 }
    """)
    scripted.says(Response(202, {"statementHandle": "h"}))
    run, _ = snowflake.submit(attempt()), snowflake.submit(attempt())
    first, second = (call.query for call in scripted.calls)
    assert (
        first == second == {"async": "true", "retry": "true", "requestId": str(uuid.UUID(first["requestId"]))}
    )
    replies = Response(202, {}), Response(422, {"message": "no table"}), {"data": [[1]]}
    assert states(snowflake, scripted, run, *replies) == [State.RUNNING, State.FAILED, State.SUCCEEDED]
    assert snowflake.outputs(run, snowflake.poll(run)) == {"rows": [[1]]}
    with pytest.raises(Unavailable, match="it is a web page"):
        states(snowflake, scripted, run, PAGE)


def test_numbers_as_words_and_ids(backend_of, scripted):
    dbt = backend_of("""
        start = { call = "POST /jobs/${spec.job}/run/", once = "never", id = "body.data.id" }
        [poll]
        call = "GET /runs/${id}/"
        word = "body.data.status"
        states = { starting = [1, 2], succeeded = [10] }
    """)
    scripted.says({"data": {"id": 0}})
    run = dbt.submit(attempt({"job": 7}))
    assert (run.id, scripted.last.path) == ("0", "/jobs/7/run/")
    replies = ({"data": {"status": word}} for word in (1, 3, 10))
    assert states(dbt, scripted, run, *replies) == [State.STARTING, None, State.SUCCEEDED]


BIGQUERY = """
[start]
call = "POST /jobs"
json = { jobReference = { jobId = "${mark}" } }
once = "id"
[poll]
call = "GET /jobs/${id}"
query = { location = "${spec.jobReference.location}" }
word = "'ERROR' if body.status.errorResult else body.status.state"
states = { running = "RUNNING", succeeded = "DONE", failed = "ERROR" }
[list]
call = "GET /jobs"
items = "body.jobs or []"
id = "body.jobReference.jobId"
"""
IN_EUROPE = {"jobReference": {"location": "EU"}}


def test_a_word_of_two_fields_and_a_part_of_the_spec_in_each_poll(backend_of, scripted):
    bigquery = backend_of(BIGQUERY)
    scripted.says({})
    run = bigquery.submit(attempt(IN_EUROPE))
    assert scripted.last.json() == {"jobReference": {"location": "EU", "jobId": MARK}}
    replies = {"status": {"state": "DONE"}}, {"status": {"state": "DONE", "errorResult": {"reason": "x"}}}
    assert states(bigquery, scripted, run, *replies) == [State.SUCCEEDED, State.FAILED]
    assert scripted.last.query == {"location": "EU"}
    with pytest.raises(Refused, match="It was attached"):
        bigquery.poll(Run("attached"))


def test_an_ending_is_not_believed_from_a_list(backend_of, scripted):
    words = {"a": "RUNNING", "b": "DONE", "stranger": "RUNNING"}
    scripted.says(
        {"jobs": [{"jobReference": {"jobId": k}, "status": {"state": v}} for k, v in words.items()]}
    )
    assert list(backend_of(BIGQUERY).survey([Run("a"), Run("b")])) == ["a"]


def test_a_conflict_over_something_else_is_not_taken_for_the_run(backend_of, scripted):
    """Airflow answers so for a date that is taken."""
    scripted.says(Response(409, {"detail": "the date is taken"}), Response(404, {}))
    with pytest.raises(Refused, match="the date is taken"):
        backend_of(BIGQUERY).submit(attempt(IN_EUROPE))


def test_nor_is_the_run_that_a_conflict_names(backend_of, scripted):
    scripted.says(Response(409, {"id": "somebody-elses", "message": "a sync is running"}))
    with pytest.raises(Refused, match="a sync is running"):
        backend_of(START.replace("never", "token").replace("/jobs", "/${mark}") + POLL).submit(attempt())


def test_a_default_may_be_null_and_a_replaced_key_gets_a_warning(backend_of):
    airflow = backend_of(START + 'defaults = { date = "${null}" }\njson = { run = "${mark}" }' + POLL)
    assert airflow.preview(attempt()).body == {"date": None, "run": MARK}
    assert airflow.preview(attempt({"date": "today"})).body["date"] == "today"
    assert airflow.warnings({"run": "mine"}) == ["the connection's start.json replaces the spec's run"]


GOOGLE = """
cancel = { call = "POST /${keep.operation}:cancel" }
list = { call = "GET /operations", items = "body.operations", id = "body.name" }
[start]
call = "POST /batches?requestId=${mark}"
once = "token"
id = "body.metadata.batch"
keep = { operation = "body.name" }
[poll]
call = "GET /${id}"
word = "'failed' if body.error else 'done' if body.done else 'busy'"
states = { running = "busy", succeeded = "done", failed = "failed" }
"""


def test_names_with_slashes_and_a_value_that_is_kept(backend_of, scripted):
    google = backend_of(GOOGLE, under="/v1")
    scripted.says({"name": "projects/p/operations/9", "metadata": {"batch": "projects/p/batches/b"}})
    run = google.submit(attempt())
    replies = {}, {"done": True, "error": {"code": 3}}, {"done": True}
    assert states(google, scripted, run, *replies) == [State.RUNNING, State.FAILED, State.SUCCEEDED]
    assert scripted.last.path == "/v1/projects/p/batches/b"
    assert google.cancel(run)
    assert scripted.last.path == "/v1/projects/p/operations/9:cancel"
    with pytest.raises(Unavailable, match="not JSON"):
        states(google, scripted, run, Response(200, b"upstream says hello"))
    scripted.says({"operations": [{"name": run.id}]})
    assert google.survey([run]) == {}, "an item without the word's fields might be running, or not"


def test_a_url_in_a_header_and_words_in_any_case(backend_of, scripted):
    azure = backend_of("""
        [start]
        call = "PUT /runs/${mark}"
        once = "token"
        id = "headers.Operation-Location or headers.Location"
        [poll]
        call = "GET ${id}"
        word = "body.status or status"
        states = { running = 202, succeeded = "Succeeded" }
    """)
    scripted.says(Response(202, b"", {"location": f"{scripted.url}/ops/1?api-version=2024"}))
    run = azure.submit(attempt())
    assert states(azure, scripted, run, Response(202), {"status": "SUCCEEDED"}) == [
        State.RUNNING,
        State.SUCCEEDED,
    ]
    assert (scripted.last.path, scripted.last.query) == ("/ops/1", {"api-version": "2024"})


def test_a_refused_cancel_of_a_live_run_is_not_taken_for_a_stop(backend_of, scripted):
    scripted.says(Response(404, {"message": "no such route"}), {"status": "busy"})
    with pytest.raises(Refused, match="no such route"):
        backend_of('cancel = { call = "POST /jobs/${id}/stpo" }' + START + POLL).cancel(Run("1"))


@pytest.mark.parametrize("body", [b"", b"404 page not found", b"<html>nginx</html>"])
def test_a_404_that_may_be_a_proxys_neither_loses_a_run_nor_passes_for_its_stop(backend_of, scripted, body):
    table = 'cancel = { call = "DELETE /jobs/${id}" }' + START + POLL
    scripted.says(Response(404, body))
    for call in (backend_of(table).poll, backend_of(table).cancel):
        with pytest.raises(Refused, match=r"set poll\.missing") as raised:
            call(Run("1"))
        assert not isinstance(raised.value, RunMissing)
    with pytest.raises(RunMissing):
        backend_of(table + 'missing = "status == 404"').poll(Run("1"))


@pytest.mark.parametrize("reply", [PAGE, *(Response(status, {"error": "no"}) for status in (401, 429, 503))])
def test_an_outage_is_no_verdict_on_a_run_or_a_spec(backend_of, scripted, reply):
    backend = backend_of(START + 'invalid = "not body.id"' + POLL + 'missing = "not body.status"')
    scripted.says(reply, reply, {}, Response(400, {}))
    for call, about in [(backend.poll, Run("1")), (backend.submit, attempt())]:
        with pytest.raises(ServiceError) as raised:
            call(about)
        assert not isinstance(raised.value, RunMissing | BadRequest)
    with pytest.raises(RunMissing):
        backend.poll(Run("1"))
    with pytest.raises(BadRequest):
        backend.submit(attempt())


def test_a_reply_that_was_cut_is_no_success(backend_of, scripted):
    word = "'busy' if status == 202 else 'broken' if body.error else 'done'"
    backend = backend_of(START + POLL.replace("body.status", word))
    replies = Response(202, b"Accepted"), Response(204)
    assert states(backend, scripted, Run("1"), *replies) == [State.RUNNING, State.SUCCEEDED]
    with pytest.raises(Unavailable, match="not JSON"):
        states(backend, scripted, Run("1"), Response(200, b'{"error": "out of mem'))


def test_a_log_in_pages_and_half_a_line(backend_of, scripted):
    livy = backend_of('log = { call = "GET /log/${id}?from=${offset}", text = "body.log" }' + START + POLL)
    scripted.says({"log": ["c", "d"]})
    page = livy.logs(Run("1"), 2)
    assert (page.lines, page.cursor, scripted.last.query) == (["c", "d"], 4, {"from": "2"})
    whole = backend_of('log = { call = "GET /log/${id}" }' + START + POLL)
    scripted.says(b"a\r\nhal", {"status": "busy"})
    assert whole.logs(Run("1"), 1).lines == []
    scripted.says({"status": "broken"}, b"a\nKeyError")
    assert whole.cause(Run("1"), whole.poll(Run("1"))) == "the run ended as broken\na\nKeyError"


def finder(backend_of, more, call="GET /jobs"):
    return backend_of(f"""
        start = {{ call = "POST /jobs", once = "find", id = "body.id", json = {{ name = "${{mark}}" }} }}
        {POLL}
        [list]
        call = "{call}"
        items = "body.jobs or []"
        mark = "body.name"
        {more}
    """)


def listed(*ids, **more):
    return {"jobs": [{"id": each, "name": MARK if each == "ours" else None} for each in ids], **more}


def test_a_lookup_turns_pages_by_url_and_by_offset(backend_of, scripted):
    scripted.says(listed(1, next=f"{scripted.url}/jobs?page=2"), listed("ours"))
    assert finder(backend_of, 'next = "body.next"').find(attempt()).runs == [Run("ours")]
    assert scripted.last.query == {"page": "2"}
    scripted.says(listed(1, 2), listed("ours"), listed())
    assert finder(backend_of, "", "GET /jobs?from=${offset}").find(attempt()).runs == [Run("ours")]
    assert scripted.last.query == {"from": "3"}


@pytest.mark.parametrize(
    ("second_page", "complaint"),
    [
        (Response(404, {}), "cannot be listed"),
        (PAGE, "web page"),
        (Response(200, b'{"jobs": [{"id"'), "not JSON"),
        ({"jobs": "many"}, "no list of runs"),
        (listed(next="/jobs?page=2"), "leads back"),
        (listed(next="a-cursor"), "gives no URL"),
        (listed(next="/jobs/%2e%2e/admin"), "not under the connection's url"),
    ],
)
def test_a_lookup_that_cannot_reach_its_last_page_fails(backend_of, scripted, second_page, complaint):
    scripted.says(listed(1, next="/jobs?page=2"), second_page)
    with pytest.raises(Unavailable, match=complaint):
        finder(backend_of, 'next = "body.next"').find(attempt())


def test_so_does_one_whose_pages_never_end(backend_of, scripted):
    scripted.says(listed(1))
    with pytest.raises(Unavailable, match="over 200 pages"):
        finder(backend_of, "", "GET /jobs?from=${offset}").find(attempt())


def test_a_lookup_reads_to_the_end_also_for_an_attempt_that_redis_has_forgotten(backend_of, scripted):
    scripted.says(listed(5, 4), listed(3, 2), listed("ours", 1), listed())
    assert finder(backend_of, "", "GET /jobs?from=${offset}").find(attempt()).runs == [Run("ours")]
