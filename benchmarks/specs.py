"""The job that is submitted to each kind of service."""

from jobworker.job import Json

SPECS: dict[str, Json] = {
    "beast": {
        "jobName": "report",
        "inputs": [{"alias": "orders", "dataPath": "abfss://lake/orders", "dataFormat": "delta"}],
        "outputs": [{"alias": "report", "dataPath": "abfss://lake/report", "dataFormat": "delta"}],
    },
    "databricks": {
        "run_name": "report",
        "tasks": [
            {
                "task_key": "report",
                "existing_cluster_id": "0131-093000-example",
                "notebook_task": {"notebook_path": "/Shared/report"},
            }
        ],
    },
    "pai-dlc": {
        "DisplayName": "train",
        "JobType": "PyTorchJob",
        "JobSpecs": [{"Type": "Worker", "Image": "pytorch:2", "PodCount": 1, "EcsSpec": "ecs.c6.large"}],
        "UserCommand": "python train.py",
    },
}
