import importlib
import os
import subprocess
import sys

import pytest
from numba import config

KERNEL = """
from parts import step
from radloom.core.jit import kernel

@kernel
def stepped(number):
    return step(number)
"""
CALL_ON_INPUT = """
from loops import stepped
print(flush=True)
input()
stepped(1)
print(len(stepped.stats.cache_misses))
"""
PARTS = """
from radloom.core.jit import helper

@helper
def step(number):
    return number + {}
"""


@pytest.fixture
def import_and_call(tmp_path, monkeypatch):
    """Imports the kernel anew, and gives its value for 1 and whether it had to be compiled."""
    (tmp_path / "loops.py").write_text(KERNEL)
    (tmp_path / "parts.py").write_text(PARTS.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(config, "CACHE_DIR", "")

    def call():
        try:
            stepped = importlib.import_module("loops").stepped
            return stepped(1), bool(stepped.stats.cache_misses)
        finally:
            del sys.modules["loops"], sys.modules["parts"]

    return call


def test_code_is_kept_until_a_file_that_it_calls_changes(import_and_call, tmp_path):
    assert [import_and_call(), import_and_call()] == [(2, True), (2, False)]
    (tmp_path / "parts.py").write_text(PARTS.format(10))
    assert import_and_call() == (11, True)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_damaged_code_is_compiled_again(import_and_call, tmp_path, suffix):
    import_and_call()
    (path,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert [import_and_call(), import_and_call()] == [(2, True), (2, False)]


def test_a_full_disk_costs_only_time(import_and_call, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._save_data", raise_disk_full)
    assert [import_and_call(), import_and_call()] == [(2, True), (2, True)]


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder")
@pytest.mark.parametrize("writable", ["XDG_CACHE_HOME", "RADLOOM_CACHE", None])
def test_a_read_only_install_still_caches(import_and_call, tmp_path, monkeypatch, writable):
    # A file in the directory's place stops even root, whom permissions do not.
    (tmp_path / "__pycache__").touch()
    for name in ("XDG_CACHE_HOME", "RADLOOM_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / ("cache" if name == writable else "__pycache__")))
    assert [import_and_call(), import_and_call()] == [(2, True), (2, writable is None)]
    assert bool(list(tmp_path.glob("cache/**/*.nbc"))) == bool(writable)


def test_of_processes_that_start_together_one_compiles(import_and_call, tmp_path):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    runs = [
        subprocess.Popen([sys.executable, "-c", CALL_ON_INPUT], cwd=tmp_path, env=environment, **options)
        for _ in range(3)
    ]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        run.stdin.write("\n")
    assert sorted(int(run.communicate()[0]) for run in runs) == [0, 0, 1]
