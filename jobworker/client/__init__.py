"""What application code imports."""

from jobworker.client.bulk import BulkResult
from jobworker.client.client import Client
from jobworker.client.diagnosis import Diagnosis
from jobworker.client.job import Attempt, Job

__all__ = ["Attempt", "BulkResult", "Client", "Diagnosis", "Job"]
