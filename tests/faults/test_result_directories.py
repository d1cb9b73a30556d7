"""The commands that write directories, and the search's checkpoints."""

import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Barrier

import numpy as np
import psutil
import pytest
from synthetic_tables import QUICK, make_synthetic_table, save_table

import radloom
from radloom import RadloomError
from radloom.core import environment
from radloom.datasets.tissue_cohort import write_phantom_cohort
from radloom.io.outputs import Outputs
from radloom.report.document import Report
from radloom.runtime.context import RunContext
from radloom.runtime.mapping import map_required_items
from radloom.runtime.tasks import cluster


def read_files(directory, hidden=False):
    files = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if hidden or "/." not in f"/{name}"}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    write_phantom_cohort(directory, n_training=1, n_treated=1)
    for size in (40, 44):
        save_table(make_synthetic_table(size), directory / f"table{size}.csv")
        save_table(
            make_synthetic_table(size).iloc[:, :2].assign(gene=np.arange(size)),
            directory / f"genes{size}.csv",
        )
    return directory


def map_tissue(inputs, version, output):
    tree = radloom.ThresholdTree(fat=50 - 30 * version)
    radloom.apply_tissue(tree, inputs / "treated.csv", output, jobs=1)


def run_model(inputs, version, output):
    radloom.model(inputs / f"table{40 + 4 * version}.csv", "outcome", output, **QUICK)


def associate(inputs, version, output):
    size = 40 + 4 * version
    radloom.associate(
        inputs / f"table{size}.csv", inputs / f"genes{size}.csv", output, ignore=["outcome"], jobs=1
    )


@pytest.fixture(scope="module", params=[run_model, associate, map_tissue])
def written(request, inputs, tmp_path_factory):
    """A call that writes a directory, and the directory that an earlier call, with other results, left."""
    earlier = tmp_path_factory.mktemp("earlier")
    request.param(inputs, 0, earlier)
    return partial(request.param, inputs, 1), earlier


def test_a_kill_at_any_step_mixes_no_results_and_can_be_repeated(written, tmp_path, monkeypatch):
    write, earlier = written
    output = tmp_path / "out"
    shutil.copytree(earlier, output, dirs_exist_ok=True)
    snapshots = []

    def with_snapshot(step):
        def snapshot_and_call(*arguments, **options):
            """A copy of the directory is what a kill at this moment would leave."""
            snapshots.append(shutil.copytree(output, tmp_path / str(len(snapshots))))
            return step(*arguments, **options)

        return snapshot_and_call

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", with_snapshot(Path.replace))
        patch.setattr(Path, "unlink", with_snapshot(Path.unlink))
        write(output)
    old, new = read_files(earlier), read_files(output)
    partial_snapshots = []
    for snapshot in snapshots:
        files = read_files(snapshot)
        assert files.items() <= old.items() or files.items() <= new.items()
        if files not in (old, new):
            assert not {"report.html", "summary.json"} <= files.keys()
            partial_snapshots.append(snapshot)
    write(resumed := random.Random(0).choice(partial_snapshots))
    assert read_files(resumed, hidden=True) == read_files(output, hidden=True)


def test_a_full_disk_keeps_the_earlier_results(written, full_disk, tmp_path):
    write, earlier = written
    shutil.copytree(earlier, tmp_path, dirs_exist_ok=True)
    with full_disk(700), pytest.raises(RadloomError, match="Make room"):
        write(tmp_path)
    assert read_files(tmp_path, hidden=True) == read_files(earlier, hidden=True)


def test_an_unwritable_directory_and_a_users_file_are_rejected(written, tmp_path):
    write, _ = written
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(RadloomError, match=r"Cannot write"):
        write(tmp_path / "report.html/results")
    with pytest.raises(RadloomError, match=r"report\.html exists"):
        write(tmp_path)
    assert read_files(tmp_path, hidden=True) == {"report.html": b"mine"}


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="limits another process")
def test_a_workers_full_disk_ends_the_run(dask, inputs, tmp_path):
    with cluster(dask.scheduler.address):
        map_tissue(inputs, 0, tmp_path)
        before = read_files(tmp_path)
        workers = [psutil.Process(pid) for pid in dask.run(os.getpid).values()]
        original_limits = workers[0].rlimit(psutil.RLIMIT_FSIZE)
        dask.run(lambda: setattr(__import__("sys"), "dont_write_bytecode", True))
        try:
            for worker in workers:
                worker.rlimit(psutil.RLIMIT_FSIZE, (700, original_limits[1]))
            with pytest.raises(RadloomError, match="Make room"):
                map_tissue(inputs, 1, tmp_path)
        finally:
            for worker in workers:
                worker.rlimit(psutil.RLIMIT_FSIZE, original_limits)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("side", [6, 40])
def test_no_image_is_truncated_by_a_full_disk(suffix, side, full_disk, tmp_path):
    image = radloom.Image.from_array(
        np.random.default_rng(0).random([side] * 3), spacing=(1, 1, 1), axes="zyx"
    )
    with full_disk(700), pytest.raises(RadloomError, match="Make room"):
        radloom.write_image(image, tmp_path / f"image{suffix}")
    assert not read_files(tmp_path, hidden=True)


def test_a_file_that_appears_during_the_run_is_kept(tmp_path):
    with (
        pytest.raises(RadloomError, match="a exists, and Radloom has no record"),
        Outputs(tmp_path, ["a"], "test").stage() as staging_directory,
    ):
        (staging_directory / "a").write_text("ours")
        (tmp_path / "a").write_text("mine")
    assert read_files(tmp_path) == {"a": b"mine"}


def test_runs_that_finish_together_leave_one_whole_result(tmp_path):
    names = [str(number) for number in range(30)]
    barrier = Barrier(3, timeout=60)

    def write(text):
        with Outputs(tmp_path, names, "test").stage() as staging_directory:
            for name in names:
                (staging_directory / name).write_text(text)
            barrier.wait()

    with ThreadPoolExecutor(3) as pool:
        for _ in range(3):
            list(pool.map(write, "abc"))
            assert sorted(read_files(tmp_path)) == sorted(names)
            assert len(set(read_files(tmp_path).values())) == 1


@pytest.fixture
def interrupted(inputs, tmp_path, monkeypatch):
    """Stops a search with Ctrl-C after three tasks, and gives a call that runs one in the same directory."""
    monkeypatch.setattr("radloom.models.validation.validator._MIN_SECONDS_FOR_CHECKPOINTS", 0)

    def stop(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    def run_study(table=inputs / "table40.csv", **options):
        messages = []
        result = radloom.model(
            table, "outcome", tmp_path / "out", announce=messages.append, **QUICK | options
        )
        return result, " ".join(messages)

    def interrupt(**options):
        with suppress(KeyboardInterrupt):
            run_study(progress=stop, **options)
        assert len(list(tmp_path.glob("out/.checkpoints/*"))) == 3
        return run_study

    monkeypatch.setattr("radloom.report.pages.study.render_report", lambda result: Report(""))
    return interrupt


def test_a_search_on_workers_resumes_past_a_damaged_checkpoint(on_workers, interrupted, inputs, tmp_path):
    run_study = interrupted(jobs=2)
    checkpoint = next(tmp_path.glob("out/.checkpoints/*"))
    checkpoint.write_bytes(checkpoint.read_bytes()[:-30])
    resumed, messages = run_study(jobs=2)
    assert "Resuming: 2 of" in messages
    with cluster(None):
        whole = radloom.model(inputs / "table40.csv", "outcome", **QUICK)
    assert resumed.leaderboard.equals(whole.leaderboard)
    assert resumed.predictions.equals(whole.predictions)


@pytest.mark.parametrize("change", ["cell", "grid", "radloom", "scikit-learn"])
def test_no_checkpoint_outlives_a_change(change, interrupted, monkeypatch, tmp_path):
    run_study = interrupted()
    options = {}
    if change == "cell":
        table = make_synthetic_table()
        table.iloc[5, 3] += 1
        options["table"] = save_table(table, tmp_path / "changed.csv")
    elif change == "grid":
        options["grid"] = {"keep": [3], "classify": ["logistic"]}
    else:
        monkeypatch.setitem(environment.get_versions(), change, "0.0")
    assert "Resuming" not in run_study(**options)[1]


def test_a_task_that_kills_its_worker_gets_a_message():
    with pytest.raises(RadloomError, match="killed its worker"):
        list(map_required_items(os._exit, [1, 1], RunContext(jobs=2)))
