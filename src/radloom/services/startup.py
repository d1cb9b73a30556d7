"""Overlapping the imports of an extraction in this process and its workers. It must not import NumPy."""

from radloom.runtime.tasks import load_modules, start_workers


def preload_extraction(jobs: int | None, *, with_workers: bool) -> None:
    """Import the extraction modules. `with_workers` first starts up to `jobs` workers, which do the same."""
    if with_workers:
        start_workers(jobs, "radloom.batch.case_task", "nibabel")
    load_modules("radloom.batch.provenance")
