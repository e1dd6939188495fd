"""The rules of access on every route of the console, found from its routers so that none is forgotten."""

import pytest

from jobworker.web import pages
from jobworker.web.verbs import verb_routers
from tests.web.test_access import ML, NAMED, SPECS

PUBLIC = ("/login", "/login/provider", "/login/callback", "/logout", "/static/{name}")
ROUTES = [
    (method, route.path)
    for router in (*pages.ROUTERS, verb_routers()[1])
    for route in router.routes
    for method in route.methods
    if route.path not in PUBLIC
]
FORMS = [path for method, path in ROUTES if method == "POST"]
OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}
# All that any form requires.
FIELDS = {"job": "a", "remote_id": "1", "max_active": "1", "start": "2020-01-01", "end": "2020-01-01"}


@pytest.fixture
def site(rig, serve, receiver):
    rig.sink("ops", receiver)
    return serve(schedules={"nightly": ML | {"cron": "0 2 * * *"}})


@pytest.fixture
def address(rig, site):
    """Fills in a route's path with an ended job, workflow or schedule of ml. None of them may change."""
    client = rig.client
    job = client.submit("ml", SPECS["ml"]).cancel()
    workflow = client.submit_workflow({"name": "flow", "steps": {"only": ML}}).cancel()
    before = [(each.id, each.sequence) for each in client.list()]
    ids = {"jobs": job.id, "workflows": workflow.id, "schedules": "nightly"} | NAMED
    yield lambda path: path.format(id=ids.get(path.split("/")[1]))
    assert [(each.id, each.sequence) for each in client.list()] == before


def test_every_page_needs_a_token(site, address):
    assert len(ROUTES) > 15
    for method, path in ROUTES:
        for cookies in ({}, {"jobworker_session": "forged"}):
            reply = site.call(method, address(path), token=None, headers=OWN_PAGE, cookies=cookies)
            assert reply.status_code == 401, path


def test_a_reader_sees_every_page_and_may_send_no_form(site, address):
    for method, path in ROUTES:
        reply = site.call(method, address(path), token="reader", headers=OWN_PAGE)
        assert reply.status_code == (200 if method == "GET" else 403), path


def test_another_connections_things_are_on_no_page(site, address):
    for method, path in ROUTES:
        if "{" in path:
            reply = site.call(method, address(path), token="etl-only", headers=OWN_PAGE, data=FIELDS)
            assert reply.status_code == (403 if path.split("/")[1] in NAMED else 404), path


def test_another_site_can_send_no_form_with_an_admins_cookie(site, address):
    cookies = site.sign_in("admin")
    assert site.get("/", token=None, cookies=cookies).ok
    for path in FORMS:
        foreign = site.post(
            address(path), token=None, cookies=cookies, headers={"Origin": "https://example.com"}
        )
        assert (foreign.status_code, site.get(address(path)).status_code) == (403, 405), path


def test_a_session_holds_behind_a_proxy_that_adds_its_own_bearer_token(site):
    cookies = site.sign_in("reader")
    assert site.get("/", token="a-proxy", cookies=cookies).ok
    assert site.get("/", token="a-proxy").status_code == 401
    assert site.get("/api/v1/jobs", token="a-proxy", cookies=cookies).status_code == 401
