"""Each preset with the manual's table and spec, on replies shaped after the vendor's own description.

tests/real has Ray and Airflow themselves.
"""

import tomllib
import uuid
from contextlib import ExitStack, closing

import pytest
import yaml

from jobworker import InvalidSpec, State
from jobworker.backends.base import Run
from jobworker.backends.outputs import first_gap
from jobworker.config import load_config, plugins, presets
from jobworker.errors import BadRequest, Refused, RunMissing, Throttled, Unavailable
from jobworker.simulators.server import Response
from tests.http_kind.conftest import attempt
from tests.test_docs import blocks

MARK = attempt().mark
TABLES = [
    table for text in blocks("presets", "toml") for table in tomllib.loads(text)["connections"].values()
]
MANUAL = {
    table["kind"]: (table, yaml.safe_load(spec))
    for table, spec in zip(TABLES, blocks("presets", "yaml"), strict=True)
}


class Tried:
    def __init__(self, backend, spec, scripted):
        self.backend, self.attempt, self._scripted = backend, attempt(spec), scripted
        self.run = Run(MARK, handle=backend.handle_of(self.attempt))

    def submit(self, *replies):
        self._scripted.says(*replies)
        return self.backend.submit(self.attempt)

    def poll(self, reply):
        self._scripted.says(reply)
        return self.backend.poll(self.run)

    def outputs(self, reply):
        return self.backend.outputs(self.run, self.poll(reply))

    def cause(self, reply, details):
        status = self.poll(reply)
        self._scripted.says(details)
        return self.backend.cause(self.run, status)

    def cancel(self, *replies):
        """The calls that it makes."""
        self._scripted.says(*replies)
        before = len(self._scripted.calls)
        assert self.backend.cancel(self.run)
        return [f"{call.method} {call.target}" for call in self._scripted.calls[before:]]


@pytest.fixture
def preset(scripted):
    with ExitStack() as stack:

        def make(kind):
            table, spec = MANUAL[kind]
            table = table | {"url": scripted.url, "token": "a-made-up-token"}
            settings = load_config({"connections": {"a": table}}).connection("a")
            return Tried(
                stack.enter_context(closing(plugins.load("backends", kind)(settings))), spec, scripted
            )

        yield make


@pytest.mark.parametrize("kind", sorted(presets.names()))
def test_the_manuals_spec_is_good_and_an_empty_one_is_not(preset, kind):
    tried = preset(kind)
    tried.backend.check(tried.attempt.spec)
    assert not tried.backend.warnings(tried.attempt.spec)
    with pytest.raises(InvalidSpec, match="the spec needs"):
        tried.backend.check({})


@pytest.mark.parametrize("kind", sorted(presets.names()))
@pytest.mark.parametrize("reply", [{}, Response(200, b"ok"), Response(408, b""), Response(422, {})])
def test_a_strangers_reply_is_no_status(preset, kind, reply):
    with pytest.raises((Unavailable, Refused)):
        preset(kind).poll(reply)


def test_ray_is_given_no_output_that_it_would_expand(preset):
    backend, place = preset("ray").backend, ("runtime_env", "env_vars", "DAY")
    assert backend.literal(place, "5 $ each") == "5 $ each"
    assert backend.literal(("metadata", "day"), "$HOME") == "$HOME"
    for text in ("$RAY_AUTH_TOKEN", "a ${HOME}", "a$"):
        with pytest.raises(InvalidSpec, match="would expand"):
            backend.literal(place, text)


def test_airflow_fails_no_run_that_has_ended_and_believes_no_success_after_a_cancel(preset):
    airflow = preset("airflow")
    assert [call.split()[0] for call in airflow.cancel({"state": "success"})] == ["GET"]
    assert [call.split()[0] for call in airflow.cancel({"state": "running"})] == ["GET", "PATCH"]
    note = airflow.backend.settings.cancel.json_["note"]
    words = ("running", "success", "failed")
    assert [airflow.poll({"state": word, "note": note}).state for word in words] == [
        State.RUNNING,
        State.CANCELLED,
        State.CANCELLED,
    ]
    with pytest.raises(BadRequest, match="Unique"):
        airflow.submit(
            Response(409, {"detail": {"reason": "Unique constraint violation"}}),
            Response(404, {"detail": "The DagRun with dag_id: `nightly` was not found"}),
        )


def test_livy_knows_a_batch_by_its_name(preset, scripted):
    livy = preset("livy")
    assert livy.submit(Response(201, {"id": 0, "name": MARK, "state": "starting"})).id == MARK
    assert (scripted.last.json()["name"], scripted.last.headers["X-Requested-By"]) == (MARK, "jobworker")
    taken = Response(400, {"msg": f"Rejected, Reason: Duplicate session name: Some({MARK}) for session 1"})
    gone = Response(404, {"msg": f"Session '{MARK}' not found."})
    assert livy.submit(taken, {"state": "running"}).id == MARK
    assert livy.submit(taken, gone).id == MARK, "a batch that is forgotten just then has run all the same"
    with pytest.raises(Throttled):
        livy.submit(Response(400, {"msg": "Rejected, too many sessions are being created!"}))
    with pytest.raises(RunMissing):
        livy.poll(gone)
    assert livy.cause({"state": "dead"}, {"log": ["a", "KeyError"]}) == "the run ended as dead\na\nKeyError"
    assert livy.cancel({"state": "success"}) == [f"GET /batches/{MARK}"]
    assert livy.cancel({"state": "running"}, {"msg": "deleted"})[1:] == [f"DELETE /batches/{MARK}"]


def test_dbt_finds_its_run_by_the_cause_on_any_page(preset, scripted):
    dbt = preset("dbt-cloud")
    assert dbt.submit({"data": {"id": 7}}).id == "7"
    sent = scripted.last.json()
    assert (scripted.last.path, sent.keys()) == ("/jobs/456/run/", {"cause", "git_branch"})
    others = {"data": [{"id": 100 + number, "trigger": {"cause": "Scheduled"}} for number in range(100)]}
    scripted.says(others, {"data": [{"id": 7, "trigger": sent}]}, {"data": []})
    assert [run.id for run in dbt.backend.find(dbt.attempt).runs] == ["7"]
    assert scripted.last.query.items() >= {"job_definition_id": "456", "offset": "101"}.items()
    scripted.says({"data": [{"id": 7, "trigger": None}]}, {"data": []})
    with pytest.raises(Unavailable, match="does not fit"):
        dbt.backend.find(dbt.attempt)


def test_dbts_numbers_cause_and_outputs(preset):
    dbt = preset("dbt-cloud")
    states = [dbt.poll({"data": {"status": number}}).state for number in (1, 2, 3, 10, 20, 30)]
    assert states == ["starting", "starting", "running", "succeeded", "failed", "cancelled"]
    assert dbt.outputs({"data": {"status": 10, "id": 7, "git_sha": "ab"}}) == {"run_id": 7, "git_sha": "ab"}
    failed = {"data": {"status": 20, "status_message": "It failed."}}
    assert dbt.cause(failed, {"data": {"failed_step": "dbt build"}}) == "It failed.\nfailed step: dbt build"
    assert dbt.cause(failed, Response(400, {})) == "It failed."


def google_error(status, reason, message=""):
    return Response(status, {"error": {"code": status, "message": message, "errors": [{"reason": reason}]}})


def test_bigquery_gets_the_requests_that_googles_client_makes(preset, scripted):
    """These are from google-cloud-bigquery 3.47, less its `prettyPrint` and `projection`."""
    bigquery, jobs = preset("bigquery"), "/bigquery/v2/projects/my-project/jobs"
    assert bigquery.submit({}) == bigquery.run
    assert scripted.last.target == jobs
    day = {"name": "day", "parameterType": {"type": "DATE"}, "parameterValue": {"value": "2026-01-31"}}
    assert scripted.last.json() == {
        "jobReference": {"jobId": MARK, "projectId": "my-project", "location": "europe-west2"},
        "configuration": {
            "query": {
                "query": "DELETE FROM sales.staging WHERE day = @day",
                "queryParameters": [day],
                "parameterMode": "NAMED",
                "useLegacySql": False,
            }
        },
    }
    bigquery.poll({"status": {"state": "RUNNING"}})
    assert scripted.last.target == f"{jobs}/{MARK}?location=europe-west2"
    assert bigquery.cancel({}) == [f"POST {jobs}/{MARK}/cancel?location=europe-west2"]


def test_bigquerys_endings_and_refusals(preset):
    bigquery = preset("bigquery")
    for reason, state in [("invalidQuery", "failed"), ("stopped", "cancelled")]:
        error = {"reason": reason, "message": "why"}
        status = bigquery.poll({"status": {"state": "DONE", "errorResult": error}})
        assert (status.state, status.code, status.message) == (state, reason, "why")
    done = {"status": {"state": "DONE"}, "statistics": {"query": {"numDmlAffectedRows": "3"}}}
    assert bigquery.outputs(done) == {"table": None, "rows_affected": 3, "bytes_billed": None}
    with pytest.raises(Throttled):
        bigquery.submit(google_error(403, "rateLimitExceeded"))
    taken = google_error(409, "duplicate", f"Already Exists: Job my-project:europe-west2.{MARK}")
    assert bigquery.submit(taken, google_error(404, "notFound")) == bigquery.run, "it is slow to show"
    with pytest.raises(Refused, match="Table"):
        bigquery.submit(google_error(409, "duplicate", "Already Exists: Table my-project:sales.staging"))


def statement(status, code, **more):
    return Response(status, {"statementHandle": "h", "code": code, "message": "why", **more})


def test_snowflake_repeats_its_request_id_and_reads_each_ending(preset, scripted):
    snowflake = preset("snowflake")
    assert snowflake.submit(statement(202, "333334")).id == snowflake.submit(statement(422, "002003")).id
    first, second = (call.query for call in scripted.calls)
    assert (
        first == second == {"async": "true", "retry": "true", "requestId": str(uuid.UUID(first["requestId"]))}
    )
    assert scripted.last.json()["warehouse"] == "ETL"
    for status, code, state in [
        (202, "333334", "running"),
        (200, "090001", "succeeded"),
        (422, "002003", "failed"),
        (422, "000604", "cancelled"),
        (422, "000630", "timed_out"),
        (408, "000630", "timed_out"),
    ]:
        assert snowflake.poll(statement(status, code)).state == state
    with pytest.raises(RunMissing):
        snowflake.poll(statement(422, "000709"))


def test_a_part_of_snowflakes_result_does_not_pass_for_all_of_it(preset):
    snowflake = preset("snowflake")
    whole, part = (
        snowflake.outputs(statement(200, "090001", data=[["1"]], resultSetMetaData={"numRows": rows}))
        for rows in (1, 2)
    )
    assert whole == {"rows": [["1"]], "stats": None}
    assert "more than one partition" in first_gap(part)
