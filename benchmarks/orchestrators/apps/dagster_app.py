"""Dagster's code location. No op passes on a value that it need not, since each one is stored."""

import subprocess

import dagster as dg

from benchmarks.orchestrators.apps.work import WORKFLOWS, Workflow, command


@dg.op(ins={"after": dg.In(dg.Nothing)}, out=dg.Out(dg.Nothing))
def step(context: dg.OpExecutionContext) -> None:
    subprocess.run(command(context.op_handle.name.removeprefix("step_")), check=True)


def make_job(workflow: Workflow) -> dg.JobDefinition:
    @dg.job(name=workflow.name)
    def job() -> None:
        last = []
        for number in range(workflow.steps):
            done = step.alias(f"step_{number}")(*last)
            if workflow.shape == "chain":
                last = [done]

    return job


defs = dg.Definitions(jobs=list(map(make_job, WORKFLOWS.values())))
