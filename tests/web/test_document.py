"""The OpenAPI document tells the truth."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.strategies import booleans
from jsonschema import Draft202012Validator
from schemathesis import GenerationMode

from tests.web.replies import ids
from tests.web.test_access import NAMED, NIGHTLY

DOCUMENT = "/api/v1/openapi.json"
# Left out: that all which fits a schema is accepted. A spec's rules are its service's, and ids must exist.
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
)


@pytest.fixture
def site(rig, serve, receiver):
    rig.sink("ops", receiver)
    receiver.refuse = lambda event: True
    return serve(schedules=NIGHTLY)


@pytest.fixture
def stored(rig, site, databricks):
    """A workflow and its job, which has run, and a dead letter."""
    rig.start()
    step = {"connection": "etl", "spec": databricks.spec("load")}
    workflow = rig.client.submit_workflow({"name": "flow", "steps": {"load": step}}).wait(60)
    assert rig.client.skip("ops")
    return NAMED | {"workflows": workflow.id, "jobs": workflow.jobs["load"].id, "schedules": "nightly"}


def parts(value):
    yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(inner)


def test_it_has_nothing_that_generators_of_clients_reject(site):
    """They want one type to a schema, the type of a list's items, and a name for each method."""
    document = site.get(DOCUMENT).json()
    for schema in (part for part in parts(document) if isinstance(part, dict)):
        assert not isinstance(schema.get("type"), list), schema
        assert schema.get("type") != "array" or schema.get("items"), schema
    names = [each["operationId"] for methods in document["paths"].values() for each in methods.values()]
    assert len(names) == len(set(names))
    assert {"submit_job", "get_job", "list_jobs"} <= set(names)


def closed(schema):
    """A copy that allows no key which it does not name."""
    if isinstance(schema, dict) and "properties" in schema:
        return {"additionalProperties": False} | schema
    return schema


def test_real_replies_have_just_the_documented_keys(site, stored):
    document = site.get(DOCUMENT, token=None).json()
    schemas = {name: closed(schema) for name, schema in document["components"]["schemas"].items()}
    assert ids(site.get("/api/v1/jobs")) == [stored["jobs"]]
    for path, methods in document["paths"].items():
        if "get" in methods:
            schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
            reply = site.get(path.format(id=stored.get(path.split("/")[3])))
            Draft202012Validator(schema | {"components": {"schemas": schemas}}).validate(reply.json())


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "examples", [pytest.param(6, marks=pytest.mark.slow), pytest.param(150, marks=pytest.mark.thorough)]
)
def test_schemathesis_finds_no_fault(site, stored, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # It keeps a cache in the working directory.
    schema = schemathesis.openapi.from_url(site.url + DOCUMENT)
    schema.validate()
    # Each call gets a good token, which would undo a case whose one fault is that it has none.
    schema.config.generation.update(with_security_parameters=False)
    schemathesis.checks.load_all_checks()
    checks = schemathesis.checks.CHECKS.get_by_names(CHECKS)

    quick = settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    for operation in (result.ok() for result in schema.get_all_operations()):
        takes_input = operation.body or operation.query
        for mode in GenerationMode if takes_input else [GenerationMode.POSITIVE]:

            @quick
            @given(operation.as_strategy(generation_mode=mode), booleans())
            def fuzz(case, exists):
                if exists and case.meta.generation.mode.is_positive:
                    aim_at_what_exists(case, stored)
                case.call_and_validate(headers={"Authorization": "Bearer secret-of-admin"}, checks=checks)

            fuzz()


def aim_at_what_exists(case, stored):
    """Made-up ids and connections are refused early, which would leave the rest untried."""
    if "id" in case.path_parameters:
        case.path_parameters["id"] = stored[case.path.split("/")[3]]
    if "connection" in case.path_parameters:
        case.path_parameters["connection"] = "etl"
    if isinstance(case.body, dict) and "connection" in case.body:
        case.body |= {"connection": "etl", "spec": {"job_id": 42}}
    if "wait" in case.query:
        case.query["wait"] = min(float(case.query["wait"]), 0.01)
