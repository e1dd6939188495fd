"""Airflow's DAG file. Each task parses it again, so it imports little and builds only that task's DAG."""

import subprocess

from airflow.sdk import DAG, BaseOperator, Context, chain, get_parsing_context

from benchmarks.orchestrators.apps.work import WORKFLOWS, command


class Step(BaseOperator):
    def __init__(self, *, number: int, **options: object) -> None:
        super().__init__(**options)
        self.number = number

    def execute(self, context: Context) -> None:
        subprocess.run(command(self.number), check=True)


for name, workflow in WORKFLOWS.items():
    if get_parsing_context().dag_id in (None, name):
        with DAG(name):
            if workflow.shape == "chain":
                chain(*(Step(task_id=f"step_{number}", number=number) for number in range(workflow.steps)))
            else:
                Step.partial(task_id="step").expand(number=list(range(workflow.steps)))
