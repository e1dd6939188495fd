"""The schema for editors agrees with the checks of a workflow's file."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from jobworker.cli.setup.workflow_schema import workflow_schema
from jobworker.errors import InvalidOption, InvalidSpec
from jobworker.spec.for_each import FanOutOptions
from jobworker.spec.workflow import NOT_OF_A_STEP

ROOT = Path(__file__).parents[2]


def mistakes(text):
    validator = Draft202012Validator(json.loads(workflow_schema()))
    return [error.message for error in validator.iter_errors(yaml.safe_load(text))]


def night(keys="", top="", step="b"):
    first = "a: { connection: etl, spec: {} }"
    return f"name: n\nparams: {{ n: 2 }}\n{top}\nsteps:\n  {first}\n  {step}: {{ connection: etl, {keys} }}"


def test_the_command_prints_a_valid_schema_with_every_option(shell):
    schema = json.loads(shell.run("schema", "--workflow").stdout)
    Draft202012Validator.check_schema(schema)
    assert schema["$defs"]["step"]["properties"].keys() > FanOutOptions.model_fields.keys() - NOT_OF_A_STEP


def test_it_accepts_every_workflow_in_the_manual_and_the_examples():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
    texts = [text for page in pages for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    texts += [file.read_text() for file in ROOT.glob("examples/**/*.y*ml")]
    workflows = [text for text in texts if re.search("^steps:", text, re.M)]
    assert len(workflows) >= 8
    assert [(text, found) for text in workflows if (found := mistakes(text))] == []


@pytest.mark.parametrize(
    "text",
    [
        night('spec: {}, retries: "${params.n}", deadline: "${params.n}h", labels: { year: 2026, x: }'),
        night("spec: {}, retries: null, retry_delay: 10", "defaults: { retries: 2, run_timeout: 1.5h }"),
        night("approval: Go, spec: {}, after: { first: a }, if: false, when: none_failed"),
        night("spec: {}, for_each: { $value: '[1]' }, max_active: 1, poke_interval: 5m, name: 7"),
        night("spec: {}, slices: [{ wait: 1m, dimensions: { os: linux } }, { connection: ml }]"),
        night(
            "spec: {}, retries: 1, retry_on: [OOM], after: a", "on_end: { task: t }\ndeadline: 5h", "größe-1"
        ),
        "name: n\nsteps: { a: { connection: etl, spec: {} }, ok: { after: a, approval: Go } }",
    ],
)
def test_both_accept(kit, tmp_path, text):
    (tmp_path / "night.yaml").write_text(text)
    assert (kit.client.submit_workflow("night.yaml").is_new, mistakes(text)) == (True, [])


@pytest.mark.parametrize(
    "text",
    [
        *(
            night(f"spec: {{}}, {keys}")
            for keys in (
                *("depends_on: a", "retrys: 2", "retries: many", "retries: -1", "key: k", "max_active: 2"),
                *("after: a, when: success", "poke_interval: 5 minutes", "for_each: 3", "approval: true"),
                *("spec_file: a.yaml", "if: [a]", "labels: [a]", "on_end: a.task", "after: [[a]]"),
            )
        ),
        *(
            night("spec: {}", top)
            for top in ("defaults: { after: a }", "defaults: { retries: x }", "deadline: soon", "retries: 2")
        ),
        night(),
        night("spec: echo"),
        night("spec: {}", step="two words"),
        "name: n\nsteps: []",
        "name: n\nsteps: {}",
        "steps: { a: { connection: etl, spec: {} } }",
    ],
)
def test_both_refuse(kit, tmp_path, text):
    (tmp_path / "night.yaml").write_text(text)
    with pytest.raises((InvalidSpec, InvalidOption)):
        kit.client.submit_workflow("night.yaml")
    assert mistakes(text)
