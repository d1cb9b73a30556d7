import sys
from contextlib import contextmanager

import pytest
from distributed import Client
from processes import start_dask_scheduler, start_dask_workers

import radloom
from radloom.datasets.texture_cohort import COHORT, write_synthetic_cohort
from radloom.runtime.tasks import cluster


@pytest.fixture(scope="package")
def _dask(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dask")
    unlimited = {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "3", "OPENBLAS_NUM_THREADS": "3"}
    with (
        start_dask_scheduler(directory) as (address, _),
        start_dask_workers(address, directory, 2, **unlimited),
        Client(address, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def dask(_dask):
    """A client of a real scheduler, with both of its workers up."""
    _dask.wait_for_workers(2, timeout=240)
    return _dask


@pytest.fixture(params=["local", "dask"])
def address(request):
    return request.getfixturevalue("dask").scheduler.address if request.param == "dask" else None


@pytest.fixture
def worker_options(address):
    """The options of a command that runs on two workers."""
    return ["--scheduler", address] if address else ["--jobs", 2]


@pytest.fixture
def on_workers(address):
    with cluster(address):
        yield


@pytest.fixture(scope="package")
def cohort(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cohort")
    write_synthetic_cohort(directory, n_patients=30)
    return directory / COHORT


@pytest.fixture(scope="package")
def expected_table(cohort):
    return radloom.extract_cohort(cohort, jobs=1).table


@pytest.fixture
def cache(expected_table, tmp_path, monkeypatch):
    """An empty cache directory."""
    monkeypatch.setenv("RADLOOM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def full_disk(monkeypatch):
    """A context manager that limits this process's files to `size` bytes."""
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    @contextmanager
    def limit_file_size(size):
        original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, original_limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)

    return limit_file_size
