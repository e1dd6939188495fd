"""Runs on Databricks, through its Jobs API."""

from jobworker.backends.databricks.backend import DatabricksBackend
from jobworker.backends.databricks.service import DatabricksService
from jobworker.backends.databricks.spec import spark_python_job

__all__ = ["DatabricksBackend", "DatabricksService", "spark_python_job"]
