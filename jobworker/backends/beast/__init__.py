"""Beast v3: Spark on Kubernetes."""

from jobworker.backends.beast.arguments import Argument
from jobworker.backends.beast.backend import BeastBackend
from jobworker.backends.beast.service import BeastService, Deployment, SubmissionDetails
from jobworker.backends.beast.settings import BeastSettings
from jobworker.backends.beast.spec import Socket, beast_job

__all__ = [
    "Argument",
    "BeastBackend",
    "BeastService",
    "BeastSettings",
    "Deployment",
    "Socket",
    "SubmissionDetails",
    "beast_job",
]
