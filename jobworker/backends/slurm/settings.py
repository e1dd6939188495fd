"""A connection of the kind `slurm`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from jobworker.backends.shell.settings import CommandSettings
from jobworker.backends.shell.spec import Word
from jobworker.backends.slurm.options import checked


class SlurmSettings(CommandSettings):
    sbatch: Annotated[list[Word], AfterValidator(checked)] = Field(default_factory=list)
    """Options for every run, such as ["--account=lab"]. A script's #SBATCH lines and a spec's own win."""
