"""What application code imports."""

from jobworker.client.client import Client
from jobworker.client.job import Attempt, Job

__all__ = ["Attempt", "Client", "Job"]
