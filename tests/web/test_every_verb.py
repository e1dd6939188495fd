"""What a verb does on the command line can be done in the API and the console."""

import re
from importlib.resources import files

from jobworker import Client
from jobworker.operations.verbs import VERBS
from jobworker.web import pages
from tests.web.test_page_access import ROUTES

# These have routes of their own, and a page if they need a preview. What takes a file has no button.
BY_HAND = {
    Client.submit: ["/api/v1/jobs"],
    Client.submit_many: ["/api/v1/jobs"],
    Client.submit_workflow: ["/api/v1/workflows"],
    Client.set_schedule: ["/api/v1/schedules/{id}"],
    Client.poll_now: ["/hooks/{connection}"],
    Client.backfill: ["/api/v1/schedules/{id}/backfill", "/schedules/{id}/backfill"],
    Client.cancel_many: ["/api/v1/jobs/cancel", "/selection/cancel"],
    Client.retry_many: ["/api/v1/jobs/retry", "/selection/retry"],
}


def test_every_verb_has_a_route_and_a_button(site):
    paths = site.get("/api/v1/openapi.json").json()["paths"]
    changing = {path for path in paths if paths[path].keys() - {"get"}} | {
        path for way, path in ROUTES if way == "POST"
    }
    templates = "".join(file.read_text() for file in (files(pages) / "templates").iterdir())
    buttons = set(re.findall(r'parts\.action\("([\w.]+)"', templates))
    for method, verb in VERBS.items():
        if method in BY_HAND:
            assert changing.issuperset(BY_HAND[method]), verb.name
        else:
            assert verb.route, verb.name
            way, path = verb.route.split()
            assert way.lower() in paths[f"/api/v1{path}"], verb.name
            assert f"{verb.addressed}.{verb.name}" in buttons
