import os
import socket
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import psutil
import pytest
from dask import config
from distributed import Client
from processes import start_dask_scheduler, start_dask_workers, wait_until
from synthetic_tables import QUICK, make_synthetic_table

import radloom
from radloom import RadloomError, RadloomWarning
from radloom.core import environment
from radloom.runtime.tasks import WorkerCrash, cluster, run_tasks


def count_executed_tasks(dask):
    return sum(dask.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_extraction_gives_the_local_table(dask, cohort, expected_table, cache, command, tmp_path):
    before = count_executed_tasks(dask)
    done = command("extract", cohort, "-o", tmp_path / "table.parquet", "--scheduler", dask.scheduler.address)
    assert (done.status, count_executed_tasks(dask) - before) == (0, 30)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "table.parquet"), expected_table, check_exact=True
    )
    assert dict(run_tasks(lambda _: os.getpid(), range(2), jobs=1)) == dict.fromkeys(range(2), os.getpid())


def test_the_search_gives_the_local_result(dask):
    table = make_synthetic_table()
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 100))).add_prefix("CT__original_glcm_X")
    options = QUICK | {"grid": {"keep": [2, 4], "classify": ["logistic", "lda"]}}
    study = partial(radloom.model, pd.concat([table, noise], axis=1), "outcome", **options)
    local_result = study()
    before = count_executed_tasks(dask)
    with cluster(dask.scheduler.address):
        cluster_result = study()
    assert count_executed_tasks(dask) > before
    assert cluster_result.summary == local_result.summary
    for name in ("leaderboard", "predictions"):
        pd.testing.assert_frame_equal(
            getattr(cluster_result, name), getattr(local_result, name), check_exact=True
        )


def test_shared_data_reaches_each_worker_once(dask, tmp_path):
    def log_arrival(name, values):
        with (tmp_path / "arrivals").open("a") as log:
            print(name, os.getpid(), file=log)
        return values

    class Traced:
        def __init__(self, name, size):
            self.name = name
            self.values = np.arange(size)

        def __reduce__(self):
            return log_arrival, (self.name, self.values)

    table, weights = Traced("table", 50_000), Traced("weights", 40_000)
    function = partial(lambda weights, item: int(item[0][item[1]] * weights[2]), weights)
    with cluster(dask.scheduler.address):
        for _ in range(2):
            assert dict(run_tasks(function, [(table, n) for n in range(30)])) == {n: 2 * n for n in range(30)}
    arrivals = (tmp_path / "arrivals").read_text().splitlines()
    assert len(arrivals) == len(set(arrivals)) >= 2
    assert not any(stage for stages in dask.get_metadata(["radloom"]).values() for stage in stages.values())


def test_workers_use_one_thread_and_the_client_working_directory(on_workers, tmp_path, monkeypatch):
    def get_worker_state(_):
        import SimpleITK
        from threadpoolctl import threadpool_info

        np.ones((2, 2)) @ np.ones(2)
        pools = {pool["num_threads"] for pool in threadpool_info()}
        return pools | {SimpleITK.ProcessObject.GetGlobalDefaultNumberOfThreads()}, Path.cwd()

    monkeypatch.chdir(tmp_path)
    assert [result for _, result in run_tasks(get_worker_state, range(4), jobs=2)] == [({1}, Path.cwd())] * 4


def test_a_bug_on_a_worker_is_raised(dask):
    with cluster(dask.scheduler.address), pytest.raises(ZeroDivisionError):
        dict(run_tasks(lambda number: 1 / number, [1, 0, 2]))


def test_a_worker_that_is_killed_once_costs_nothing(on_workers, tmp_path):
    def get_row(item):
        table, number = item
        if number == 3 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), 9)
        return table[number]

    table = np.arange(20_000) * 3
    result = dict(run_tasks(get_row, [(table, n) for n in range(12)], jobs=2))
    assert (tmp_path / "killed").exists()
    assert WorkerCrash() not in result.values()
    assert result == {n: 3 * n for n in range(12)}


@pytest.mark.filterwarnings("ignore:.*no worker now")
@pytest.mark.parametrize("rerun_dies", ["while running", "while sending"])
def test_an_item_fails_if_its_result_always_dies_with_the_worker(rerun_dies, dask, tmp_path):
    def triple(number):
        from distributed import protocol, worker

        if number != 1:
            return 3 * number
        if (tmp_path / "ran").exists() and rerun_dies == "while running":
            os._exit(1)
        (tmp_path / "ran").touch()
        # The worker calls this on each result that it sends.
        worker.to_serialize = lambda data: (
            os._exit(1) if "fatal" in str(data) else protocol.to_serialize(data)
        )
        return "fatal"

    with cluster(dask.scheduler.address):
        assert dict(run_tasks(triple, range(3))) == {0: 0, 1: WorkerCrash(), 2: 6}


def test_the_last_worker_leaving_after_all_submissions_gives_the_warning(tmp_path):
    def block(_):
        (tmp_path / "started").touch()
        wait_until(lambda: False)

    def kill_worker_once_started(worker):
        wait_until((tmp_path / "started").exists)
        for process in (worker, *worker.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    with ExitStack() as stack:
        address, _ = stack.enter_context(start_dask_scheduler(tmp_path, settings={}))
        worker = stack.enter_context(
            start_dask_workers(address, tmp_path, 1, PYTHONPATH=os.pathsep.join(sys.path))
        )
        stack.enter_context(Client(address, set_as_default=False)).wait_for_workers(1, timeout=240)
        stack.enter_context(cluster(address))
        stack.enter_context(warnings.catch_warnings(action="error", category=RadloomWarning))
        stack.enter_context(ThreadPoolExecutor(1)).submit(kill_worker_once_started, worker)
        with pytest.raises(RadloomWarning, match="no worker now"):
            dict(run_tasks(block, range(2)))
        assert (tmp_path / "started").exists()


def test_another_version_is_rejected(dask, cohort, command, monkeypatch):
    with cluster(dask.scheduler.address):
        monkeypatch.setitem(environment.get_versions(), "numpy", "0.1")
        # As for a worker that joins after the start.
        with pytest.raises(RadloomError, match=rf"has numpy {np.__version__}, not 0\.1"):
            dict(run_tasks(abs, range(2)))
    done = command("extract", cohort, "--scheduler", dask.scheduler.address)
    assert (done.status, done.out) == (2, "")
    assert "from the same environment" in done.err


def test_a_module_that_the_workers_lack_is_named(dask, monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", module := ModuleType("only_here"))
    exec("def same(item): return item", vars(module))
    with cluster(dask.scheduler.address), pytest.raises(RadloomError, match=r"cannot import.*only_here"):
        dict(run_tasks(module.same, range(2)))


def test_an_unreachable_scheduler_gets_a_message(cohort, command):
    with socket.socket() as unlistening_socket, config.set({"distributed.comm.timeouts.connect": "200ms"}):
        unlistening_socket.bind(("127.0.0.1", 0))
        port = unlistening_socket.getsockname()[1]
        for address in (f"tcp://127.0.0.1:{port}", f"pct://127.0.0.1:{port}", ""):
            done = command("extract", cohort, "--scheduler", address)
            assert done.status == 2
            assert done.err.startswith(f"Error: Cannot reach a Dask scheduler at {address!r}")


def test_without_dask_the_extra_is_named(cohort, command, monkeypatch):
    monkeypatch.delitem(sys.modules, "radloom.runtime.dask_executor", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install 'radloom[cluster]'" in command("extract", cohort, "--scheduler", "").err


def test_late_workers_with_threads_and_then_a_lost_scheduler(tmp_path):
    with ExitStack() as stack:
        address, scheduler = stack.enter_context(start_dask_scheduler(tmp_path))
        stack.enter_context(cluster(address))
        with pytest.warns(RadloomWarning, match="no worker now"):
            radloom.runtime.tasks.get_worker_count(None)
        stack.enter_context(start_dask_workers(address, tmp_path, 1, threads=2))
        with pytest.raises(RadloomError, match="--nworkers 2 --nthreads 1"):
            dict(run_tasks(abs, range(2)))
        scheduler.kill()
        with pytest.raises(RadloomError, match="Lost the Dask scheduler"):
            dict(run_tasks(abs, range(2)))
