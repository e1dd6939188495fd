"""Counting, cancelling and retrying many jobs, in the API and the console."""

import pytest

from jobworker.simulators.service import Plan
from tests.web.replies import ids, problem
from tests.web.test_access import JOBS, SPECS
from tests.web.test_pages import OWN_FORM, SPEC, Page, send
from tests.workflows.test_dependencies import work_off


class Question(Page):
    def __init__(self, site, path, data, **options):
        self._site = site
        super().__init__(self, path, data=data, **options)

    def get(self, path, **options):
        return self._site.post(path, headers=OWN_FORM, **options)

    def answer(self):
        data = {name: self.all("value", name=name) for name in ("said", "older", "job", "seen")}
        return Question(self._site, *self.all("action", id="question"), data)


def states(*jobs):
    return [job.refresh().state for job in jobs]


def test_the_api_names_each_job_that_it_skips_and_acts_on_the_rest(rig, site):
    client = rig.client
    good, ended, damaged = client.submit_many("etl", [SPEC] * 3)
    hidden = client.submit("ml", SPECS["ml"])
    ended.cancel()
    rig.redis.set(f"jobworker:{rig.config['namespace']}:job:{damaged.id}", "{")
    body = {"ids": ["none", hidden.id, damaged.id, ended.id, good.id, good.id]}
    problem(site.post(f"{JOBS}/cancel", body, token="reader"), 403)
    assert good.id in site.post(f"{JOBS}/cancel", body | {"dry_run": True}).json()["jobs"]
    assert states(good) == ["queued"]

    reply = site.post(f"{JOBS}/cancel", body, token="etl-only").json()
    why = {each["id"]: each["reason"] for each in reply["skipped"]}
    assert (reply["jobs"], why.keys()) == ([good.id], {"none", hidden.id, damaged.id, ended.id})
    assert why[hidden.id].replace(hidden.id, "none") == why["none"]
    assert ("ended as cancelled" in why[ended.id], "damaged" in why[damaged.id]) == (True, True)
    assert (states(good, hidden), good.history()[-1].by) == (["cancelled", "queued"], "etl-only")

    reply = site.post(f"{JOBS}/retry", body, token="submitter").json()
    assert (reply["jobs"], len(reply["skipped"])) == ([ended.id, good.id], 3)
    assert (client.audit()[0].action, client.audit()[0].target) == ("retry", "2 jobs")
    for wrong in ({}, {"ids": good.id}, {"ids": [], "dryrun": None}, {"ids": ["a"] * 10_001}):
        problem(site.post(f"{JOBS}/cancel", wrong), 422)


def test_a_retry_keeps_to_the_tokens_rights_for_each_job(rig, serve, databricks, beast, tmp_path):
    rig.config["connections"]["here"] = {"kind": "shell", "directory": str(tmp_path)}
    site, client = serve(), rig.client
    plain, command = (
        client.submit("etl", SPEC).cancel(),
        client.submit("here", {"command": ["true"]}).cancel(),
    )
    engine, feeder = rig.start(), client.submit("etl", databricks.spec("load"))
    behind = client.submit("ml", beast.spec("train"), after=feeder).wait(30)
    rig.retire(engine)

    def retry(token, *jobs, **more):
        reply = site.post(f"{JOBS}/retry", {"ids": [job.id for job in jobs], **more}, token=token).json()
        return reply["jobs"], [each["id"] for each in reply["skipped"]], reply["downstream"]

    assert retry("etl-only", feeder, plain) == ([plain.id], [feeder.id], [])
    assert retry("etl-only", feeder, downstream=False, dry_run=True) == ([feeder.id], [], [])
    assert retry("submitter", command, feeder) == ([feeder.id], [command.id], [behind.id])
    assert states(plain, feeder, behind, command) == ["queued"] * 3 + ["cancelled"]


def test_an_answer_acts_only_on_what_its_question_was_about(rig, site, databricks):
    client = rig.client
    plain, changed = client.submit_many("etl", [SPEC] * 2, name="load")
    other = client.submit("etl", SPEC, name="other")
    question = Question(site, "/selection/cancel?name=load", {"all": 1})
    assert "Cancel 2 jobs?" in question.text
    newer = client.submit("etl", SPEC, name="load")
    changed.cancel().retry()
    done = question.answer().text
    assert ("Asked to cancel 1 job " in done, "changed since you saw it" in done) == (True, True)
    assert states(plain, changed, other, newer) == ["cancelled"] + ["queued"] * 3

    question = Question(site, "/selection/retry", {"job": [plain.id, other.id]})
    assert ("Retry 1 job?" in question.text, "Only an ended job" in question.text) == (True, True)
    engine = rig.start()
    client.submit("etl", databricks.spec("clean"), after=plain, when="ended").wait(30)
    rig.retire(engine)
    again = question.answer()
    assert ("Nothing was done" in again.text, states(plain)) == (True, ["cancelled"])
    assert "1 job that ran after them" in again.text
    assert "Retried 1 job" in again.answer().text
    plain.cancel()
    assert ("Retried 0 jobs" in again.answer().text, states(plain)) == (True, ["cancelled"])
    assert send(site, "/selection/retry", data={"said": 1, "job": plain.id}).status_code == 422


def test_a_question_counts_the_jobs_that_end_or_come_back_with_its_own(rig, site):
    client = rig.client
    first = client.submit("etl", SPEC)
    second = client.submit("etl", SPEC, after=first)
    client.submit("ml", SPECS["ml"], after=second)

    def ask(action, **options):
        return Question(site, f"/selection/{action}", {"job": [first.id]}, **options)

    assert "Up to 1 job waiting" in ask("cancel", token="etl-only").text
    question = ask("cancel")
    assert "Up to 2 jobs waiting" in question.text
    client.submit("etl", SPEC, after=first)
    again = question.answer()
    assert ("Nothing was done" in again.text, "Up to 3 jobs waiting" in again.text) == (True, True)
    assert "Asked to cancel 1 job" in again.answer().text
    work_off(rig.store)
    assert "Up to 3 jobs that never ran" in ask("retry").text
    assert len(site.post(f"{JOBS}/retry", {"ids": [first.id], "dry_run": True}).json()["dependents"]) == 3


def test_all_that_match_goes_on_past_the_bound_with_a_further_question(rig, site, monkeypatch):
    monkeypatch.setattr("jobworker.web.pages.bulk.MOST_JOBS", 2)
    jobs = rig.client.submit_many("etl", [SPEC] * 3, name="load")
    other = rig.client.submit("etl", SPEC)
    done = Question(site, "/selection/cancel?name=load", {"all": 1}).answer()
    assert states(*jobs) == ["queued", "cancelled", "cancelled"]
    done = Question(
        site, *done.all("formaction", id="older"), {"all": done.all("value", name="all")}
    ).answer()
    assert (states(*jobs, other), done.all("formaction")) == (["cancelled"] * 3 + ["queued"], [])


def test_a_large_selection_of_long_ids_fits_in_a_form(site):
    selection = {"job": [f"{number:0100}" for number in range(1000)]}
    assert "1000 jobs left alone" in Question(site, "/selection/cancel", selection).text


def test_all_that_match_is_bounded_and_spares_what_has_succeeded_or_is_hidden(
    rig, site, databricks, monkeypatch
):
    monkeypatch.setattr("jobworker.web.pages.bulk.MOST_JOBS", 2)
    client, engine = rig.client, rig.start()
    client.submit("etl", databricks.spec("load")).wait(30)
    rig.retire(engine)
    client.submit("ml", SPECS["ml"]).cancel()

    def ask(query="", **options):
        return Question(site, f"/selection/retry?{query}", {"all": 1}, **options).text

    assert "No job to retry" in ask(token="etl-only")
    assert "No job to retry" in ask("state=queued")
    assert ("Retry 1 job?" in ask(), "Succeeded already" in ask("state=succeeded")) == (True, True)
    client.cancel_many(client.submit_many("etl", [SPEC] * 2))
    assert "Retry 2 jobs? Older jobs may match too" in ask()


@pytest.mark.parametrize(
    ("query", "token", "count"),
    [
        ("", "reader", "5 jobs"),
        ("state=queued&state=queued&connection=etl", "reader", "3 jobs"),
        ("", "etl-only", "4 jobs"),
        ("label=team=data", "reader", "3 jobs"),
        ("search=a", "reader", "At least 4 jobs; the count stops there"),
    ],
)
def test_the_list_counts_past_its_page(rig, site, monkeypatch, query, token, count):
    monkeypatch.setattr("jobworker.web.pages.jobs._MOST_COUNTED", 4)
    rig.client.submit_many("etl", [SPEC] * 3, name="a", labels={"team": "data"})
    rig.client.submit("etl", SPEC, name="a").cancel()
    rig.client.submit("ml", SPECS["ml"], name="a")
    page = Page(site, f"/jobs?limit=2&{query}", token=token)
    assert count in page.text
    assert bool(page.all("formaction")) == (token != "reader")


def test_counting_a_job_takes_one_command(rig, site):
    def cost_with_more_jobs():
        rig.client.submit_many("etl", [SPEC] * 200, name="load")
        before = rig.redis.info("stats")["total_commands_processed"]
        Page(site, "/jobs?name=load")
        return rig.redis.info("stats")["total_commands_processed"] - before

    first = cost_with_more_jobs()
    assert cost_with_more_jobs() - first < 250


def test_each_row_of_the_report_leads_to_exactly_its_jobs(rig, site, databricks):
    client = rig.client
    databricks.script("mended", Plan("failed"), Plan())
    databricks.script("broken", Plan("failed", cause="S3AccessDenied"))
    rig.start()
    client.submit("etl", databricks.spec("mended"), name="a", retries=1, retry_delay=0).wait(30)
    broken = client.submit("etl", databricks.spec("broken"), name="a b", labels={"team": "x=&"}).wait(30)
    client.submit("ml", SPECS["ml"], delay="1h", deadline=0.001).wait(30)
    assert ids(site.get(f"{JOBS}?cause=s3accessdenied")) == [broken.id]

    for by in ("connection", "cause", "name", "label:team"):
        rows, page = client.report(by).rows, Page(site, f"/report?by={by}&ended_since=1h")
        client.submit("etl", SPEC, name="a", delay="1h").cancel()
        links = [each for each in page.all("href") if each.startswith("/jobs?")]
        figures = ("jobs", "succeeded", "failed", "timed_out", "cancelled")
        counts = [getattr(row, name) for row in rows for name in figures if getattr(row, name)]
        assert [len(Page(site, link).jobs) for link in links] == counts, by
