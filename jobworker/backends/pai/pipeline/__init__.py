"""Alibaba Cloud PAI's pipeline runs."""

from jobworker.backends.pai.pipeline.backend import PipelineBackend, PipelineSettings
from jobworker.backends.pai.pipeline.replies import Artifact, PipelineNode, PipelineRun
from jobworker.backends.pai.pipeline.service import PipelineService
from jobworker.backends.pai.pipeline.spec import pipeline_run

__all__ = [
    "Artifact",
    "PipelineBackend",
    "PipelineNode",
    "PipelineRun",
    "PipelineService",
    "PipelineSettings",
    "pipeline_run",
]
