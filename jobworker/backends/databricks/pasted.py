"""Specs pasted from an export or a bundle. Databricks would accept them, and run something else."""

import re

import msgspec

from jobworker.backends.databricks.spec import ADDITIONS_KEY
from jobworker.errors import InvalidSpec
from jobworker.job import Json

_BUNDLE_REFERENCE = re.compile(rb"\$\{(?:var|variables|bundle|workspace|resources|artifacts)\.[\w.\[\]-]+\}")
# These are our own templates, where a reference without a value is an error and `$${` is meant as written.
_TEMPLATES = ("arguments", "output_prefix")


def check_not_pasted(spec: Json) -> None:
    if spec.get("job_id") is not None and "settings" in spec:
        raise InvalidSpec(
            "job_id runs the saved job as the workspace has it, and Databricks would ignore settings. "
            "Remove settings, or submit what it holds as a spec of its own"
        )
    if additions := spec.get(ADDITIONS_KEY):
        spec = spec | {ADDITIONS_KEY: {key: each for key, each in additions.items() if key not in _TEMPLATES}}
    if found := _BUNDLE_REFERENCE.search(msgspec.json.encode(spec)):
        raise InvalidSpec(
            f"{found[0][:200].decode()} would be sent as written, since only a bundle's deployment fills it "
            "in. Write the value, or deploy the bundle and run its job by job_id"
        )
