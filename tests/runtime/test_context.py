"""The run context: events, diagnostics of concurrent threads, cancellation, and per-item failures."""

import json
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from threading import Barrier

import pandas as pd
import pytest
from synthetic_tables import QUICK, make_synthetic_table

import radloom
from radloom.core.diagnostics import emit_warning
from radloom.datasets.texture_cohort import COHORT, write_synthetic_cohort
from radloom.runtime.cancellation import RunCancelled
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage, StageFinished, StageProgress, StageStarted
from radloom.runtime.mapping import CRASH_MESSAGE, Failure, map_items, map_required_items

PATIENT_COUNT = 12


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cohort")
    write_synthetic_cohort(directory, n_patients=PATIENT_COUNT)
    return directory / COHORT


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RADLOOM_CACHE", str(tmp_path / "cache"))


def create_cancelling_context(stage, done, jobs):
    def handle_event(event):
        if isinstance(event, StageProgress) and (event.stage, event.done) == (stage, done):
            context.cancellation.cancel()

    context = RunContext(jobs, handle_event)
    return context


def test_events_are_serialisable_and_agree_with_the_progress_keyword(cohort):
    events = []
    calls = []
    with RunContext(1, events.append).activate():
        radloom.extract_cohort(cohort, progress=lambda *arguments: calls.append(arguments))
    assert events == [
        StageStarted(Stage.EXTRACT, 0, PATIENT_COUNT),
        *(StageProgress(Stage.EXTRACT, done + 1, PATIENT_COUNT) for done in range(PATIENT_COUNT)),
        StageFinished(Stage.EXTRACT),
    ]
    assert json.dumps(asdict(events[-1])) == '{"stage": "extract"}'
    assert calls == [("Measuring", done, PATIENT_COUNT) for done in range(PATIENT_COUNT + 1)]


def test_concurrent_services_keep_their_own_diagnostics():
    # Both runs meet at every event, so each is under way whenever the other warns.
    barrier = Barrier(2, timeout=240)

    def run_model(unlabelled_index):
        table = make_synthetic_table()
        table["outcome"] = table["outcome"].astype(float).mask(table.index == unlabelled_index)
        diagnostics = []
        with RunContext(on_event=lambda _: barrier.wait(), diagnostics=diagnostics.append).activate():
            barrier.wait()
            radloom.model(table, "outcome", **QUICK)
        return " ".join(diagnostic.message for diagnostic in diagnostics)

    with (
        warnings.catch_warnings(action="error", category=radloom.RadloomWarning),
        ThreadPoolExecutor(2) as pool,
    ):
        first, second = pool.map(run_model, [3, 5])
    assert ("'P03'" in first, "'P05'" in first) == (True, False)
    assert ("'P03'" in second, "'P05'" in second) == (False, True)


def test_interleaved_items_keep_their_own_diagnostics():
    barrier = Barrier(2, timeout=240)

    def warn_between_barriers(name):
        barrier.wait()
        emit_warning("test", name)
        barrier.wait()

    def collect_messages(name):
        (result,) = map_items(warn_between_barriers, [name], RunContext(1))
        return [diagnostic.message for diagnostic in result.diagnostics]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(collect_messages, "ab")) == [["a"], ["b"]]


@pytest.mark.parametrize(("jobs", "max_finished_count"), [(1, 3), (2, 3 + 4)])
def test_a_cancelled_extraction_stops_after_its_running_tasks_and_resumes(jobs, max_finished_count, cohort):
    with pytest.raises(RunCancelled), create_cancelling_context(Stage.EXTRACT, 3, jobs).activate():
        radloom.extract_cohort(cohort)
    resumed = radloom.extract_cohort(cohort, jobs=1)
    assert 3 <= resumed.n_cached <= max_finished_count
    assert len(resumed.table) == PATIENT_COUNT


def test_a_cancelled_search_writes_no_result_and_resumes_to_the_same_one(tmp_path, monkeypatch):
    monkeypatch.setattr("radloom.models.validation.validator._MIN_SECONDS_FOR_CHECKPOINTS", 0)
    with pytest.raises(RunCancelled), create_cancelling_context(Stage.SEARCH, 3, 1).activate():
        radloom.model(make_synthetic_table(), "outcome", tmp_path / "out", **QUICK)
    assert not (tmp_path / "out/summary.json").exists()
    messages = []
    resumed = radloom.model(
        make_synthetic_table(), "outcome", tmp_path / "out", announce=messages.append, **QUICK
    )
    assert "Resuming: 3 of" in " ".join(messages)
    expected = radloom.model(make_synthetic_table(), "outcome", **QUICK)
    pd.testing.assert_frame_equal(resumed.predictions, expected.predictions, check_exact=True)


def test_an_error_a_bug_and_a_crash_each_fail_only_their_item():
    def divide(number):
        if number == 1:
            raise radloom.RadloomError("Bad input.")
        if number == 2:
            os._exit(1)
        return 12 / number

    results = map_items(divide, range(4), RunContext(2), sources="abcd")
    values = {result.item_index: result.value for result in results}
    assert values.pop(0).message.startswith("Radloom failed on a with ZeroDivisionError")
    assert values == {1: Failure("Bad input."), 2: Failure(CRASH_MESSAGE), 3: 4}


@pytest.mark.parametrize("map_function", [map_items, map_required_items])
def test_an_interrupt_that_numba_wraps_stops_the_run(map_function):
    def raise_wrapped_interrupt(_):
        raise SystemError("CPUDispatcher returned a result with an exception set") from KeyboardInterrupt()

    with pytest.raises(KeyboardInterrupt):
        list(map_function(raise_wrapped_interrupt, [0], RunContext(1)))
