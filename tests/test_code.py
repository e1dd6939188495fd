"""Which words of a command are code, and which values may stand in code."""

import json
import shlex
import subprocess

import pytest

from jobworker import Client
from jobworker.backends.code import check_plain, is_code_in
from jobworker.errors import InvalidSpec
from jobworker.spec.references import references_in

CODE, DATA = "${after.a.outputs.code}", "${after.a.outputs.data}"
PAI = {"region": "cn-hangzhou", "workspace_id": 1, "url": "http://127.0.0.1:9"}
CONNECTIONS = {
    "databricks": {"url": "http://127.0.0.1:9", "token": "made-up-token"},
    "kubernetes": {"url": "http://127.0.0.1:9", "token": "made-up-token", "namespace": "jobs"},
    "pai-dlc": PAI,
    "pai-pipeline": PAI,
}
CONTAINERS = [
    {"command": ["sh", "-c", f"cat {CODE}", "sh", DATA], "env": [{"name": "A", "value": DATA}]},
    {"command": ["bash", "-c"], "args": [f"cat '{CODE}'", DATA]},
    {"args": ["-c", CODE, DATA], "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", CODE]}}}},
    {"command": ["python", "train.py"], "args": ["-c", DATA, "$(A)"], "env": [{"name": "A", "value": DATA}]},
    {
        "command": ["sh", "-c", 'cat $(B) "$C" $$(C)'],
        "env": [{"name": "A", "value": CODE}, {"name": "B", "value": "/$(A)"}, {"name": "C", "value": DATA}],
    },
]
SPECS = {
    "databricks": [
        {"dbt_commands": [f"dbt run -s {CODE}"], "job_parameters": {"x": DATA}},
        {"tasks": [{"for_each_task": {"inputs": DATA, "task": {"dbt_task": {"commands": [CODE]}}}}]},
        {"tasks": [{"for_each_task": {"inputs": f'["{CODE}"]'}}]},
        {"new_cluster": {"spark_env_vars": {"A": CODE}, "spark_conf": {"spark.x": DATA}}},
        {"jobworker": {"conf": {"spark.driver.extraJavaOptions": f"-Dx={CODE}"}}},
        {"jobworker": {"arguments": [DATA, CODE + "${attempt}"]}},
    ],
    "kubernetes": [
        {"metadata": {"name": DATA}, "spec": {"template": {"spec": {"containers": CONTAINERS}}}},
        {"spec": {"entrypoint": f"python main.py {CODE}", "runtimeEnvYAML": f"env_vars: {{A: {CODE} }}"}},
        {"spec": {"runtimeEnvYAML": CODE, "entrypointResources": CODE, "jobId": CODE}},
        {"spec": {"metadata": {"day": CODE}}},
        {"spec": {"jobTemplate": {"runtimeEnvYAML": CODE, "metadata": {"day": CODE}}}},
        {"spec": {"template": {"metadata": {"annotations": {"day": DATA}}}}},
        {"spec": {"arguments": [DATA], "driver": {"javaOptions": f"-Dx={CODE}"}}},
    ],
    "pai-dlc": [
        {"UserCommand": f"cat {CODE}", "Envs": {"COMMAND": DATA}},
        {"JobSpecs": [{"UserCommand": CODE, "Image": DATA}]},
        {
            "JobSpecs": [
                {"ExtraPodSpec": {"InitContainers": [{"Command": ["sh", "-c"], "Args": [CODE, DATA]}]}}
            ]
        },
    ],
    "pai-pipeline": [
        {"Arguments": f"arguments: [{CODE}]", "PipelineManifest": f"name: {CODE}"},
        {"Arguments": DATA, "PipelineManifest": {"spec": {"container": CONTAINERS[0]}}},
        {"jobworker": {"parameters": {"command": DATA}}},
    ],
}


def backend_of(kind):
    config = {"redis_url": "redis://127.0.0.1:9", "connections": {"c": {"kind": kind, **CONNECTIONS[kind]}}}
    return Client(config).connections.backend("c")


@pytest.mark.parametrize("kind", SPECS)
def test_each_backend_knows_where_its_specs_hold_code(kind):
    backend = backend_of(kind)
    for spec in SPECS[kind]:
        for reference in references_in(spec, ["a"]):
            is_code = backend.is_code(spec, reference.place)
            assert is_code == (reference.path == ["code"]), (reference.place, json.dumps(spec))


def test_an_output_that_a_pipeline_would_expand_is_refused():
    backend, place = backend_of("pai-pipeline"), ("jobworker", "parameters", "x")
    assert backend.literal(place, '{"a": {"b": 1}}') == '{"a": {"b": 1}}'
    with pytest.raises(InvalidSpec, match="PAI may expand"):
        backend.literal(place, "{{inputs.parameters.other}}")


@pytest.mark.parametrize(
    "line",
    [
        "sh -c CODE name data",
        "/usr/bin/env A=1 /bin/bash -lc CODE",
        "tini -- bash -euo pipefail -c CODE -- data",
        "bash -c -o pipefail -- CODE data",
        "su etl -c CODE",
        "psql db --command=CODE",
        "python3.12 -uc CODE data",
        "perl -e CODE -e CODE data",
        "ssh CODE CODE",
        "python train.py data -c data",
        "python -m train -c data",
        "bash run.sh data",
        "train -c data",
        "python main.py eval data",
        "trainer watch --split /mnt/eval data",
        "bash --rcfile env.sh -c CODE data",
        "node --require ./setup.js -p CODE data",
        "python -m tool -c data",
        "bash run.sh -c data",
        "python -cCODE data",
        "duckdb lake.db -c CODE",
    ],
)
def test_only_the_words_that_a_program_runs_are_code(line):
    words = line.split()
    for index, word in enumerate(words):
        if "CODE" in word or word == "data":
            assert is_code_in(words, index) == ("CODE" in word), index


def test_a_plain_value_is_the_same_one_word_to_a_shell_within_any_quotes():
    plain = []
    for letter in [*map(chr, range(128)), "é", "数"]:
        try:
            check_plain(value := f"{letter}a{letter}")
        except InvalidSpec:
            continue
        plain.append(value)
    assert {"/a/", "-a-", "数a数"} <= set(plain)
    for quote in ("", "'", '"'):
        script = shlex.join(["printf", r"%s\n"]) + "".join(f" {quote}{value}{quote}" for value in plain)
        assert subprocess.check_output(["sh", "-c", script], encoding="utf-8").splitlines() == plain


def test_an_empty_value_is_no_word():
    with pytest.raises(InvalidSpec, match="is empty"):
        check_plain("")


def test_the_kubelet_expands_no_variable_in_a_spark_applications_argument():
    assert backend_of("kubernetes").literal(("spec", "arguments", 0), "$(PASSWORD)") == "$$(PASSWORD)"
