"""What a spec or a service says stays in its place."""

import tomllib
from urllib.parse import unquote

import pytest

from jobworker.backends.base import Run
from jobworker.errors import CredentialError, InvalidSpec, Refused
from jobworker.simulators.server import Response
from jobworker.testing import Kit
from tests.http_kind.conftest import POLL, START, attempt

EVERYWHERE = """
[start]
call = "POST /queues/${spec.path}/jobs?inline=${spec.query}"
query = { q = "${spec.query}", n = 5 }
headers = { X-Note = "${spec.header}" }
omit = ["path"]
once = "never"
id = "body.id"
"""
HARMLESS = {"path": "a", "query": "a", "header": "a"}


@pytest.mark.parametrize("text", ["a/b", "a?b=c&d#e", "%2e%2e", "a\r\nX: y", "é ü+", "${mark}", "a..b"])
def test_a_specs_text_stays_text_in_a_path_and_a_query(backend_of, scripted, text):
    backend, spec = backend_of(EVERYWHERE + POLL), HARMLESS | {"path": text, "query": text}
    scripted.says({"id": 1})
    backend.check(spec)
    backend.submit(attempt(spec))
    assert [unquote(part) for part in scripted.last.path.split("/")] == ["", "queues", text, "jobs"]
    assert scripted.last.query == {"inline": text, "q": text, "n": "5"}
    assert scripted.last.json() == {"query": text, "header": "a"}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        *(({"path": text}, "another path") for text in ("..", ".", "", "../admin", "a/..;x/b", "..\\a")),
        *(({"header": text}, "one line of ASCII") for text in ("a\r\nX: y", "é")),
        ({"query": ["a"]}, "must be a number, or text"),
        ({"path": "a" * 5000}, "up to 4,000 characters"),
        ({"path": None}, "the spec needs path"),
    ],
)
def test_text_that_cannot_stay_text_is_refused_at_the_submit(backend_of, change, complaint):
    with pytest.raises(InvalidSpec, match=complaint):
        backend_of(EVERYWHERE + POLL).check(HARMLESS | change)


def test_an_id_may_hold_slashes_but_cannot_climb(backend_of, scripted):
    backend = backend_of(START + POLL)
    scripted.says({"status": "busy"})
    backend.poll(Run("a/b?c"))
    assert scripted.last.path == "/jobs/a/b%3Fc"
    with pytest.raises(Refused, match="another path"):
        backend.poll(Run("a/../../admin"))
    assert len(scripted.calls) == 1


FOLLOWING = START + POLL.replace("/jobs/${id}", "${id}")


@pytest.mark.parametrize("url", ["{own}/v1/ops/1?v=2", "/v1/ops/1?v=2", "ops/1?v=2"])
def test_a_url_from_a_reply_is_followed_under_the_connections_own(backend_of, scripted, url):
    scripted.says({"status": "busy"})
    backend_of(FOLLOWING, under="/v1").poll(Run(url.format(own=scripted.url)))
    assert (scripted.last.path, scripted.last.query) == ("/v1/ops/1", {"v": "2"})


@pytest.mark.parametrize(
    "url",
    [
        *("{other}/v1/a", "//{other_host}/v1/a", "{own}@{other_host}/v1/a", "https://{own_host}/v1/a"),
        *("{own}/v10/a", "{own}/v1/../a", "{own}/v1/%2e%2e/a", "/a", "http://[/v1"),
    ],
)
def test_no_other_url_is(backend_of, scripted, renderer, url):
    hosts = {"own_host": scripted.url[7:], "other_host": renderer.url[7:]}
    with pytest.raises(Refused, match="not under the connection's url"):
        backend_of(FOLLOWING, under="/v1").poll(
            Run(url.format(own=scripted.url, other=renderer.url, **hosts))
        )
    assert scripted.calls == renderer.calls == []


SECRETS = """
token = { file = "%s" }
headers = { X-Api-Key = "written-in-the-config" }
[start]
call = "POST /jobs"
query = { sig = { env = "SIG" } }
once = "never"
id = "body.id"
keep = { echo = "body.echo" }
"""


def test_secrets_are_sent_and_never_shown_or_kept(backend_of, scripted, tmp_path, monkeypatch):
    monkeypatch.setenv("SIG", "signed/secret")
    (token := tmp_path / "token").write_text("first-token\n")
    backend = backend_of(SECRETS % token + POLL)
    shown = backend.preview(attempt())
    assert (shown.url, shown.headers["Authorization"]) == (
        f"{scripted.url}/jobs?sig=[hidden]",
        "Bearer [hidden]",
    )
    scripted.says(Response(401, b"first-token written-in-the-config signed%2Fsecret"))
    with pytest.raises(CredentialError, match=r"401: \[hidden\] \[hidden\] \[hidden\]$"):
        backend.submit(attempt())
    assert (scripted.last.headers["Authorization"], scripted.last.query) == (
        "Bearer first-token",
        {"sig": "signed/secret"},
    )
    scripted.says({"id": 1, "echo": "first-token"})
    assert backend.submit(attempt()).handle == {}


def test_a_token_that_has_rotated_is_tried_at_once(backend_of, scripted, tmp_path):
    (token := tmp_path / "token").write_text("first-token")

    def authenticate(request):
        token.write_text("second-token")
        return Response(401) if "first" in request.headers["Authorization"] else None

    scripted.authenticate = authenticate
    scripted.says({"status": "busy"})
    assert backend_of(f'token = {{ file = "{token}" }}' + START + POLL).poll(Run("1")).word == "busy"


@pytest.mark.parametrize(
    ("spec", "place", "is_code"),
    [
        ({"statement": "x"}, ["statement"], True),
        ({"statements": ["x"]}, ["statements", 0], True),
        ({"command": ["sh", "-c", "x"]}, ["command", 2], True),
        ({"argv": ["bash", "-c", "x"]}, ["argv", 2], True),
        ({"command": ["render", "x"]}, ["command", 1], False),
        ({"args": ["x"]}, ["args", 0], False),
        ({"env": {"DAY": "x"}}, ["env", "DAY"], False),
        ({"text": "x"}, ["text"], True),
    ],
)
def test_which_places_are_code(backend_of, spec, place, is_code):
    backend = backend_of(START + 'json = { sql = "${spec.text}" }' + POLL)
    assert backend.is_code(spec, place) is is_code


def test_what_the_table_splices_into_code_must_be_a_plain_word(backend_of):
    backend = backend_of(START + 'json = { command = "render --day ${spec.day}" }' + POLL)
    backend.check({"day": "2026-01-31"})
    with pytest.raises(InvalidSpec, match="day: it holds ';'"):
        backend.check({"day": "1; reboot"})


@pytest.mark.parametrize(
    "poll",
    [
        POLL + 'json = { sql = "select ${spec.day}" }',
        POLL + 'query = { query = "select ${spec.day}" }',
        POLL.replace("${id}", "${id}?sql=select+${spec.day}"),
    ],
)
def test_so_must_what_any_other_call_splices_into_code(backend_of, poll):
    with pytest.raises(InvalidSpec, match="day: it holds ';'"):
        backend_of(START + poll).check({"day": "1; drop table t"})


def test_a_credential_that_is_written_in_a_query_or_a_body_is_masked():
    start = 'query = { api_key = "made-up-1", partition_key = "country" }\njson = { token = "made-up-2" }'
    table = {"kind": "http", "url": "http://127.0.0.1", **tomllib.loads(START + start + POLL)}
    with Kit({"connections": {"a": table}}) as kit:
        shown = kit.client.preview("a", {})
    assert shown.url.endswith("?api_key=[hidden]&partition_key=country")
    assert shown.body == {"token": "[hidden]"}
