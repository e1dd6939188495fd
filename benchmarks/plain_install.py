"""A Python that has what `pip install jobworker` gives, and no more.

The packages for development slow every start: `import redis` loads OpenTelemetry's SDK if that is there.
"""

import subprocess
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement


def plain_python(folder: Path) -> str:
    """Makes an environment of links to this one's files, and returns its interpreter."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/python*/site-packages")
    for found in _needed_by(Requirement("jobworker")).values():
        files = {Path(file) for file in found.files or () if file.parts[0] not in ("..", "__pycache__")}
        # A folder with no __init__.py may be shared with other distributions, so it is not linked whole.
        whole = {file.parent for file in files if file.name == "__init__.py"}
        for path in {next((each for each in file.parents[::-1] if each in whole), file) for file in files}:
            (packages / path).parent.mkdir(parents=True, exist_ok=True)
            (packages / path).symlink_to(str(found.locate_file(path)))
    python = str(folder / "bin/python")
    # An install compiles its modules. -E has that done even under PYTHONDONTWRITEBYTECODE.
    subprocess.run([python, "-E", "-c", _IMPORT_ALL], check=True)
    return python


_IMPORT_ALL = "import jobworker.cli, jobworker.client, jobworker.celery.app, jobworker.web, rich.table, yaml"


def _needed_by(wanted: Requirement) -> dict[str, Distribution]:
    found = distribution(wanted.name)
    needed = {found.name: found}
    for other in map(Requirement, found.requires or ()):
        if not other.marker or any(other.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
            needed |= _needed_by(other)
    return needed
