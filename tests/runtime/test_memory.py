import sys
import time

import numpy as np
import pytest

from radloom.runtime import local_executor, memory
from radloom.runtime.tasks import get_worker_count, run_tasks

MB = 2**20


def test_free_memory_limits_the_default_number_of_workers(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 64)
    for free, count in ((10, 1), (2100, 4), (10**6, 64)):
        monkeypatch.setattr(local_executor, "get_free_memory", lambda free=free: free * MB)
        assert get_worker_count(None) == count


@pytest.mark.skipif(sys.platform != "linux", reason="needs the peak of each task")
def test_large_items_run_sequentially(monkeypatch):
    def allocate(size):
        start = time.monotonic()
        np.ones(size, np.uint8)
        time.sleep(0.05)
        return start, time.monotonic()

    monkeypatch.setattr(local_executor, "_DEFAULT_PEAK_BYTES", MB)
    monkeypatch.setattr(local_executor, "get_free_memory", lambda: 250 * MB)
    # The first four are handed out before any is measured.
    spans = [span for _, span in sorted(run_tasks(allocate, [130 * MB] * 8, jobs=2))]
    assert all(
        start >= max(end for _, end in spans[:index]) for index, (start, _) in list(enumerate(spans))[4:]
    )


@pytest.mark.parametrize(
    ("line", "top", "limit", "used"),
    [
        ("0::/job/step", "", "memory.max", "anon"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_limit_of_a_batch_job_counts(line, top, limit, used, tmp_path, monkeypatch):
    (tmp_path / top / "job/step").mkdir(parents=True)
    (tmp_path / "cgroup").write_text(f"2:cpu:/other\n{line}\n")
    for level, max_bytes in (("job", 5000), ("job/step", "max")):
        (tmp_path / top / level / limit).write_text(f"{max_bytes}\n")
        (tmp_path / top / level / "memory.stat").write_text(f"file 3000\n{used}_huge 7\n{used} 1000\n")
    monkeypatch.setattr(memory, "_PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.get_free_memory() == 4000
