"""Tokens, roles, a token's connections, and what only an admin may send."""

import asyncio
import json
import sys
from contextlib import suppress
from functools import partial

import pytest

from jobworker import InvalidOption
from jobworker.settings import Secret
from tests.support.site import TOKENS
from tests.support.waiting import eventually
from tests.web.replies import ids, problem

JOBS, WORKFLOWS = "/api/v1/jobs", "/api/v1/workflows"
SPECS = {"etl": {"job_id": 42}, "ml": {"jobName": "train"}}
ETL, ML = ({"connection": name, "spec": spec} for name, spec in SPECS.items())
NOTICE = {"run": {"run_id": 1}}
NAMED = {"connections": "ml", "limits": "ml", "sinks": "ops"}
BODIES = {
    f"{JOBS}/cancel": {"ids": ["none"]},
    f"{JOBS}/retry": {"ids": ["none"]},
    f"{JOBS}/{{id}}/attach": {"remote_id": "1"},
    "/api/v1/connections/{id}/attach": {"remote_id": "1"},
    "/api/v1/limits/{id}": {"max_active": 1},
    "/api/v1/schedules/{id}": ETL | {"cron": "@yearly"},
    "/api/v1/schedules/{id}/backfill": {"start": "2020-01-01", "end": "2020-01-01"},
}
NIGHTLY = {"nightly": ML | {"cron": "@yearly"}}


def flow(step, **more):
    return {"definition": {"name": "flow", "params": {"where": "etl"}, "steps": {"only": step}}, **more}


def operations(site):
    """From the document, so that a new route is tested without being named here."""
    paths = site.get("/api/v1/openapi.json", token=None).json()["paths"]
    found = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    assert len(found) >= 15
    return found


def kind_of(path):
    return path.removeprefix("/api/v1/").split("/")[0]


def test_every_route_needs_a_token(site, monkeypatch):
    monkeypatch.setattr("jobworker.web.guesses._STEP", 0)
    cookie = site.sign_in("admin")
    for method, path in operations(site):
        for token, options in [(None, {}), ("nobody", {}), (None, {"cookies": cookie})]:
            reply = site.call(method, f"{path}?token=secret-of-admin", token=token, **options)
            assert "token" in problem(reply, 401)
            assert reply.headers["WWW-Authenticate"].startswith("Bearer")
    for header in ("Bearer", "Bearer é", "secret-of-admin", "Basic !"):
        problem(site.get(JOBS, headers={"Authorization": header}), 401)
    problem(site.get(JOBS, token=None, auth=("admin", "secret-of-admin")), 401)


@pytest.mark.parametrize(("token", "may_change"), [("reader", False), ("submitter", True)])
def test_roles_hold_on_every_route(rig, serve, receiver, token, may_change):
    rig.sink("ops", receiver)
    site, client = serve(schedules=NIGHTLY), rig.client
    job, workflow = client.submit("etl", SPECS["etl"]), client.submit_workflow(flow(ETL)["definition"])
    subjects = NAMED | {"workflows": workflow.id, "jobs": job.id, "schedules": "nightly"}
    bodies = BODIES | {JOBS: ETL, WORKFLOWS: flow(ETL), "/hooks/{connection}": NOTICE}
    for method, path in operations(site):
        address = path.format(id=subjects.get(kind_of(path)), connection="etl")
        reply = site.call(method, address, None if method == "GET" else bodies.get(path), token=token)
        if method != "GET" and (
            kind_of(path) in {*NAMED, "schedules"} or path.endswith(("/abandon", "/attach"))
        ):
            assert "needs the role admin" in problem(reply, 403)
        elif may_change and path.endswith(("/approve", "/reject", "/mark-succeeded")):
            assert reply.status_code in (200, 409), (path, reply.text)  # They are for other states.
        elif method == "GET" or path.startswith("/hooks") or may_change:
            assert reply.ok, (path, reply.text)
        else:
            assert "needs the role submit" in problem(reply, 403)
    states = ["queued", "cancelled", "queued", "succeeded"] if may_change else ["queued"]
    assert (len(client.list()), [each.state for each in job.history()]) == (4 if may_change else 2, states)


def test_another_connections_jobs_do_not_exist_on_any_route(rig, serve):
    site = serve(schedules=NIGHTLY)
    client, definition = rig.client, flow(ETL)["definition"]
    job, own_flow = client.submit("ml", SPECS["ml"]), client.submit_workflow(definition)
    definition["steps"]["other"] = ML
    mixed = client.submit_workflow(definition)
    for method, path in operations(site):
        call = partial(site.call, method, json=BODIES.get(path), token="etl-only")
        if "{id}" in path and kind_of(path) in NAMED:
            name = NAMED[kind_of(path)]
            replies = [call(path.format(id=id)) for id in (name, "none")]
            assert problem(replies[0], 403).replace(repr(name), "'none'") == problem(replies[1], 403)
        elif (method, kind_of(path)) == ("PUT", "schedules"):
            problem(call(path.format(id="nightly")), 403)
        elif "{id}" in path:
            hidden = {"workflows": mixed.id, "jobs": job.id, "schedules": "nightly"}[kind_of(path)]
            replies = [call(path.format(id=id)) for id in (hidden, "none")]
            assert problem(replies[0], 404).replace(hidden, "none") == problem(replies[1], 404)
    assert {each.state for each in client.list()} == {"queued"}

    assert ids(site.get(JOBS, token="etl-only")) == [each.id for each in client.list(connection="etl")]
    assert ids(site.get(f"{JOBS}?search={job.id}", token="etl-only")) == []
    assert ids(site.get(WORKFLOWS, token="etl-only"), "workflows") == [own_flow.id]
    problem(site.get(f"{JOBS}?connection=etl&connection=ml", token="etl-only"), 403)
    problem(site.post("/hooks/ml", NOTICE, token="etl-only"), 403)


def test_the_stats_are_cut_to_a_tokens_connections(rig, serve, receiver):
    rig.sink("ops", receiver)
    own, shared = ({"connections": names, "max_active": 5} for names in (["etl"], ["etl", "ml"]))
    site = serve(limits={"own": own, "shared": shared})

    def names(token):
        stats = site.get("/api/v1/stats", token=token).json()
        return [[each["name"] for each in stats[part]] for part in ("connections", "limits", "sinks")]

    assert names("reader") == [["etl", "ml"], ["etl", "ml", "own", "shared"], ["ops"]]
    assert names("etl-only") == [["etl"], ["etl", "own"], []]


def test_a_token_cannot_submit_to_another_connection_by_any_way(rig, site):
    by_param = ETL | {"slices": [{"connection": "${params.where}"}]}
    for path, body in [
        (JOBS, ML),
        (JOBS, ETL | {"slices": [{"wait": 1}, ML]}),
        (WORKFLOWS, flow(ML)),
        (WORKFLOWS, flow(ETL | {"slices": [ML]})),
        (WORKFLOWS, flow(by_param, params={"where": "ml"})),
    ]:
        assert "not for the connection 'ml'" in problem(site.post(path, body, token="etl-only"), 403)
    assert rig.client.list() == []
    assert site.post(WORKFLOWS, flow(by_param), token="etl-only").status_code == 201


def test_a_job_with_a_slice_on_another_connection_is_hidden(rig, site):
    sliced = rig.client.submit("etl", SPECS["etl"], slices=[{"wait": 1}, ML]).cancel()
    problem(site.get(f"{JOBS}/{sliced.id}/logs", token="etl-only"), 404)
    problem(site.post(f"{JOBS}/{sliced.id}/retry", token="etl-only"), 404)
    assert ids(site.get(JOBS, token="etl-only")) == []


def test_a_report_leaves_out_a_job_with_a_slice_on_another_connection(rig, site):
    rig.client.submit("etl", SPECS["etl"], name="hidden-job", slices=[{"wait": 1}, ML])
    rig.client.submit("etl", SPECS["etl"], name="own-job", slices=[{"wait": 1}, ETL])
    for path in ("/report?by=name", "/report.csv?by=name&connection=etl"):
        assert "hidden-job" in site.get(path).text
        shown = site.get(path, token="etl-only").text
        assert ("hidden-job" in shown, "own-job" in shown) == (False, True)


def test_a_rerun_cannot_take_over_a_hidden_job(rig, site):
    hidden = rig.client.submit("etl", SPECS["etl"], key="k", slices=[{"wait": 1}, ML]).cancel()
    for on_existing in ("rerun", "return"):
        reply = site.post(JOBS, ETL | {"key": "k", "on_existing": on_existing}, token="etl-only")
        assert hidden.id not in problem(reply, 409)
    assert (hidden.refresh().state, hidden.connections) == ("cancelled", {"etl", "ml"})


def test_on_end_is_no_way_to_another_connection(rig, site):
    job = ETL | {"on_end": {"task": "jobworker.run", "kwargs": ML, "immutable": True}}
    for path, body in [(JOBS, job), (WORKFLOWS, flow(job))]:
        assert "all connections" in problem(site.post(path, body, token="etl-only"), 403)
    assert rig.client.list() == []


def test_a_label_cannot_make_another_connections_schedule_skip(rig, serve):
    timing = {"cron": "@yearly", "overlap": "skip"}
    site = serve(schedules={"theirs": ML | timing, "wrong": ML, "ours": ETL | timing})
    for name, status in {"theirs": 403, "wrong": 403, "ours": 201, "weekly": 201}.items():
        label = {"labels": {"schedule": name}}
        for path, body in [
            (JOBS, ETL | label),
            (WORKFLOWS, flow(ETL | label)),
            (WORKFLOWS, flow(ETL) | label),
        ]:
            assert site.post(path, body, token="etl-only").status_code == status, (name, body)
    assert site.post(JOBS, ETL | {"labels": {"schedule": "theirs"}}, token="submitter").ok


def test_a_token_cannot_copy_another_connections_outputs(rig, site):
    other = rig.client.submit("ml", SPECS["ml"])
    copying = {"job_id": 42, "job_parameters": {"x": "${after.other.outputs.result}"}}
    body = ETL | {"spec": copying, "after": {"other": other.id}}
    problem(site.post(JOBS, body, token="etl-only"), 404)

    behind = rig.client.submit("etl", SPECS["etl"], after={"other": other}).cancel()
    problem(site.post(f"{JOBS}/{behind.id}/retry", {"spec": copying}, token="etl-only"), 404)
    assert site.post(f"{JOBS}/{behind.id}/retry", {"spec": {"job_id": 43}}, token="etl-only").ok


def test_a_key_does_not_give_away_another_connections_job(rig, serve, databricks):
    rig.connect("payroll", databricks)
    site, elsewhere = serve(), {"slices": [{"connection": "payroll"}]}
    assert site.post(JOBS, ETL | elsewhere | {"key": "k"}).status_code == 201
    problem(site.post(JOBS, ETL | {"key": "k"}, token="etl-only"), 409)


def test_workflows_keys_do_not_collide_between_tokens_that_cannot_see_each_other(rig, serve):
    site = serve(
        tokens=TOKENS | {"ml-only": {"secret": "secret-of-ml-only", "role": "submit", "connections": ["ml"]}}
    )

    def submit(token, *steps):
        definition = {"name": "flow", "steps": {f"step{n}": step for n, step in enumerate(steps)}}
        return site.post(WORKFLOWS, {"definition": definition, "key": "k"}, token=token)

    made = [submit("admin", ETL, ML), submit("etl-only", ETL), submit("ml-only", ML)]
    assert [reply.status_code for reply in made] == [201] * 3
    both, etl, ml = (reply.json()["id"] for reply in made)
    again = [submit("admin", ETL, ML), submit("etl-only", ETL), submit("admin", ETL), submit("ml-only", ML)]
    assert [(reply.status_code, reply.json()["id"]) for reply in again] == [
        (200, each) for each in (both, etl, etl, ml)
    ]
    assert etl in problem(submit("etl-only", ETL, ETL), 409)
    problem(submit("admin", ML, ML), 409)
    assert len(rig.client.list_workflows(key="k")) == 3
    with pytest.raises(InvalidOption, match="Name one by its id"):
        rig.store.workflows.find("k")

    rig.client.get_workflow(etl).cancel()
    rig.config["retention"] = 0.001
    engine = rig.engine()
    eventually(lambda: (engine.sweep(), len(rig.client.list_workflows()))[1] == 2)
    assert (submit("ml-only", ML).json()["id"], submit("etl-only", ETL, ETL).status_code) == (ml, 201)


def test_a_token_cannot_take_the_key_of_a_schedule_that_it_does_not_see(rig, serve, tmp_path):
    (file := tmp_path / "flow.json").write_text(json.dumps(flow(ML)["definition"]))
    rig.config["schedules"] = {
        "nightly": {"cron": "@daily", "key": "${scheduled_date}", "workflow": str(file)}
    }
    ours = serve().post(WORKFLOWS, flow(ETL) | {"key": "2020-01-01"}, token="etl-only").json()
    fired = rig.client.fire("nightly", at="2020-01-01")
    assert (fired.key, fired.id != ours["id"]) == (ours["key"], True)


@pytest.mark.parametrize(
    ("job", "field"),
    [
        (ETL | {"on_end": {"task": "shop.tasks.refund"}}, "on_end"),
        (ETL | {"spec": {"job_id": 42, "jobworker": {"token": "finance"}}}, "jobworker.token"),
        (ML | {"spec": {"jobName": "train", "extraArgs": {"key": {"env": "API_KEY"}}}}, "extraArgs.key.env"),
    ],
)
def test_only_an_admin_may_reach_into_the_workers(rig, site, job, field):
    ways = [(JOBS, job), (WORKFLOWS, flow(job))]
    if field != "on_end":
        plain = {"connection": job["connection"], "spec": SPECS[job["connection"]]}
        ended = rig.client.submit(**plain).cancel()
        ways += [(JOBS, ETL | {"slices": [job]}), (WORKFLOWS, flow(ETL | {"slices": [job]}))]
        ways += [(f"{JOBS}/{ended.id}/retry", {"spec": job["spec"]})]
    for path, body in ways:
        refusal = problem(site.post(path, body, token="submitter"), 403)
        assert (field in refusal, "needs the role admin" in refusal) == (True, True)
    assert rig.client.list(state="queued") == []
    assert [site.post(path, body).ok for path, body in ways] == [True] * len(ways)


def test_with_no_tokens_this_machine_may_read_and_no_more(serve):
    site = serve({"admin_token": "secret-of-admin", "allowed_hosts": ["jobs.example.com"]}, tokens={})
    assert site.get(JOBS, token=None).ok
    problem(site.post(JOBS, ETL, token=None), 401)
    problem(site.post("/hooks/etl", NOTICE, token=None), 401)
    for by_a_proxy in ({"X-Forwarded-For": "192.0.2.7"}, {"Host": "jobs.example.com"}):
        problem(site.get(JOBS, token=None, headers=by_a_proxy), 401)
    assert site.post(JOBS, ETL).status_code == 201


@pytest.mark.parametrize(
    "config",
    [
        {"tokens": {"admin": TOKENS["admin"] | {"role": "root"}}},
        {"tokens": {"admin": {"secret": {"env": "NOT_SET"}}}},
        {"tokens": {}, "token": TOKENS},
    ],
)
def test_a_wrong_token_table_opens_nothing(serve, config):
    site = serve(**config)
    for options in ({"token": None}, {"token": "admin"}, {"headers": {"Authorization": "Bearer "}}):
        problem(site.get(JOBS, **options), 401)


def test_a_secret_rotates_without_a_restart_and_is_never_logged(serve, tmp_path, caplog):
    caplog.set_level("INFO", "jobworker")
    (file := tmp_path / "token").write_text("secret-of-old\n")
    site = serve(tokens={"billing": {"secret": {"file": str(file)}, "role": "submit"}})
    job, session = site.post(JOBS, ETL, token="old").json(), site.sign_in("old")
    assert "billing" in site.get("/", token=None, cookies=session).text

    file.write_text("secret-of-new\r\n")
    assert (site.get(JOBS, token="old").status_code, site.get(JOBS, token="new").status_code) == (401, 200)
    assert site.get("/", token=None, cookies=session).status_code == 401
    assert f"job {job['id']}: submitted with the token billing" in caplog.text
    assert "secret-of" not in caplog.text


def test_a_token_does_not_wait_for_anothers_command(serve, tmp_path):
    ran = tmp_path / "ran"
    command = [sys.executable, "-c", f"open({str(ran)!r}, 'w'); print('secret-of-vault')"]
    site = serve(tokens={"vault": {"secret": {"command": command}}} | TOKENS)
    assert (site.get(JOBS, token="reader").ok, ran.exists()) == (True, False)
    assert site.get(JOBS, token="vault").ok


@pytest.mark.parametrize("secret", [{"env": "ONLY_IN_THE_FILE"}, {"file": "token"}])
def test_a_secret_in_a_file_is_not_read_on_the_event_loop(serve, tmp_path, monkeypatch, secret):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("ONLY_IN_THE_FILE=secret-of-ci\n")
    (tmp_path / "token").write_text("secret-of-ci")
    site, loops, reveal = serve(tokens={"ci": {"secret": secret}}), [], Secret.reveal

    def spy(self):
        with suppress(RuntimeError):
            loops.append(asyncio.get_running_loop())
        return reveal(self)

    monkeypatch.setattr(Secret, "reveal", spy)
    assert (site.get(JOBS, token="ci").ok, loops) == (True, [])


def test_a_token_whose_secret_cannot_be_read_is_logged_at_the_start(serve, caplog):
    serve(tokens={"ci": {"secret": {"env": "A_VARIABLE_THAT_IS_NOT_SET"}}})
    assert "[tokens.ci] lets nobody in" in caplog.text
