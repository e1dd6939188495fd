"""A step with for_each is a job for each item, and its outputs are theirs, in order."""

import asyncio
import json

import pytest

from jobworker import AsyncClient, InvalidOption, InvalidSpec, KeyConflict, OutputsUnavailable, WrongState
from jobworker.backends.outputs import unavailable
from jobworker.testing import Kit, failure, running, success
from tests.local.conftest import folder  # noqa: F401  a fixture
from tests.support.workflows import attempts


def definition(for_each="after.list.outputs.parts", spec=None, **options):
    return {
        "name": "night",
        "steps": {
            "list": {"connection": "etl", "spec": {"is": "list"}},
            "load": {
                "connection": "etl",
                "after": ["list"],
                "for_each": for_each,
                "spec": spec or {"part": "${item}"},
                **options,
            },
            "total": {
                "connection": "etl",
                "after": ["load"],
                "spec": {"is": "total", "of": {"$value": "after.load.outputs.results"}},
            },
        },
    }


def lists(kit, *each):
    kit.script("etl", *(success({"parts": parts}) for parts in each), spec={"is": "list"})


def part(kit, name, *outcomes):
    kit.script("etl", *outcomes, spec={"part": name})


def run(kit, *args, **options):
    flow = kit.client.submit_workflow(definition(*args, **options))
    kit.drain()
    return flow.refresh()


def states(flow):
    return {name: str(job.state) for name, job in flow.refresh().jobs.items()}


def started(kit, parts, **options):
    """A workflow whose items run until they are told to end."""
    kit.script("etl", running(), name="load")
    lists(kit, parts)
    flow = kit.client.submit_workflow(definition(**options))
    kit.advance(5)
    return flow.refresh()


def test_results_keep_the_order_of_the_items_however_they_end(kit):
    flow = started(kit, ["a", "b", "c"])
    assert (flow.jobs["load"].item_counts, flow.jobs["load"].waiting_for) == (
        {"running": 3},
        "its items to end",
    )
    for index in (2, 0, 1):
        kit.finish(flow.jobs[f"load[{index}]"], success({"n": index}))
    results = [{"n": 0}, {"n": 1}, {"n": 2}]
    assert flow.wait().state == "succeeded"
    assert list(flow.jobs) == ["list", "load", "load[0]", "load[1]", "load[2]", "total"]
    assert list(flow.steps) == ["list", "load", "total"]
    assert flow.jobs["load"].result() == {"results": results}
    assert (flow.jobs["total"].spec["of"], flow.jobs["load"].attempt) == (results, 0)


def test_an_item_gets_its_value_a_part_of_it_and_its_index_as_text_or_with_their_types(kit):
    lists(kit, [{"day": "mon", "sizes": [1, 2]}, {"day": "${index} ${after.list.id}", "sizes": [3]}])
    spec = {
        "text": "${index}:${item.day}:${item.sizes.0}:${after.list.state} $${item} ${items}",
        "typed": [{"$value": "index"}, {"$value": "item.sizes"}, {"$value": "item.sizes | length > 1"}],
    }
    flow = run(kit, spec=spec)
    assert [flow.jobs[f"load[{index}]"].spec for index in (0, 1)] == [
        {"text": "0:mon:1:succeeded $${item} ${items}", "typed": [0, [1, 2], True]},
        {"text": "1:${index} ${after.list.id}:3:succeeded $${item} ${items}", "typed": [1, [3], False]},
    ]


def test_only_a_step_with_for_each_has_item_and_index(kit):
    job = kit.client.submit(
        "etl", {"a": "${item} ${index} ${after.x.id}"}, after={"x": kit.client.submit("etl", {})}
    )
    assert job.wait().spec["a"].startswith("${item} ${index} ")
    with pytest.raises(InvalidSpec, match="item is only for a step with for_each"):
        kit.client.submit("etl", {"a": {"$value": "item"}})


def test_an_empty_list_succeeds(kit):
    lists(kit, [])
    flow = run(kit)
    assert states(flow) == dict.fromkeys(["list", "load", "total"], "succeeded")
    assert flow.jobs["total"].spec["of"] == []


@pytest.mark.parametrize("for_each", [["x", "${params.b}"], "params.both", "['x', params.b]"])
def test_a_list_may_be_written_out_or_be_a_parameter(kit, for_each):
    steps = {"load": {"connection": "etl", "for_each": for_each, "spec": {"part": "${item}"}}}
    flow = kit.client.submit_workflow({"name": "n", "params": {"b": "y", "both": ["x", "y"]}, "steps": steps})
    assert [job.spec["part"] for job in flow.wait().jobs["load"].items()] == ["x", "y"]


def test_max_active_lets_the_items_go_in_order(kit):
    flow = started(kit, list("abcde"), max_active=2)
    load = flow.jobs["load"]
    assert [job.step for job in load.items("running")] == ["load[0]", "load[1]"]
    assert flow.jobs["load[4]"].waiting_for == "its turn among its step's items"
    kit.finish(flow.jobs["load[1]"], failure())
    kit.advance(1)
    assert [job.index for job in load.items("running")] == [0, 2]
    assert load.refresh().item_counts == {"queued": 2, "running": 2, "failed": 1}
    assert [job.index for job in load.items(first=1, limit=2)] == [1, 2]
    assert [job.index for job in load.items("queued", first=1)] == [4]
    with pytest.raises(InvalidOption, match="Did you mean 'failed'"):
        load.items("faild")


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ("a,b", "for_each needs a list, but after.list.outputs.parts is text"),
        ({"a": 1}, "is an object"),
        (None, "is null"),
        ([0] * 20_001, "20,001 items, and may have at most 20,000"),
        (["a", unavailable("it holds a secret")], "it holds a secret"),
    ],
    ids=["text", "object", "null", "long", "masked"],
)
def test_what_is_no_good_list_fails_the_step_with_the_cause(kit, parts, cause):
    lists(kit, parts, ["a"])
    flow = run(kit)
    assert states(flow) == {"list": "succeeded", "load": "failed", "total": "cancelled"}
    assert cause in flow.jobs["load"].error
    flow.jobs["list"].retry()
    assert flow.refresh().wait().state == "succeeded"


def test_an_item_without_the_path_fails_alone(kit):
    lists(kit, [{"day": 1}, {"dya": 2}, {"day": None}])
    flow = run(kit, spec={"part": "${item.day}"})
    assert flow.jobs["load"].item_counts == {"succeeded": 1, "failed": 2}
    assert "there is no item.day" in flow.jobs["load[1]"].error
    assert "null" in flow.jobs["load[2]"].error


@pytest.mark.parametrize("retried", ["workflow", "load", "load[1]"])
def test_a_retry_runs_only_the_failed_items(kit, retried):
    lists(kit, ["a", "b", "c"])
    part(kit, "b", failure("no such table"), success({"n": 1}))
    flow = run(kit)
    load = flow.jobs["load"]
    assert (flow.state, load.state, load.error_kind) == ("failed", "failed", "items")
    assert (
        load.error == f"1 of 3 items did not succeed. load[1] (job {flow.jobs['load[1]'].id}): no such table"
    )
    (flow if retried == "workflow" else flow.jobs[retried]).retry()
    assert flow.refresh().wait().state == "succeeded"
    assert attempts(flow) == {"list": 1, "load": 0, "load[0]": 1, "load[1]": 2, "load[2]": 1, "total": 1}
    assert flow.jobs["total"].spec["of"] == [{}, {"n": 1}, {}]


def test_a_workflow_s_retry_reaches_a_failed_item_while_others_run(kit):
    flow = started(kit, ["a", "b"])
    kit.finish(flow.jobs["load[0]"], failure())
    flow.retry()
    kit.advance(1)
    assert [job.attempt for job in flow.jobs["load"].items("running")] == [2, 1]


def test_a_corrected_spec_of_the_step_reaches_its_failed_items(kit):
    lists(kit, ["a", "b"])
    part(kit, "b", failure())
    flow = run(kit)
    flow.jobs["load"].retry({"mended": "${item}"})
    assert [job.spec for job in flow.refresh().wait().jobs["load"].items()] == [
        {"part": "a"},
        {"mended": "b"},
    ]


def test_a_succeeded_item_that_runs_again_replaces_the_result_downstream(kit):
    lists(kit, ["a", "b"])
    part(kit, "a", success({"n": 1}), success({"n": 2}))
    flow = run(kit)
    assert [job.step for job in flow.jobs["load[0]"].downstream()] == ["total"]
    flow.jobs["load[0]"].retry()
    assert flow.refresh().wait().jobs["total"].spec["of"] == [{"n": 2}, {}]
    assert attempts(flow) == {"list": 1, "load": 0, "load[0]": 2, "load[1]": 1, "total": 2}


def test_a_retry_of_a_step_that_succeeded_runs_all_its_items_afresh(kit):
    lists(kit, ["a"])
    flow = run(kit)
    old = flow.jobs["load[0]"]
    flow.jobs["load"].retry(downstream=False)
    assert flow.refresh().wait().jobs["load[0]"].id != old.id


@pytest.mark.parametrize("cancelled", ["workflow", "load"])
def test_a_cancel_reaches_all_items_and_the_step_ends_after_them(kit, cancelled):
    flow = started(kit, list("abcd"), max_active=2)
    kit.finish(flow.jobs["load[0]"])
    kit.advance(1)
    (flow if cancelled == "workflow" else flow.jobs["load"]).cancel()
    assert (states(flow)["load"], states(flow)["load[3]"]) == ("queued", "cancelled")
    assert flow.wait().state == "cancelled"
    assert flow.jobs["load"].item_counts == {"succeeded": 1, "cancelled": 3}
    kit.script("etl", success(), name="load")
    assert flow.retry().wait().state == "succeeded"
    assert [job.attempt for job in flow.jobs["load"].items()] == [1, 2, 2, 1]


def test_a_cancelled_item_leaves_the_others_running(kit):
    flow = started(kit, ["a", "b"])
    flow.jobs["load[0]"].cancel()
    kit.finish(flow.jobs["load[1]"])
    assert (flow.wait().state, flow.jobs["load"].item_counts) == (
        "cancelled",
        {"succeeded": 1, "cancelled": 1},
    )


@pytest.mark.parametrize("again", [["a", "b", "c"], ["x"]], ids=["the same list", "another"])
def test_items_are_made_afresh_when_the_list_s_step_runs_again(kit, again):
    flow = started(kit, ["a", "b", "c"], max_active=2)
    kit.finish(flow.jobs["load[0]"], failure())
    kit.advance(1)
    old = flow.jobs["load"].items()
    lists(kit, again)
    kit.script("etl", success({"new": True}), name="load")
    assert [job.step for job in flow.jobs["list"].downstream()] == ["load", "total"][:1]
    flow.jobs["list"].retry()
    assert flow.refresh().wait().state == "succeeded"
    new = flow.jobs["load"].items()
    assert [job.spec["part"] for job in new] == again
    assert flow.jobs["total"].spec["of"] == [{"new": True}] * len(again)
    assert [job.refresh().state for job in old] == ["failed", "cancelled", "cancelled"]
    assert not {job.remote_id for job in old} & {job.remote_id for job in new}
    assert max(job.ended_at for job in old) <= min(job.created_at for job in new)
    with pytest.raises(WrongState, match="its step has dropped the list"):
        old[0].retry()


def test_with_only_the_items_keep_their_results_and_the_rest_wait_for_the_list_s_step(kit):
    flow = started(kit, ["a", "b"], max_active=1)
    kit.script("etl", running(), spec={"is": "list"})
    flow.jobs["list"].retry(downstream=False)
    kit.finish(flow.jobs["load[0]"])
    assert states(flow)["load[1]"] == "queued"
    kit.finish(flow.jobs["list"], failure())
    assert (flow.wait().jobs["load"].error_kind, states(flow)["load[1]"]) == ("upstream", "cancelled")
    kit.script("etl", success())
    flow.jobs["list"].retry(downstream=False)
    assert flow.refresh().wait().state == "succeeded"
    assert [job.attempt for job in flow.jobs["load"].items()] == [1, 1]


def test_no_new_item_starts_beside_the_run_of_an_abandoned_one(kit):
    flow = started(kit, ["a", "b"])
    flow.jobs["load[0]"].abandon()
    flow.jobs["list"].retry()
    load = flow.wait().jobs["load"]
    assert (load.state, load.error_kind, load.run_may_be_alive) == ("failed", "abandoned", True)
    kit.script("etl", success(), name="load")
    assert flow.retry().wait().state == "succeeded"


def test_gathered_results_that_are_too_large_fail_the_step_that_uses_them(kit):
    lists(kit, ["a", "b", "c"])
    kit.script("etl", success({"rows": "x" * 400_000}), name="load")
    flow = run(kit)
    assert (states(flow)["load"], states(flow)["total"]) == ("succeeded", "failed")
    assert "over 1 MiB together" in flow.jobs["total"].error
    assert flow.jobs["load[2]"].result() == {"rows": "x" * 400_000}
    with pytest.raises(OutputsUnavailable):
        flow.jobs["load"].result()


def test_an_item_s_masked_output_is_not_passed_on(kit):
    lists(kit, ["a"])
    part(kit, "a", success({"key": unavailable("it holds a secret")}))
    assert "results.0.key could not be kept" in run(kit).jobs["total"].error


def test_a_fan_out_over_the_results_of_another(kit):
    lists(kit, ["a", "b"])
    part(kit, "a", success({"path": "/a"}), success({"path": "/a2"}))
    part(kit, "b", success({"path": "/b"}))
    night = definition()
    night["steps"]["total"] |= {"for_each": "after.load.outputs.results", "spec": {"path": "${item.path}"}}
    flow = kit.client.submit_workflow(night).wait()
    assert [job.spec["path"] for job in flow.jobs["total"].items()] == ["/a", "/b"]
    flow.jobs["load[0]"].retry()
    assert [job.spec["path"] for job in flow.refresh().wait().jobs["total"].items()] == ["/a2", "/b"]


def test_each_item_has_the_step_s_retries_timeout_priority_and_labels(kit):
    lists(kit, ["a", "b"])
    part(kit, "a", failure(), success())
    part(kit, "b", running(), success())
    flow = run(kit, retries=1, run_timeout=60, priority=5, labels={"team": "x"})
    assert flow.state == "succeeded"
    for item in flow.jobs["load"].items():
        assert (item.attempt, item.priority, item.labels, item.name) == (2, 5, {"team": "x"}, "load")
        assert (item.workflow, item.item_of) == (flow.id, flow.jobs["load"].id)


def test_delay_warn_after_and_deadline_hold_for_the_step_as_a_whole(kit):
    flow = started(kit, ["a", "b"], max_active=1, delay=100, warn_after=200, deadline=300)
    assert (flow.jobs["load"].waiting_for, len(flow.jobs)) == ("its delay", 3)
    assert states(flow.wait())["load"] == "timed_out"
    assert {job.error.partition(".")[0] for job in flow.jobs["load"].items()} == {
        "its step passed its deadline"
    }
    assert [job.step for job in kit.late_notifications] == ["load"]


def test_a_skipped_step_makes_no_items(kit):
    lists(kit, ["a"])
    flow = run(kit, **{"if": "after.list.outputs.parts | length > 1"})
    assert (flow.state, [job.outcome for job in flow.jobs.values()]) == (
        "succeeded",
        ["succeeded", "skipped", "skipped"],
    )


def test_one_approval_lets_all_items_go_and_their_retries(kit):
    lists(kit, ["a", "b"])
    part(kit, "b", failure(), success())
    flow = run(kit, approval="Load them?")
    assert list(flow.jobs) == ["list", "load", "total"]
    flow.jobs["load"].approve()
    assert flow.wait().jobs["load"].item_counts == {"succeeded": 1, "failed": 1}
    assert flow.retry().wait().state == "succeeded"


def test_each_item_is_a_sensor_until_the_step_s_deadline(kit):
    lists(kit, ["a", "b"])
    part(kit, "a", failure(), failure(), success())
    part(kit, "b", failure())
    flow = run(kit, poke_interval=60, deadline=200)
    assert [(job.state, job.attempt) for job in flow.jobs["load"].items()] == [
        ("succeeded", 3),
        ("cancelled", 4),
    ]
    assert flow.jobs["load"].state == "timed_out"


def test_a_failed_item_that_is_marked_as_succeeded_completes_its_step(kit):
    lists(kit, ["a", "b"])
    part(kit, "b", failure())
    flow = run(kit)
    flow.jobs["load[1]"].mark_succeeded({"n": 0})
    assert flow.refresh().wait().jobs["total"].spec["of"] == [{}, {"n": 0}]


@pytest.mark.parametrize("when", ["always", "failed"])
def test_a_clean_up_may_fan_out(kit, when):
    kit.script("etl", failure() if when == "failed" else running(), spec={"is": "list"})
    flow = kit.client.submit_workflow(definition(["a", "b"], when=when))
    kit.advance(5)
    assert flow.cancel().wait().jobs["load"].item_counts == {"succeeded": 2}


def test_items_take_their_step_s_slices(kit):
    lists(kit, ["a"])
    flow = run(kit, slices=[{"connection": "gpu", "spec": {"on": "${item}"}, "wait": 60}, {}])
    assert (flow.state, flow.jobs["load[0]"].connection) == ("succeeded", "gpu")
    assert flow.jobs["load[0]"].spec == {"on": "a"}


def test_a_parameter_cannot_bring_in_a_reference_to_the_item(kit):
    with pytest.raises(InvalidOption, match="the parameter 'day' holds"):
        kit.client.submit_workflow(definition() | {"params": {"day": "${item}"}})


def test_on_end_is_sent_once_and_sinks_hear_of_each_item(kit):
    lists(kit, ["a", "b"])
    run(kit, max_active=1, on_end={"task": "reports.done"})
    assert [task.name for task in kit.tasks] == ["reports.done"]
    ended = [change.step for change in kit.notifications if change.state.ended]
    assert ended == ["list", "load[0]", "load[1]", "load", "total"]


def test_the_step_takes_no_slot_and_its_items_keep_the_connection_s_limit(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with Kit({"connections": {"etl": {"kind": "shell", "max_active": 1}}}) as kit:
        steps = {"load": {"connection": "etl", "for_each": [1, 2], "spec": {"command": ["echo", "${item}"]}}}
        kit.script("etl", running(), success())
        flow = kit.client.submit_workflow({"name": "n", "steps": steps})
        kit.advance(5)
        assert flow.refresh().jobs["load"].item_counts == {"running": 1, "queued": 1}


@pytest.fixture
def commands(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with Kit({"connections": {"here": {"kind": "shell"}}}) as kit:

        def submit(spec, for_each=("ok", "a; rm -r b")):
            step = {"connection": "here", "for_each": list(for_each), "spec": spec}
            return kit.client.submit_workflow({"name": "n", "steps": {"load": step}})

        yield submit


@pytest.mark.parametrize("script", ["echo ${item}", "echo ${item.a}", "echo ${index}", {"$value": "item"}])
def test_an_item_never_goes_into_a_script(commands, script):
    with pytest.raises(InvalidSpec, match="would be read as code"):
        commands({"script": script})


def test_an_item_in_a_command_line_must_be_one_plain_word(commands):
    good, bad = commands({"command": ["sh", "-c", "echo ${item}"]}).wait().jobs["load"].items()
    assert (good.state, bad.state, bad.remote_id) == ("succeeded", "failed", None)
    assert "${item} cannot be passed on: it holds ';'" in bad.error
    assert commands({"script": 'echo "$item"', "env": {"item": "${item}"}}).wait().state == "succeeded"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"for_each": 5}, "for_each needs a list"),
        ({"for_each": "after.lst.outputs.parts"}, "Did you mean 'list'"),
        ({"for_each": "${after.list.outputs.parts}"}, "Write the path bare"),
        ({"for_each": ["${after.list.id}"]}, "Write the list as an expression"),
        ({"for_each": "item.parts"}, "item is only for"),
        ({"for_each": [0] * 20_001}, "at most 20,000"),
        ({"for_each": None}, "for_each needs a list or an expression"),
        ({"max_active": 0}, "max_active"),
        ({"spec": {"part": "{{ item }}"}}, "Write ${item}"),
        ({"spec": {"part": "${index.a}"}}, "index is a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_at_the_submit(kit, options, complaint):
    with pytest.raises((InvalidSpec, InvalidOption), match="step 'load'") as refusal:
        kit.client.submit_workflow(definition(**options))
    assert complaint in str(refusal.value)


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ({"spec": {}, "max_active": 2}, "max_active needs for_each"),
        ({"for_each": [1], "approval": "Go?"}, "spec is missing"),
    ],
)
def test_half_a_fan_out_is_refused(kit, step, complaint):
    with pytest.raises((InvalidSpec, InvalidOption), match=complaint):
        kit.client.submit_workflow({"name": "n", "steps": {"load": {"connection": "etl", **step}}})


def test_the_same_key_with_another_list_is_a_conflict(kit):
    kit.client.submit_workflow(definition(["a"]), key="k")
    with pytest.raises(KeyConflict, match="other steps"):
        kit.client.submit_workflow(definition(["b"]), key="k")


def test_a_job_waits_for_a_step_and_not_for_one_of_its_items(kit):
    lists(kit, ["a"])
    flow = run(kit)
    assert list(kit.client.submit("etl", {}, after=flow.jobs).after()) == ["list", "load", "total"]
    with pytest.raises(InvalidOption, match=f"Wait for its step, job {flow.jobs['load'].id}"):
        kit.client.submit("etl", {}, after=flow.jobs["load[0]"])


def test_as_dict_and_the_async_client_read_the_items_only_if_asked(kit):
    lists(kit, ["a"])
    flow = run(kit)
    jobs = json.loads(json.dumps(flow.as_dict(items=True)))["jobs"]
    assert flow.as_dict()["jobs"] == {step: jobs[step] for step in flow.steps}
    assert jobs["load"]["item_counts"] == {"succeeded": 1}
    assert (jobs["load[0]"]["item_of"], jobs["list"]["item_counts"]) == (jobs["load"]["id"], None)

    async def read():
        async with AsyncClient() as client:
            found = await client.get_workflow(flow.id)
            assert (await found.as_dict(items=True))["jobs"] == jobs
            return list(found.jobs), [job.id for job in await found.steps["load"].items()]

    assert asyncio.run(read()) == (list(flow.steps), [jobs["load[0]"]["id"]])


@pytest.mark.slow
def test_run_with_the_same_key_resumes_only_the_failed_item_of_real_commands(folder):  # noqa: F811
    (folder.folder / "night.yaml").write_text(
        """
        name: night
        defaults: { connection: local }
        steps:
          list:
            spec: { script: 'echo ''{"parts": ["a", "b c"]}'' > "$JOBWORKER_OUTPUTS"' }
          load:
            after: [list]
            for_each: after.list.outputs.parts
            max_active: 1
            spec:
              script: 'echo "$PART" >> starts; [ "$PART" = a ] || [ -e mended ]'
              env: { PART: "${item}" }
        """
    )
    shown = json.loads(folder.run("run", "night.yaml", "--dry-run").stdout.splitlines()[1])
    assert (shown["for_each"], shown["max_active"]) == ("after.list.outputs.parts", 1)
    assert "1 of 2 items did not succeed" in folder.run("run", "night.yaml", "--key", "k", status=1).stdout
    (folder.folder / "mended").touch()
    flow = json.loads(folder.run("run", "night.yaml", "--key", "k", "--json").stdout)
    items = folder.run("workflow", "items", flow["id"], "load", "--json").stdout.splitlines()
    assert {item["step"]: item["attempt"] for item in map(json.loads, items)} == {"load[0]": 1, "load[1]": 2}
    assert (folder.folder / "starts").read_text() == "a\nb c\nb c\n"
