"""The results file: the latest figures of each measure, and what they were taken on."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import msgspec
import psutil

from benchmarks.figures import Figure


class Result(msgspec.Struct):
    title: str
    quick: bool
    machine: str
    figures: list[Figure]


def load(path: Path) -> dict[str, Result]:
    return msgspec.json.decode(path.read_bytes(), type=dict[str, Result]) if path.exists() else {}


def merge(path: Path, name: str, result: Result) -> None:
    """Replace one measure's result, and keep the others."""
    path.write_bytes(msgspec.json.format(msgspec.json.encode(load(path) | {name: result})) + b"\n")


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    redis = subprocess.check_output(["redis-server", "--version"], text=True).partition("v=")[2].split()[0]
    software = [platform.system(), f"Python {platform.python_version()}", f"Redis {redis}"]
    for package in ("celery", "requests", "temporalio", "dbos"):
        with suppress(PackageNotFoundError):
            software.append(f"{package} {version(package)}")
    hardware = f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"
    return f"{hardware}, {psutil.virtual_memory().total / 2**30:.0f} GiB; {', '.join(software)}"
