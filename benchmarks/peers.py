"""Installs each peer in an environment of its own, and runs tools side by side on one core."""

import compileall
import json
import os
import subprocess
import sys
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
HOME = Path(os.environ.get("RADLOOM_PEERS", HERE / ".peers"))

# Each peer's `pip install` calls, in order.
INSTALLS = {
    "pictologics": ["pictologics==0.9.0 SimpleITK"],
    "flash": [
        "flash-radiomics==1.0.0 numpy h5py pykwalify PyWavelets scipy scikit-image scikit-learn trimesh"
        " SimpleITK"
    ],
    "pyradiomics": [
        "numpy<2.3 scipy<1.15 scikit-image trimesh setuptools wheel versioneer",
        "--no-build-isolation pyradiomics==3.0.1",
    ],
}
PYTHONS = {"pictologics": "python3.12", "flash": "python3.11", "pyradiomics": "python3.11"}
LIBRARIES = ("OMP", "OPENBLAS", "MKL", "NUMBA", "PICTOLOGICS")
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in LIBRARIES} | {
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"
}


def get_interpreter(tool):
    """The interpreter that has `tool`. A peer is installed when first asked for."""
    if tool == "radloom":
        return sys.executable
    python = HOME / tool / "bin" / "python"
    marker = HOME / tool / "installed"
    if not marker.exists():
        print(f"Installing {tool} in {HOME / tool}", file=sys.stderr)
        subprocess.run([PYTHONS[tool], "-m", "venv", HOME / tool], check=True)
        for arguments in INSTALLS[tool]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *arguments.split()], check=True)
        marker.touch()
    return str(python)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure_cost(command, cores=1, **variables):
    """Run a whole process on so many cores, on Linux. Its peak memory is never less than the caller's."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < cores:
        raise SystemExit(f"This needs {cores} cores.")
    environment = os.environ | ONE_THREAD | {name: str(value) for name, value in variables.items()}
    os.sched_setaffinity(0, allowed[-cores:])
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        os.sched_setaffinity(0, allowed)
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed:\n{messages}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def build_radloom_command(*arguments):
    """With its bytecode in place, as `pip install` leaves it."""
    _compile_sources()
    return [sys.executable, "-m", "radloom", *arguments]


@cache
def _compile_sources():
    compileall.compile_dir(Path(find_spec("radloom").origin).parent, quiet=1)


def build_tool_command(tool, workload, pairs, values_file, jobs=1):
    """The command by which a tool measures pairs of image and mask files, and saves the values."""
    _compile_sources()
    request = json.dumps([workload, pairs, values_file, jobs], default=str)
    return [get_interpreter(tool), HERE / "adapters.py", tool, request]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles):
    print_row(*titles)
    print("|---" * len(titles) + "|")


class Worker:
    """A tool that waits in its own process, so that tools can take turns and share the machine's noise."""

    def __init__(self, tool):
        self.tool = tool
        self._process = subprocess.Popen(
            [get_interpreter(tool), HERE / "adapters.py", tool],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | ONE_THREAD,
        )
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(self._process.pid, {max(os.sched_getaffinity(0))})

    def run(self, workload, image, mask, seconds=0.0, values_file=None):
        """Call the tool once, or repeatedly for `seconds`; gives the time of each call."""
        request = [workload, str(image), str(mask), seconds, values_file and str(values_file)]
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            raise SystemExit(f"{self.tool} failed on {workload}.")
        return json.loads(reply)

    def close(self):
        self._process.communicate()
