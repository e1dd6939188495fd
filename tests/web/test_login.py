"""Signing in with OpenID Connect, at the provider of the package oidc-provider-mock."""

from urllib.parse import parse_qsl, urlencode

import pytest
import requests
from playwright.sync_api import expect

from jobworker.config import read_config
from jobworker.simulators.ports import free_port
from tests.support.browser import chromium
from tests.support.provider import provider
from tests.web.test_access import SPECS
from tests.web.test_pages import OWN_FORM

pytestmark = pytest.mark.filterwarnings(
    "ignore::authlib.deprecate.AuthlibDeprecationWarning"
)  # The provider's.

SECRET = "made-up-client-secret"
ROLES = {"admin": ["Ada@Example.com", "kim@example.com"], "submit": ["data"], "read": ["staff"]}
PEOPLE = {
    "ada": {"email": "ada@example.com", "email_verified": True, "groups": ["staff"]},
    "bob": {"email": "bob@example.com", "groups": ["staff", "data"]},
    "one-group": {"email": "cy@example.com", "groups": "staff"},
    "stranger": {"email": "eve@example.com", "groups": ["sales", "Staff"]},
    "unverified": {"email": "ada@example.com", "email_verified": False},
    "unverified-as-text": {"email": "ada@example.com", "email_verified": "false"},
    "unverified-staff": {"email": "ada@example.com", "email_verified": False, "groups": ["staff"]},
    "unvouched": {"email": "ada@example.com"},
    "no-address": {"email": "data", "email_verified": True},
    "kelvin": {"email": "\u212aim@example.com", "email_verified": True},
}


@pytest.fixture(scope="module")
def issuer():
    with provider(PEOPLE) as issuer:
        yield issuer


@pytest.fixture
def login(issuer):
    return {"issuer": issuer, "client_id": "console", "client_secret": SECRET, "roles": ROLES}


@pytest.fixture
def site(serve, login):
    return serve(tokens={}, login=login)


def at_the_provider(site, form, next="/"):
    """Gives the path that the browser is sent back to, and its cookies."""
    start = site.get("/login/provider", token=None, params={"next": next})
    assert SECRET not in str(start.headers)
    with requests.Session() as browser:
        browser.trust_env = False
        back = browser.post(start.headers["Location"], form, allow_redirects=False, timeout=30)
    return back.headers["Location"].removeprefix(site.url), dict(start.cookies)


def sign_in(site, sub, next="/"):
    path, cookies = at_the_provider(site, {"sub": sub}, next)
    return site.get(path, token=None, cookies=cookies)


@pytest.mark.parametrize(
    ("sub", "shown"),
    [
        ("ada", "ada@example.com · admin"),
        ("bob", "bob@example.com · submit"),
        ("one-group", "cy@example.com · read"),
        ("unverified-staff", "sub:unverified-staff · read"),
    ],
)
def test_a_person_has_the_highest_role_of_their_address_and_groups(site, sub, shown):
    reply = sign_in(site, sub, "/jobs?state=failed&label=a%3Db")
    assert reply.headers["Location"] == "/jobs?state=failed&label=a%3Db"
    assert shown in site.get("/", token=None, cookies=reply.cookies).text


@pytest.mark.parametrize(
    "sub", ["stranger", "unverified", "unverified-as-text", "unvouched", "no-address", "kelvin"]
)
def test_someone_with_no_role_gets_nothing(site, sub):
    reply = sign_in(site, sub)
    assert (reply.status_code, "has no role" in reply.text, dict(reply.cookies)) == (403, True, {})


@pytest.mark.parametrize("wrong", [{}, {"roles": {"root": ["staff"]}}, {"issuer": "http://idp.invalid"}])
def test_nothing_is_readable_without_signing_in_also_if_the_table_is_wrong(rig, serve, login, wrong):
    assert [table.title for table in read_config({"login": login | wrong}).broken] == ["[login]"] * len(wrong)
    site = serve(tokens={}, login=login | wrong)
    for path in ("/", "/jobs", "/audit", "/api/v1/jobs", "/api/v1/stats"):
        assert site.get(path, token=None).status_code == 401


def test_a_session_goes_by_the_roles_of_the_server_that_it_reaches(serve, site, login):
    cookies = sign_in(site, "bob").cookies
    demoted = serve(login=login | {"roles": {"read": ["staff"]}})
    assert "bob@example.com · read" in demoted.get("/", token=None, cookies=cookies).text
    for other in (login | {"roles": {"read": ["others"]}}, login | {"client_id": "another"}, None):
        assert serve(login=other).get("/", token=None, cookies=cookies).status_code == 401


def test_only_the_browser_that_began_a_sign_in_can_finish_it_and_only_once(site):
    path, cookies = at_the_provider(site, {"sub": "ada"}, "//elsewhere.invalid")
    _, of_another = at_the_provider(site, {"sub": "bob"})
    assert site.get(path, token=None, cookies=of_another).status_code == 400
    assert site.get(path, token=None, cookies=cookies).headers["Location"] == "/"
    assert site.get(path, token=None, cookies=cookies).status_code == 502


def test_an_id_token_for_another_sign_in_is_refused(site, caplog):
    path, cookies = at_the_provider(site, {"sub": "ada"})
    [(name, kept)] = cookies.items()
    altered = urlencode(dict(parse_qsl(kept.strip('"'))) | {"nonce": "another"})
    reply = site.get(path, token=None, cookies={name: altered})
    assert (reply.status_code, dict(reply.cookies), "nonce" in caplog.text) == (502, {}, True)


def test_a_person_who_declines_is_told_so(site):
    path, cookies = at_the_provider(site, {"action": "deny"})
    assert "did not sign you in" in site.get(path, token=None, cookies=cookies).text


def test_the_secret_is_checked_by_the_provider_and_shows_nowhere(rig, serve, login, issuer, caplog):
    caplog.set_level("INFO", "authlib.oauth2.rfc6749.grants")  # This is the provider's own log.
    caplog.set_level("DEBUG")
    port = free_port()
    body = {"redirect_uris": [f"http://127.0.0.1:{port}/login/callback"]}
    with requests.Session() as session:
        session.trust_env = False
        registered = session.post(f"{issuer}/oauth2/clients", json=body, timeout=30).json()
    login |= {"client_id": registered["client_id"]}
    for secret, status in ((SECRET, 502), (registered["client_secret"], 303)):
        site = serve({"port": port}, login=login | {"client_secret": secret})
        reply = sign_in(site, "ada")
        stored = [
            rig.redis.dump(key) for key in rig.redis.scan_iter(f"jobworker:{rig.config['namespace']}:*")
        ]
        assert reply.status_code == status
        assert (
            secret
            not in f"{reply.text} {reply.headers} {caplog.text} {stored} {site.app.state.client.config!r}"
        )
        site.stop()
    assert "invalid_client" in caplog.text


def test_a_persons_role_holds_and_their_address_is_in_the_trail(rig, site):
    job = rig.client.submit("etl", SPECS["etl"])
    for sub, status in (("one-group", 403), ("bob", 303)):
        cookies = sign_in(site, sub).cookies
        reply = site.post(f"/jobs/{job.id}/cancel", token=None, cookies=cookies, headers=OWN_FORM)
        assert reply.status_code == status
    assert job.history()[-1].by == rig.client.audit()[0].by == "bob@example.com"


@pytest.mark.slow
def test_a_visit_on_a_phone_from_a_shared_link_to_signing_out_in_another_tab(rig, site):
    job = rig.client.submit("etl", SPECS["etl"], name="load")
    with chromium() as browser:
        phone = browser.new_context(viewport={"width": 320, "height": 640})
        page, shared = phone.new_page(), f"{site.url}/jobs?state=queued&connection=etl"
        page.goto(shared)
        page.get_by_role("link", name="single sign-on").click()
        page.get_by_role("button", name="bob", exact=True).first.click()
        expect(page).to_have_url(shared)

        page.get_by_role("link", name="load").click()
        page.get_by_role("button", name="Cancel", exact=True).click()
        page.get_by_role("button", name="Cancel the job").click()
        expect(page.locator("#timeline li").last).to_contain_text("by bob@example.com")
        rig.client.cancel_many(rig.client.submit_many("etl", [SPECS["etl"]] * 30))
        rig.client.set_limit("etl", 3)
        page.get_by_role("link", name="Audit").click()
        expect(page.locator("tbody tr")).to_contain_text(["max_active=3", "30 jobs", "bob@example.com"])
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        page.locator("tbody tr").last.get_by_role("link").first.click()
        expect(page).to_have_url(f"{site.url}/jobs/{job.id}")

        other = phone.new_page()
        other.goto(site.url)
        other.get_by_role("button", name="Sign out").click()
        page.bring_to_front()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
