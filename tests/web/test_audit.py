"""Who did what, in the API and the console."""

from tests.audit.test_trail import ME
from tests.web.replies import problem
from tests.web.test_access import ETL, ML, SPECS
from tests.web.test_pages import OWN_FORM, Page

AUDIT = "/api/v1/audit"


def listed(site, query="", **options):
    actions = site.get(AUDIT + query, **options).json()["actions"]
    return [(each["by"], each["action"], each["target"]) for each in reversed(actions)]


def test_a_token_is_named_in_the_history_and_the_trail(site):
    job = site.post("/api/v1/jobs", ETL, token="submitter").json()["id"]
    site.post(f"/jobs/{job}/cancel", headers=OWN_FORM, token="etl-only")
    site.post(f"/api/v1/jobs/{job}/retry")
    history = site.get(f"/api/v1/jobs/{job}/history").json()["history"]
    assert [change["by"] for change in history] == ["submitter", "etl-only", "admin"]
    assert listed(site, token="reader") == [("etl-only", "cancel", job), ("admin", "retry", job)]
    assert "retry" not in Page(site, "/audit?by=etl-only&since=").text

    first = site.get(f"{AUDIT}?limit=1").json()
    assert listed(site, f"?cursor={first['next']}") == listed(site, "?by=etl-only&since=1h")
    assert site.get(f"{AUDIT}?limit=2").json()["next"] is None
    assert "not a cursor" in problem(site.get(f"{AUDIT}?cursor=x"), 422)


def test_a_confined_token_sees_only_the_actions_on_what_it_may_see(rig, serve):
    rig.config["schedules"] = {
        name: job | {"cron": "@yearly"} for name, job in (("ours", ETL), ("theirs", ML))
    }
    rig.config["limits"] = {"own": {"max_active": 1, "connections": ["etl"]}, "shared": {"max_active": 1}}
    site, client = serve(), rig.client
    own, hidden = (client.submit(name, spec) for name, spec in SPECS.items())
    client.submit("etl", SPECS["etl"], slices=[{"wait": 1}, ML])
    client.cancel_many(all=True)
    hidden.retry()
    own_flow, _ = (
        client.submit_workflow({"name": "flow", "steps": steps}).cancel()
        for steps in ({"a": ETL}, {"a": ETL, "b": ML})
    )
    for name in ("etl", "ml"):
        client.pause(name)
    for name in ("etl", "ml", "own", "shared"):
        client.set_limit(name, 2)
    for name in ("ours", "theirs"):
        client.fire(name)

    assert (len(listed(site)), listed(site)[0]) == (12, (ME, "cancel", "3 jobs"))
    assert [entry[1:] for entry in listed(site, token="etl-only")] == [
        ("cancel", own.id),
        ("cancel", own_flow.id),
        ("pause", "etl"),
        ("set_limit", "etl"),
        ("set_limit", "own"),
        ("fire", "ours"),
    ]
    for path in (AUDIT, "/audit"):
        assert hidden.id in site.get(path).text
        assert hidden.id not in site.get(path, token="etl-only").text
