"""Dagster's code location. No op passes on a value that it need not, since each one is stored."""

import subprocess
from collections.abc import Iterator

import dagster as dg

from benchmarks.orchestrators.apps.work import WORKFLOWS, Workflow, command


@dg.op(ins={"after": dg.In(dg.Nothing)}, out=dg.Out(dg.Nothing))
def link(context: dg.OpExecutionContext) -> None:
    subprocess.run(command(context.op_handle.name.removeprefix("link_")), check=True)


@dg.op(out=dg.DynamicOut(dg.Nothing))
def items(context: dg.OpExecutionContext) -> Iterator[dg.DynamicOutput[None]]:
    for number in range(WORKFLOWS[context.job_name].steps):
        yield dg.DynamicOutput(None, mapping_key=str(number))


@dg.op(ins={"after": dg.In(dg.Nothing)}, out=dg.Out(dg.Nothing))
def item(context: dg.OpExecutionContext) -> None:
    subprocess.run(command(context.get_mapping_key()), check=True)


def make_job(workflow: Workflow) -> dg.JobDefinition:
    @dg.job(name=workflow.name)
    def job() -> None:
        if workflow.shape == "fan_out":
            items().map(item)
        else:
            last = []
            for number in range(workflow.steps):
                last = [link.alias(f"link_{number}")(*last)]

    return job


defs = dg.Definitions(jobs=list(map(make_job, WORKFLOWS.values())))
