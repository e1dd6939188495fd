"""What ends a holdup, through the API and the console's forms."""

import json
from urllib.parse import quote

import pytest

from jobworker.store.jobs import NewJob
from jobworker.store.outcomes import StoredRun
from jobworker.store.submits import Accepted
from tests.support.waiting import eventually
from tests.web.replies import problem
from tests.web.test_access import SPECS
from tests.web.test_pages import MARKUP, Page, send

API = "/api/v1"


def limits(site, **options):
    found = site.get(f"{API}/limits", **options).json()["limits"]
    return {each["name"]: (each["max_active"], each["source"]) for each in found}


def trail(client):
    return [(each.by, each.action, each.target) for each in reversed(client.audit())]


def with_a_stray(rig, connection):
    """Before any worker is started."""
    job = rig.client.submit(connection, SPECS[connection], name=f"twice-on-{connection}")
    lease = rig.store.lanes.begin_turn(rig.wakes[-1], 60)
    rig.store.submits.claim(lease, limit=1, scopes=())
    runs = [StoredRun("somewhere", remote_id, None, None) for remote_id in ("1", "2")]
    rig.store.submits.commit(lease, [Accepted(job.id, 1, runs)], None, first_poll=60)
    return job


def test_a_connection_and_a_limit_are_changed_and_each_change_is_in_the_trail(rig, serve):
    rig.config["limits"] = {"größe": {"max_active": 2}}
    site, limit = serve(), f"{API}/limits/{quote('größe')}"
    rig.engine().kick()
    assert site.post(f"{API}/connections/etl/pause").ok
    etl, ml = site.get(f"{API}/connections", token="reader").json()["connections"]
    assert (etl["paused"], etl["cause"], ml["paused"]) == (True, "paused", False)
    assert site.post(f"{API}/connections/etl/resume").ok
    assert not any(each.paused for each in rig.client.stats().connections)

    assert site.call("PUT", limit, {"max_active": 0}).ok
    problem(site.call("PUT", limit, {"max_active": None}), 422)
    assert "from 0 to" in problem(site.call("PUT", limit, {"max_active": -1}), 422)
    assert limits(site, token="reader")["größe"] == (0, "override")
    assert site.call("DELETE", limit).ok
    assert limits(site)["größe"] == (2, "config")
    assert site.post(limit).headers["Allow"] == "PUT, DELETE"
    done = [("pause", "etl"), ("resume", "etl"), ("set_limit", "größe"), ("reset_limit", "größe")]
    assert trail(rig.client) == [("admin", *each) for each in done]


@pytest.mark.parametrize("name", ["etll", "etl/pause", "e tl", "%65tl", MARKUP])
def test_a_name_that_nothing_has_is_a_404_and_stays_text(rig, site, name):
    for method, path in [
        ("POST", "/connections/{}/pause"),
        ("DELETE", "/limits/{}"),
        ("POST", "/sinks/{}/replay"),
        ("GET", "/sinks/{}/dead-letters"),
    ]:
        assert repr(name) in problem(site.call(method, API + path.format(quote(name, safe=""))), 404)
    assert repr(name) in Page(site, f"/sinks/{quote(name, safe='')}", 404).text
    assert rig.client.audit() == []


def test_a_confined_admin_has_only_the_limits_that_are_all_its_own(rig, serve, receiver):
    rig.sink("ops", receiver)
    covered = {"own": ["etl"], "grown": ["etl"], "shared": ["etl", "ml"]}
    rig.config["limits"] = {name: {"connections": each, "max_active": 1} for name, each in covered.items()}
    rig.config["limits"]["everything"] = {"max_active": 1}
    site = serve()
    rig.config["limits"]["grown"] = {"connections": ["etl", "ml"], "max_active": 1}  # Only for the workers.
    rig.engine().kick()

    assert limits(site, token="etl-only").keys() == {"etl", "own"}
    for name in limits(site):
        for method, body in (("PUT", {"max_active": 5}), ("DELETE", None)):
            reply = site.call(method, f"{API}/limits/{name}", body, token="etl-only")
            assert reply.status_code == (200 if name in ("etl", "own") else 403), name
    assert {target for _, _, target in trail(rig.client)} == {"etl", "own"}
    forms = Page(site, "/", token="etl-only").actions.values()
    assert {address.split("/")[2] for address in forms} == {"etl", "own"}
    seen = site.get(f"{API}/connections", token="etl-only").json()["connections"]
    assert [each["name"] for each in seen] == ["etl"]


def test_a_waiting_jobs_page_has_the_button_for_its_limit_and_comes_back(rig, serve):
    rig.config["limits"] = {"teams": {"per": "team", "max_active": 0}}
    site = serve()
    rig.store.jobs.create(
        "etl", [(NewJob("a/b c", labels_json=json.dumps({"team": f"x/y {MARKUP}"})), [b"{}"])]
    )
    rig.engine().kick()
    path = "/jobs/a%2Fb%20c"
    page = Page(site, path)
    assert f"limit teams for team=x/y {MARKUP}" in page.text
    assert "limit-teams" not in Page(site, path, token="etl-only").actions
    assert "To change it, you need the role admin" in Page(site, path, token="submitter").text

    form = page.actions["limit-teams"]
    refusal = send(site, form, data={"max_active": ""})
    assert (refusal.status_code, f'id="back" href="{path}"' in refusal.text) == (422, True)
    assert send(site, form, data={"max_active": "3"}).headers["Location"] == path
    assert limits(site)["teams"] == (3, "override")
    assert send(site, "/connections/etl/pause?back=//example.com").headers["Location"] == "/"


def test_a_sinks_change_is_skipped_listed_and_replayed(rig, serve, receiver):
    rig.sink("ops", receiver)
    site, sink = serve(), f"{API}/sinks/ops"
    rig.engine().kick()
    assert site.post(f"{sink}/skip").json() == {"result": None}
    job = rig.client.submit("etl", SPECS["etl"], delay="1h")
    change = {"about": "job", "id": job.id, "sequence": 1, "state": "queued"}
    assert site.post(f"{sink}/skip").json() == {"result": change}
    [letter] = site.get(f"{sink}/dead-letters", token="reader").json()["dead_letters"]
    assert letter.items() >= (change | {"error": "an operator skipped this change"}).items()

    assert site.post(f"{sink}/replay").json() == {"result": 1}
    rig.start()
    eventually(lambda: [event["subject"] for event in receiver.events] == [job.id])
    assert "Remove the table" in problem(site.post(f"{sink}/forget"), 409)
    assert trail(rig.client) == [("admin", "skip", "ops"), ("admin", "replay", "ops")]


def test_strays_are_listed_to_those_who_see_their_jobs(rig, site):
    etl, ml = with_a_stray(rig, "etl"), with_a_stray(rig, "ml")
    for token, jobs in {"reader": [etl, ml], "etl-only": [etl]}.items():
        strays = site.get(f"{API}/strays", token=token).json()["strays"]
        assert {(each["job_id"], each["remote_id"]) for each in strays} == {(job.id, "2") for job in jobs}
        assert Page(site, "/strays", token=token).text.count("twice-on-") == len(jobs)


def test_a_run_is_attached_only_to_the_attempt_that_was_seen(rig, serve, beast):
    rig.connect("ml", beast, settle_time=600)
    site = serve()
    beast.inject("lost_request", on="create")
    for name in ("theirs", "ours"):
        beast.add_run(name, "load", name, {})
    rig.start()
    job = rig.client.submit("ml", beast.spec("load"))
    eventually(lambda: job.refresh().stalled_reason)
    path = f"{API}/jobs/{job.id}/attach"
    assert "has changed" in problem(site.post(path, {"remote_id": "ours", "seen": 1}), 409)
    assert site.post(path, {"remote_id": "ours", "seen": job.sequence}).json()["remote_id"] == "ours"
    new = site.post(f"{API}/connections/ml/attach", {"remote_id": "theirs"}).json()
    assert (new["connection"], new["remote_id"]) == ("ml", "theirs")
    assert trail(rig.client) == [("admin", "attach", job.id), ("admin", "attach", new["id"])]


def test_the_report_is_the_clients_and_keeps_to_a_tokens_connections(rig, site):
    for connection, team in (("etl", "data"), ("etl", "ads"), ("ml", "data")):
        rig.client.submit(connection, SPECS[connection], labels={"team": team}).cancel()

    def rows(query, **options):
        report = site.get(f"{API}/report?{query}", **options).json()
        return {row["group"]: row["jobs"] for row in report["rows"]}

    assert site.get(f"{API}/report").json()["rows"] == rig.client.report().as_dict()["rows"]
    assert rows("by=label:team", token="reader") == {"data": 2, "ads": 1}
    assert rows("label=team=data&since=1h") == {"etl": 1, "ml": 1}
    assert rows("by=label:team", token="etl-only") == {"data": 1, "ads": 1}
    assert sum(row["jobs"] for row in site.get(f"{API}/report?every=1h").json()["periods"]) == 3
    links = Page(site, "/report?label=team=data").all("href")
    [etl, *_] = (link for link in links if link.startswith("/jobs?connection=etl"))
    assert len(Page(site, etl).jobs) == 1
    assert Page(site, "/report?label=team", 422).all("value", name="label") == ["team"]
    problem(site.get(f"{API}/report?connection=ml", token="etl-only"), 403)
    for query in ("by=team", "every=soon", "since=never", "limit=1"):
        problem(site.get(f"{API}/report?{query}"), 422)


def test_a_form_takes_a_corrected_spec_and_outputs_as_json(rig, site):
    job = rig.client.submit("etl", SPECS["etl"]).cancel()
    retry = Page(site, f"/jobs/{job.id}").actions["retry"]
    for text in ("{job_id: 7}", "[7]"):
        assert send(site, retry, data={"spec": text}).status_code == 422
    assert send(site, retry, data={"spec": json.dumps({"job_id": 7})}).status_code == 303
    assert rig.client.get(job.id).spec == {"job_id": 7}
    job.cancel()
    mark = Page(site, f"/jobs/{job.id}").actions["mark"]
    assert send(site, mark, data={"outputs": '{"größe": 1}'}).status_code == 303
    assert job.refresh().outputs() == {"größe": 1}
