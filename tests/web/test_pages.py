"""The console's pages, over plain HTTP."""

import json
import random
import re
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser
from itertools import combinations
from urllib.parse import quote

import pytest

from jobworker.backends.databricks import DatabricksBackend
from jobworker.simulators.service import FOREVER, Plan
from jobworker.web.pages.graph import BOX_HEIGHT, lay_out
from tests.support.waiting import eventually

MARKUP = '"><img src=x onerror=alert(1)>'
OWN_FORM = {"Sec-Fetch-Site": "same-origin"}
SPEC = {"job_id": 42}


class Page(HTMLParser):
    def __init__(self, site, path, status=200, **options):
        super().__init__()
        reply = site.get(path, **options)
        assert reply.status_code == status, reply.text
        self.tags, self._texts = [], []
        self.feed(reply.text)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append({"tag": tag, **dict(attributes)})
        self._texts.append(" " if tag in ("td", "th", "dd", "dt") else "")

    def handle_data(self, text):
        self._texts.append(text)

    def all(self, attribute, **wanted):
        return [tag[attribute] for tag in self.tags if attribute in tag and wanted.items() <= tag.items()]

    @property
    def jobs(self):
        return [row.removeprefix("job-") for row in self.all("id", tag="tr") if row.startswith("job-")]

    @property
    def actions(self):
        return dict(zip(self.all("id", role="dialog"), self.all("action", role="dialog"), strict=True))


def send(site, path, **options):
    return site.post(path, headers=OWN_FORM, **options)


def log_batches(site, job, **options):
    lines = site.get(f"/jobs/{job.id}/log", stream=True, **options).iter_lines(chunk_size=None)
    return (json.loads(line.removeprefix(b"data: ")) for line in lines if line)


def workflow(after, connection="etl", spec=SPEC):
    steps = {step: {"connection": connection, "spec": spec, "after": after[step]} for step in after}
    return {"name": f"flow-on-{connection}", "steps": steps}


def test_with_nothing_stored_every_page_opens_and_its_files_are_served(site):
    for path, words in {
        "/": "No worker is alive",
        "/jobs": "No jobs yet",
        "/workflows": "No workflows yet",
        "/schedules": "No schedules",
        "/report": "No job was created",
    }.items():
        page = Page(site, path)
        assert words in page.text
    for path in page.all("src") + page.all("href", tag="link"):
        assert "immutable" in site.get(path, token=None).headers["Cache-Control"]
    for path in ("/static/..%2Fassets.py", "/jobs/none", "/workflows/none", "/nothing"):
        assert "Not Found" in Page(site, path, 404).text


def test_the_overview_has_slots_holdups_limits_sinks_and_the_latest_failure_first(
    rig, serve, databricks, receiver
):
    rig.config["limits"] = {"warehouse": {"connections": ["etl"], "max_active": 2}}
    rig.sink("ops", receiver)
    site, client = serve(), rig.client
    databricks.plan = Plan(duration=FOREVER, cause="KeyError: 'amount'")
    rig.start()
    long, short = (client.submit("etl", databricks.spec(name)) for name in ("long", "short"))
    for job in (short, long):
        databricks.runs[eventually(lambda job=job: job.refresh().remote_id)].finish("failed")
        job.wait(30)
    client.submit_many("etl", [SPEC] * 3)
    eventually(lambda: len(client.list(state="running")) == 2)
    client.pause("ml")

    page = Page(site, "/")
    assert page.jobs == [long.id, short.id]
    for words in (
        "Active 2 Queued 1 Succeeded 0 Failed 2",
        "warehouse 2 of 2 1 config",
        "KeyError: 'amount'",
    ):
        assert words in page.text
    assert "The connection is paused." in page.text
    assert re.search(r"Dead letters ops \d+ 0 0", page.text)


def test_the_overview_has_an_old_job_that_failed_after_many_newer_ones(rig, site, databricks):
    databricks.plan = Plan(duration=FOREVER)
    client = rig.client
    long = client.submit("etl", databricks.spec("long"))
    rig.start()
    client.submit_many("etl", [SPEC] * 31, delay="1h", deadline=0.001)
    eventually(lambda: len(client.list(state="timed_out")) == 31)
    databricks.runs[eventually(lambda: long.refresh().remote_id)].finish("failed")
    long.wait(30)
    assert Page(site, "/").jobs[0] == Page(site, "/", token="etl-only").jobs[0] == long.id


def test_jobs_are_filtered_searched_and_paged_by_the_address(rig, site):
    client = rig.client
    orders = client.submit("etl", SPEC, name="Load Orders", labels={"team": "data"}).id
    keyed = client.submit("etl", SPEC, key="day-31").cancel().id
    spark = client.submit("ml", {"jobName": "a"}).id
    for query, found in {
        "search=&connection=&label=&name=&key=&since=&until=&ended_since=": [spark, keyed, orders],
        "search=+orders+": [orders],
        "search=day-3": [keyed],
        f"search={spark[:8]}": [spark],
        "connection=etl&state=queued": [orders],
        "label=team=data&label=": [orders],
        "ended_since=1h": [keyed],
        "until=1h": [],
    }.items():
        assert Page(site, f"/jobs?{query}").jobs == found, query

    first = Page(site, "/jobs?connection=etl&limit=1")
    second = Page(site, *first.all("href", rel="next"))
    assert (first.jobs, second.jobs, second.all("href", rel="next")) == ([keyed], [orders], [])

    wrong = Page(site, "/jobs?since=yesterday&search=kept", 422)
    assert "write a duration" in wrong.text
    assert wrong.all("value", name="search") == ["kept"]


def test_a_whole_id_or_key_is_found_past_the_reach_of_a_search(rig, site, monkeypatch):
    monkeypatch.setattr("jobworker.operations.filters._MOST_CALLS", 1)
    old = rig.client.submit("etl", SPEC, key="day-31")
    rig.client.submit_many("etl", [SPEC] * 100)
    assert Page(site, f"/jobs?search={old.id}").jobs == Page(site, "/jobs?search=day-31").jobs == [old.id]
    part = Page(site, "/jobs?search=day-3")
    assert "No match so far" in part.text
    assert Page(site, *part.all("href", rel="next")).jobs == [old.id]


def test_a_failed_job_is_repaired_from_its_page_and_a_stale_page_does_nothing(rig, site, databricks):
    databricks.script("load", Plan("failed", cause="KeyError: 'amount'"), Plan(result="42 rows"))
    rig.start()
    job = rig.client.submit("etl", databricks.spec("load")).wait(30)
    path = f"/jobs/{job.id}"
    failed = Page(site, path)
    assert "RUN_EXECUTION_ERROR work: KeyError: 'amount'" in failed.text
    assert job.url in failed.all("href")
    assert "report UPSTREAM_FAILED" in Page(site, f"{path}/nodes").text
    assert Page(site, path, token="reader").actions == {}
    assert send(site, failed.actions["repair"], token="reader").status_code == 403

    assert send(site, failed.actions["repair"], token="submitter").headers["Location"] == path
    assert job.refresh().wait(30).state == "succeeded"
    mended = Page(site, path)
    assert "2 repair succeeded" in mended.text
    assert '"result": "42 rows"' in mended.text
    assert site.get(f"{path}/job.json").json()["outputs"] == job.outputs()

    assert send(site, failed.actions["retry"]).status_code == 409
    assert (job.refresh().state, len(databricks.runs)) == ("succeeded", 1)


def test_a_repair_warns_of_a_run_that_may_be_alive(rig, site, databricks):
    databricks.script("load", Plan("failed"))
    rig.start()
    job = rig.client.submit("etl", databricks.spec("load")).wait(30)
    key = f"jobworker:{rig.config['namespace']}:job:{job.id}"
    rig.redis.set(
        key, json.dumps(json.loads(rig.redis.get(key)) | {"open_lookups": 1})
    )  # As after a restore.
    page = Page(site, f"/jobs/{job.id}")
    assert page.actions.keys() == {"repair", "retry", "mark"}
    assert page.all("name", type="checkbox", required=None) == ["force"]
    assert page.text.count("Look at the service first") == 2


def test_no_repair_is_offered_for_an_attempt_that_made_no_run(rig, site):
    rig.start()
    job = rig.client.submit("etl", {"job_id": 404}).wait(30)
    assert (job.state, job.attempt, job.remote_id) == ("failed", 1, None)
    assert Page(site, f"/jobs/{job.id}").actions.keys() == {"retry", "mark"}


@pytest.mark.parametrize(
    "link", ["javascript:alert(1)", " JavaScript:alert(1)//https://", "data:text/html,a"]
)
def test_outside_text_stays_text(rig, site, databricks, monkeypatch, link):
    poll = DatabricksBackend.poll
    monkeypatch.setattr(DatabricksBackend, "poll", lambda *given: replace(poll(*given), url=link))
    databricks.plan = Plan("failed", cause=f"Error: {MARKUP}")
    rig.start()
    texts = {"name": f"{MARKUP}\u202e", "key": MARKUP, "labels": {"team": MARKUP}}
    job = rig.client.submit("etl", databricks.spec(MARKUP), retries=1, retry_delay=0, **texts).wait(30)
    flow = rig.client.submit_workflow(workflow({"a": []}), key=MARKUP, labels={"team": MARKUP})
    assert job.url == link
    for path in (
        *("/", f"/jobs?search={quote(MARKUP)}", f"/jobs/{job.id}", f"/jobs/{job.id}/spec", "/workflows"),
        *(f"/workflows/{flow.id}", "/report?by=name", "/report?by=label:team"),
    ):
        page = Page(site, path)
        assert MARKUP in page.text, path
        assert "\u202e" not in page.text
        assert not page.all("onerror")
        assert all(address.startswith(("/", "#", databricks.url)) for address in page.all("href"))


def test_a_log_is_followed_and_bounded_and_its_problems_are_told(rig, serve, databricks):
    site = serve()
    databricks.plan = Plan(duration=FOREVER, log=(*map(str, range(2500)), "x" * 5000))
    rig.start()
    job = rig.client.submit("etl", databricks.spec("load"))
    eventually(lambda: job.refresh().state == "running")
    batches = log_batches(site, job)
    first = next(batch for batch in batches if batch["lines"])
    assert (first["count"], len(first["lines"]), first["lines"][-1]) == (2501, 2000, "x" * 2000 + " [...]")

    stopped = serve()
    left_open = log_batches(stopped, job)
    next(left_open)
    stopped.stop()
    assert not any(batch.get("ended") for batch in left_open)

    databricks.runs[job.remote_id].log.append("\x1b[2Jlast")
    databricks.runs[job.remote_id].finish()
    rest = list(batches)
    assert ([line for batch in rest for line in batch["lines"]], rest[-1]["ended"]) == (
        [r"\x1b[2Jlast"],
        True,
    )

    connection = rig.config["connections"]["etl"] | {"token": {"env": "NOT_SET_HERE"}}
    without_credential = serve(connections={"etl": connection})
    assert "NOT_SET_HERE" in next(log_batches(without_credential, job))["problem"]
    assert "NOT_SET_HERE" in Page(without_credential, f"/jobs/{job.id}/nodes", 502).text
    assert "succeeded" in Page(without_credential, f"/jobs/{job.id}").text


def test_a_workflow_is_drawn_cancelled_and_retried(rig, site):
    flow = rig.client.submit_workflow(workflow({"a": [], "b": ["a"], "c": ["a", "b"]}))
    path = f"/workflows/{flow.id}"
    assert path in Page(site, "/workflows?state=running&name=&label=&since=").all("href")
    page = Page(site, path)
    assert len(page.all("marker-end")) == 3
    assert page.all("href", **{"class": "queued"}) == [f"/jobs/{job.id}" for job in flow.jobs.values()]
    assert "Runs after a queued b queued" in Page(site, f"/jobs/{flow.jobs['c'].id}").text
    assert send(site, page.actions["cancel"]).headers["Location"] == path
    assert flow.refresh().state == "cancelled"
    assert path not in Page(site, "/workflows?state=running").all("href")
    send(site, Page(site, path).actions["retry"])
    assert flow.refresh().state == "running"


def test_a_skipped_step_is_shown_as_skipped_and_never_as_cancelled(rig, site):
    definition = workflow({"a": []})
    definition["steps"]["a"]["if"] = False
    rig.start()
    flow = rig.client.submit_workflow(definition).wait(30)
    job = flow.jobs["a"]
    for path in (f"/workflows/{flow.id}?state=skipped", f"/jobs/{job.id}", "/jobs?state=skipped"):
        classes = " ".join(Page(site, path).all("class"))
        assert ("skipped" in classes, "cancelled" in classes) == (True, False), path
    assert Page(site, "/jobs?state=cancelled").jobs == []


def test_a_workflow_too_large_to_draw_is_listed_in_pages(rig, site, monkeypatch):
    monkeypatch.setattr("jobworker.web.pages.graph.MOST_STEPS", 150)
    flow = rig.client.submit_workflow(workflow({f"step{number}": [] for number in range(151)}))
    first = Page(site, f"/workflows/{flow.id}")
    assert "too large to draw" in first.text
    assert first.jobs + Page(site, *first.all("href", rel="next")).jobs == [
        job.id for job in flow.jobs.values()
    ]


def test_in_a_graph_no_box_touches_another_or_hides_an_edge():
    chance = random.Random(1)
    for _ in range(30):
        after = {}
        for step in "abcdefghijkl":
            after[step] = chance.sample(list(after), min(len(after), chance.randrange(4)))
        graph = lay_out(after)
        for (x, y), (other_x, other_y) in combinations(graph.boxes.values(), 2):
            assert abs(x - other_x) > graph.box_width or abs(y - other_y) > BOX_HEIGHT
        for edge in graph.edges:
            *passed, end = [(int(x), int(y)) for x, y in re.findall(r"(\d+) (\d+)(?=H|$)", edge.path)][1:]
            assert end == (graph.boxes[edge.target][0], graph.boxes[edge.target][1] + BOX_HEIGHT // 2)
            for x, y in passed:
                assert 0 < y < graph.height
                assert not any(
                    left == x and top <= y <= top + BOX_HEIGHT for left, top in graph.boxes.values()
                )


def test_schedules_show_their_last_runs_and_only_an_admin_fires_them(rig, serve, tmp_path):
    (tmp_path / "flow.json").write_text(json.dumps(workflow({"a": []})))
    site = serve(
        schedules={
            "plain": {"cron": "@yearly", "connection": "etl", "spec": SPEC},
            "flow": {"every": "1d", "workflow": str(tmp_path / "flow.json")},
        }
    )
    actions = Page(site, "/schedules").actions
    assert Page(site, "/schedules", token="submitter").actions == {}
    assert send(site, actions["fire-plain"], token="submitter").status_code == 403
    fired = [
        send(site, action).headers["Location"] for action in (actions["fire-plain"], actions["fire-flow"])
    ]
    assert fired == [f"/jobs/{rig.client.list()[-1].id}", f"/workflows/{rig.client.list_workflows()[0].id}"]
    assert set(fired) <= set(Page(site, "/schedules").all("href"))


def test_a_schedule_of_workflows_shows_its_last_times_newest_first(rig, serve, tmp_path):
    (tmp_path / "flow.json").write_text(json.dumps(workflow({step: [] for step in "abcdefg"})))
    rig.config["schedules"] = {"flow": {"every": "1d", "workflow": str(tmp_path / "flow.json")}}
    client = rig.client
    fired = [client.fire("flow", at=f"2026-01-{day}").id for day in range(10, 22)]
    client.submit_workflow(workflow({"a": []}))
    shown = Page(serve(), "/schedules").all("href", **{"class": "running"})
    assert shown == [f"/workflows/{each}" for each in reversed(fired)]


def test_the_report_has_a_chart_a_table_and_its_csv(rig, site):
    rig.client.submit_many("etl", [SPEC] * 3, labels={"team": "=data"})
    rig.client.submit("etl", SPEC).cancel()
    page = Page(site, "/report?by=label:team&since=30d&until=&connection=")
    assert "=data 3 0 0 0 0 0 3 0" in page.text
    assert "retention cuts this report short" in page.text
    bars = {state: page.all("height", tag="rect", **{"class": state}) for state in ("active", "cancelled")}
    assert bars == {"active": ["75.0%"], "cancelled": ["25.0%"]}
    [csv] = page.all("formaction")
    assert site.get(f"{csv}?by=label:team&since=30d").text.splitlines()[1].startswith('"\'=data",3,')
    assert "Jobs 4" in Page(site, "/report?since=1970-01-02").text
    for query in ("by=colour", "since=soon", "since=1h&until=2h"):
        assert Page(site, f"/report?{query}", 422).all("role", tag="p", **{"class": "notice failed"})


def test_the_report_of_what_has_ended_has_no_bound_on_creation(rig, site):
    rig.client.submit("etl", SPEC)
    rig.client.submit("etl", SPEC).cancel()
    page = Page(site, "/report?since=&ended_since=12h")
    assert ("Jobs 1" in page.text, page.all("value", name="since")) == (True, [""])
    assert Page(site, "/report?since=&ended_since=").all("placeholder", name="since") == ["24h"]


def test_a_step_is_shown_and_found_under_its_workflows_name(rig, site):
    flow = rig.client.submit_workflow(workflow({"load": [], "check": []}))
    rig.client.submit("etl", SPEC, name="load")
    page = Page(site, "/jobs?search=on-etl/load")
    assert (page.jobs, "flow-on-etl/load" in page.text) == ([flow.jobs["load"].id], True)
    assert len(Page(site, "/jobs?search=flow-on").jobs) == len(Page(site, "/jobs?search=load").jobs) == 2
    assert "flow-on-etl/load" not in Page(site, f"/workflows/{flow.id}").text


def test_the_end_of_a_wait_is_a_time_that_the_browser_puts_in_its_zone(rig, site):
    job = rig.client.submit("etl", SPEC, delay="2h")
    until = job.waiting_for.rpartition(" ")[2]
    for path in ("/jobs", f"/jobs/{job.id}"):
        assert until in Page(site, path).all("datetime", **{"data-clock": None})


def test_a_token_sees_nothing_of_other_connections(rig, serve):
    spec, client = {"jobName": "a"}, rig.client
    site = serve(
        schedules={"hidden-schedule": {"cron": "@yearly", "connection": "ml", "spec": spec}},
        limits={"hidden-limit": {"connections": ["ml"], "max_active": 1}},
    )
    job = client.submit("ml", spec, name="hidden-job")
    flow = client.submit_workflow(workflow({"a": []}, "ml", spec), key="hidden-flow")
    for path in ("/", "/jobs", "/workflows", "/schedules", "/report?by=name"):
        assert "hidden-" in Page(site, path).text
        assert not re.search(r"hidden-|\bml\b", unescape(site.get(path, token="etl-only").text)), path
    assert "hidden-" not in site.get("/report.csv?by=name", token="etl-only").text
    for part in ("", "/nodes", "/spec", "/log", "/job.json"):
        Page(site, f"/jobs/{job.id}{part}", 404, token="etl-only")
    Page(site, f"/workflows/{flow.id}", 404, token="etl-only")
    behind = client.submit("etl", SPEC, after=job).cancel()
    assert "hidden-" in Page(site, f"/jobs/{behind.id}").text
    assert "hidden-" not in Page(site, f"/jobs/{behind.id}", token="etl-only").text
    sliced = client.submit("etl", SPEC, slices=[{"wait": "1m"}, {"connection": "ml", "spec": spec}])
    Page(site, f"/jobs/{sliced.id}/log", 404, token="etl-only")


def test_signing_in_leads_back_to_the_page_and_never_to_another_site(site):
    assert Page(site, "/jobs?state=failed", 401, token=None).all("value", name="next") == [
        "/jobs?state=failed"
    ]
    refused = send(site, "/login", token=None, data={"token": "secret-of-nobody"})
    assert (refused.status_code, "secret-of-nobody" in refused.text, len(refused.cookies)) == (401, False, 0)
    elsewhere = ("//example.com", "/\\example.com", "/\t/example.com", "https://example.com")
    for wanted, reached in {
        "/jobs?state=failed": "/jobs?state=failed",
        **dict.fromkeys(elsewhere, "/"),
    }.items():
        reply = send(site, "/login", token=None, data={"token": "secret-of-reader\n", "next": wanted})
        assert reply.headers["Location"] == reached
    assert re.fullmatch(r"\S+; HttpOnly; Max-Age=\d+; Path=/; SameSite=lax", reply.headers["Set-Cookie"])
    assert "reader · read" in Page(site, "/", token=None, cookies=reply.cookies).text
    assert "Max-Age=0" in send(site, "/logout", token=None).headers["Set-Cookie"]


def test_behind_a_proxy_links_keep_its_prefix_and_the_cookie_needs_tls(rig, serve):
    site, host = serve(web_url="https://jobs.example.com/console"), {"Host": "jobs.example.com"}
    job = rig.client.submit("etl", SPEC, labels={"team": "data"})
    reply = site.get("/console/login?token=secret-of-admin", token=None, headers=host)
    assert reply.headers["Location"] == "/console/"
    assert reply.headers["Set-Cookie"].endswith("Path=/console; SameSite=lax; Secure")
    for path in ("/", "/jobs", f"/jobs/{job.id}", "/report"):
        page = Page(site, f"/console{path}", headers=host)
        addresses = [each for name in ("href", "src", "action", "data-part") for each in page.all(name)]
        assert [each for each in addresses if not each.startswith("/console/")] == ["#content"]
