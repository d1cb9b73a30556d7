"""What a task costs on Dask, and how the main process's time and memory grow with the cohort.

python benchmarks/cluster.py [COHORT]

It starts a scheduler and two workers on this machine. The synthetic patients are small, so that the cost of
handling them shows. No two are alike, and the cache starts empty. COHORT adds a row for real scans.
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import radloom
from radloom.runtime.tasks import cluster, run_tasks

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from processes import start_dask_scheduler, start_dask_workers

_EMPTY_TASKS = 2000
_SIZES = (20, 500, 5000)
"""The first only warms the workers."""
# The command, which then says its own CPU time and peak memory, without those of its workers.
_COMMAND = """
import atexit, time
from radloom.cli import main
from radloom.runtime.memory import peak_memory
atexit.register(lambda: print(time.process_time(), peak_memory()))
main()
"""


def get_cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def write_cohort(directory: Path, patient_count: int) -> list[str]:
    random = np.random.default_rng(0)
    geometry = {"spacing": (1, 1, 1), "axes": "zyx"}
    inside = np.linalg.norm(np.indices((12, 12, 12)) - 5.5, axis=0) < 5
    radloom.write_image(radloom.Mask.from_array(inside, **geometry), directory / "mask.nii")
    for number in range(patient_count):
        values = random.integers(0, 999, inside.shape, np.int16)
        radloom.write_image(radloom.Image.from_array(values, **geometry), directory / f"{number}.nii")
    return ["patient_id,modality,image,mask", *(f"P{n},US,{n}.nii,mask.nii" for n in range(patient_count))]


def extract(cohort: Path, output: Path, address: str) -> tuple[float, float]:
    arguments = ["extract", cohort, "-o", output, "--scheduler", address]
    with TemporaryDirectory() as cache:
        environment = os.environ | {"RADLOOM_CACHE": cache}
        run = psutil.Popen([sys.executable, "-c", _COMMAND, *arguments], env=environment, stdout=-1)
        seconds, peak = run.communicate()[0].split()
    assert run.returncode == 0
    return float(seconds), int(peak) / 1e6


def main(real_cohorts: list[Path]) -> None:
    with (
        TemporaryDirectory() as name,
        start_dask_scheduler(directory := Path(name), {}) as (address, scheduler),
        start_dask_workers(address, directory, 2) as nanny,
    ):
        rows = write_cohort(directory, max(_SIZES))
        cohorts = [directory / f"{size}.csv" for size in _SIZES]
        for size, cohort in zip(_SIZES, cohorts, strict=True):
            cohort.write_text("\n".join(rows[: size + 1]))
        extract(cohorts.pop(0), directory / "table.csv", address)
        parts = {"main": [psutil.Process()], "scheduler": [scheduler], "workers": nanny.children()}
        with cluster(address):
            before = {part: get_cpu_seconds(*processes) for part, processes in parts.items()}
            start = time.perf_counter()
            assert dict(run_tasks(abs, range(_EMPTY_TASKS))) == {n: n for n in range(_EMPTY_TASKS)}
            costs = {part: get_cpu_seconds(*processes) - before[part] for part, processes in parts.items()}
            costs["wall"] = time.perf_counter() - start
        print("An empty task, ms:", {part: round(1e3 * s / _EMPTY_TASKS, 2) for part, s in costs.items()})
        print("| Cohort | Main, CPU s | Scheduler, CPU s | Workers, CPU s | Main, peak MB | A worker, MB |")
        for cohort in [*cohorts, *real_cohorts]:
            before = {part: get_cpu_seconds(*processes) for part, processes in parts.items()}
            seconds, peak = extract(cohort, directory / "table.csv", address)
            cpu_cells = [
                f"{get_cpu_seconds(*parts[part]) - before[part]:.1f}" for part in ("scheduler", "workers")
            ]
            worker_megabytes = max(worker.memory_info().rss for worker in parts["workers"]) / 1e6
            print(
                f"| {cohort.stem} | {seconds:.1f} | {' | '.join(cpu_cells)} | "
                f"{peak:.0f} | {worker_megabytes:.0f} |"
            )


if __name__ == "__main__":
    main([Path(path) for path in sys.argv[1:]])
