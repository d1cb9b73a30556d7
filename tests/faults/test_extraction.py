import os
import random
import shutil
import signal
import subprocess
import time

import pandas as pd
import pytest
from processes import is_dead, start_process, wait_until

import radloom
from radloom.batch import runner
from radloom.core import environment
from radloom.extraction import plugins
from radloom.features.catalogue import load_catalogue
from radloom.io.tables.files import write_table
from radloom.runtime.mapping import CRASH_MESSAGE, Failure


def list_cache_entries(cache):
    return list(cache.glob("??/[!.]*"))


def release_readers(pipe):
    """Remove a named pipe, and give end-of-file to any Dask worker that is waiting on it."""
    descriptor = os.open(pipe, os.O_RDWR)
    pipe.unlink()
    os.close(descriptor)


def to_csv_bytes(table, directory):
    write_table(table, directory / "undisturbed.csv")
    return (directory / "undisturbed.csv").read_bytes()


@pytest.mark.skipif(os.name != "posix", reason="sends signals, and reads a named pipe")
def test_after_ctrl_c_and_a_kill_the_run_resumes(
    worker_options, cohort, expected_table, cache, command, tmp_path
):
    output = tmp_path / "table.csv"
    # The last patient's cache entry is a pipe that nobody writes, so the run cannot end before its signal.
    last_patient = cohort.with_name("last_patient.csv")
    pd.read_csv(cohort)[-1:].to_csv(last_patient, index=False)
    radloom.extract_cohort(last_patient, jobs=1)
    (pipe,) = list_cache_entries(cache)
    pipe.unlink()
    os.mkfifo(pipe)

    arguments = ["extract", cohort, "-o", output, *worker_options]
    # As from a terminal: a test that runs in the background may be ignoring Ctrl-C.
    options = {"stderr": subprocess.PIPE, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    generator = random.Random(0)
    try:
        for signal_number, expected_status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
            for entry in set(list_cache_entries(cache)[5:]) - {pipe}:
                entry.unlink()
            entry_count = len(list_cache_entries(cache)) + generator.randint(1, 4)
            with start_process("radloom", *arguments, **options) as run:
                wait_until(
                    lambda count=entry_count, run=run: len(list_cache_entries(cache)) >= count or is_dead(run)
                )
                workers = run.children(recursive=True)
                time.sleep(generator.uniform(0, 0.02))
                (os.killpg if signal_number == signal.SIGINT else os.kill)(run.pid, signal_number)
                assert b"Traceback" not in run.communicate(timeout=90)[1]
                wait_until(lambda workers=workers: all(map(is_dead, workers)))
            assert run.returncode == expected_status
            assert not output.exists()
    finally:
        release_readers(pipe)
    finished_count = len(list_cache_entries(cache))
    done = command(*arguments)
    assert int(done.err.partition(" measured (")[2].split()[0]) >= finished_count >= 2
    assert output.read_bytes() == to_csv_bytes(expected_table, tmp_path)


def test_cases_that_crash_or_lack_memory_cost_only_themselves(
    on_workers, cohort, expected_table, monkeypatch
):
    def compute_or_crash(region):
        if "SYN_003" in str(region.image.source):
            os._exit(1)
        return len(bytearray(2**62 if "SYN_005" in str(region.image.source) else 1))

    monkeypatch.setattr(plugins, "_FEATURES", {})
    monkeypatch.setitem(load_catalogue(), "user_fragile", None)
    tag = radloom.register_feature("fragile", compute_or_crash)
    settings = dict(radloom.load_settings("ct")) | {"features": [tag]}
    small_cohort = cohort.with_name("few.csv")
    small_cohort.write_text("\n".join(cohort.read_text().splitlines()[:7]))
    result = radloom.extract_cohort(small_cohort, radloom.Settings.parse(settings, "The settings"), jobs=2)
    reasons = result.problems.query("severity == 'failed'").set_index("patient_id")["cause"]
    assert list(reasons.index) == ["SYN_003", "SYN_005"]
    assert reasons["SYN_003"] == CRASH_MESSAGE
    assert "Memory" in reasons["SYN_005"]
    remaining_rows = expected_table[:6].drop([2, 4]).reset_index(drop=True)
    pd.testing.assert_frame_equal(result.table[remaining_rows.columns], remaining_rows, check_exact=True)


def test_workers_redo_damaged_entries_and_changed_inputs(on_workers, cohort, expected_table, cache, tmp_path):
    mask = tmp_path / "mask.nii.gz"
    mask.write_bytes((cohort.parent / "scans/SYN_001_mask.nii.gz").read_bytes())
    rows = pd.read_csv(cohort)[:6]
    rows[["image", "mask"]] = rows[["image", "mask"]].map(lambda name: str(cohort.parent / name))
    rows.loc[0, "mask"] = str(mask)
    rows.to_csv(cohort_path := tmp_path / "cohort.csv", index=False)
    radloom.extract_cohort(cohort_path, jobs=2)
    empty, flipped, *_ = list_cache_entries(cache)
    empty.write_bytes(b"")
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    repeated = radloom.extract_cohort(cohort_path, jobs=2)
    assert repeated.n_cached == 4
    pd.testing.assert_frame_equal(repeated.table, expected_table[:6], check_exact=True)

    original_status = mask.stat()
    mask.write_bytes((cohort.parent / "scans/SYN_002_mask.nii.gz").read_bytes())
    os.utime(mask, ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
    changed = radloom.extract_cohort(cohort_path, jobs=2)
    assert changed.n_cached == 5
    assert changed.table["CT__morph_volume"][0] == expected_table["CT__morph_volume"][1]


@pytest.mark.parametrize("part", ["radloom", "pywavelets"])
def test_no_value_outlives_a_version(part, cohort, expected_table, monkeypatch):
    assert radloom.extract_cohort(cohort, jobs=1).n_cached == 30
    monkeypatch.setitem(environment.get_versions(), part, "0.0")
    assert radloom.extract_cohort(cohort, jobs=1).n_cached == 0


def test_a_full_disk_keeps_the_earlier_table(cohort, expected_table, cache, command, full_disk, tmp_path):
    output = tmp_path / "out/table.csv"
    assert command("extract", cohort, "-o", output, "--settings", "generic", "--jobs", 1).status == 0
    shutil.rmtree(cache)
    before = {path: path.read_bytes() for path in output.parent.iterdir()}
    with full_disk(1000):
        done = command("extract", cohort, "-o", output, "--jobs", 1)
    assert done.status == 2
    assert "Make room" in done.err
    assert {path: path.read_bytes() for path in output.parent.iterdir()} == before
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_two_runs_share_a_cache_and_an_output(cohort, expected_table, cache, command, tmp_path):
    arguments = ["extract", cohort, "-o", tmp_path / "table.csv", "--jobs", 1]
    with start_process("radloom", *arguments) as other:
        wait_until(lambda: list_cache_entries(cache) or is_dead(other))
        assert (command(*arguments).status, other.wait(240)) == (0, 0)
    assert (tmp_path / "table.csv").read_bytes() == to_csv_bytes(expected_table, tmp_path)


def test_a_chunk_whose_worker_dies_is_tried_case_by_case(cohort, expected_table, monkeypatch):
    sizes = []

    def map_chunks(function, chunks, context):
        for index, chunk in enumerate(chunks):
            patients = [task.cases["CT"].patient_id for group in chunk for task in group]
            sizes.append(len(patients))
            yield index, Failure("Crashed.") if "SYN_009" in patients else function(chunk), []

    monkeypatch.setattr(runner, "_MIN_CHUNK_COUNT", 4)
    monkeypatch.setattr(runner, "map_items", map_chunks)
    result = radloom.extract_cohort(cohort, jobs=1)
    assert sizes == [7, 7, 7, 7, 2] + [1] * 7
    pd.testing.assert_frame_equal(
        result.table, expected_table.drop(8).reset_index(drop=True), check_exact=True
    )


def test_a_large_cohort_keeps_some_previews(cohort, expected_table, monkeypatch):
    monkeypatch.setattr(runner, "MAX_PREVIEWS", 3)
    result = radloom.extract_cohort(cohort, jobs=1)
    assert [preview.patient_id for preview in result.previews] == ["SYN_001", "SYN_011", "SYN_021"]
    assert result.n_measured == 30
