"""The `shell` kind's commands, scripts and Python functions, as jobs of a Slurm cluster."""

from jobworker.backends.slurm.backend import SlurmBackend
from jobworker.backends.slurm.settings import SlurmSettings

__all__ = ["SlurmBackend", "SlurmSettings"]
