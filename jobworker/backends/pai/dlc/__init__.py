"""PAI DLC: training jobs."""

from jobworker.backends.pai.dlc.backend import DlcBackend, DlcSettings
from jobworker.backends.pai.dlc.replies import DlcJob, MachineType
from jobworker.backends.pai.dlc.service import DlcService

__all__ = ["DlcBackend", "DlcJob", "DlcService", "DlcSettings", "MachineType"]
