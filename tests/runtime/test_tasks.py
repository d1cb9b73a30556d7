import os

import pytest

from radloom.runtime.tasks import WorkerCrash, run_tasks


def test_a_dead_worker_costs_only_its_item():
    def square_or_crash(number):
        return os._exit(1) if number == 3 else number**2

    assert dict(run_tasks(square_or_crash, range(8), jobs=2)) == {n: n**2 for n in range(8)} | {
        3: WorkerCrash()
    }


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_bug_is_raised(jobs):
    with pytest.raises(ZeroDivisionError):
        dict(run_tasks(lambda number: 1 / number, [1, 0, 2], jobs))


def test_workers_start_afresh_with_one_thread_each(monkeypatch):
    def get_thread_counts(_):
        import numba
        import SimpleITK

        forked = hasattr(os, "mark_of_the_parent")
        return forked, numba.get_num_threads(), SimpleITK.ProcessObject.GetGlobalDefaultNumberOfThreads()

    monkeypatch.setattr(os, "mark_of_the_parent", True, raising=False)
    get_thread_counts(0)
    assert dict(run_tasks(get_thread_counts, range(2), jobs=2)) == dict.fromkeys(range(2), (False, 1, 1))
