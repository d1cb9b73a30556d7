import json

import pytest
from synthetic_tables import QUICK, make_synthetic_table, run_quick_study

import radloom
from radloom import RadloomError


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def test_the_saved_study_repeats_the_run_byte_for_byte(tmp_path):
    run_quick_study(tmp_path, make_synthetic_table(), output=tmp_path / "out")
    first = read_files(tmp_path / "out")
    assert {"estimate", "low", "high", "n_feature_sets"} < json.loads(first["summary.json"]).keys()
    radloom.run(tmp_path / "out" / "study.yaml", tmp_path / "out", jobs=1)
    assert read_files(tmp_path / "out") == first
    radloom.run(tmp_path / "out" / "study.yaml", tmp_path / "out", seed=1, jobs=1)
    assert read_files(tmp_path / "out")["predictions.csv"] != first["predictions.csv"]


@pytest.mark.parametrize("ran_before", [False, True])
def test_a_users_file_is_never_replaced(tmp_path, ran_before):
    out = tmp_path / "out"
    out.mkdir()
    if ran_before:
        run_quick_study(tmp_path, make_synthetic_table(), output=out)
    (out / "predictions.csv").write_text("mine")
    before = read_files(out)
    with pytest.raises(RadloomError, match=r"predictions\.csv (exists|was changed)"):
        run_quick_study(tmp_path, make_synthetic_table(), output=out)
    assert read_files(out) == before


def test_an_earlier_result_is_kept_when_it_is_the_input(tmp_path):
    table, out = make_synthetic_table(), tmp_path / "out"
    run_quick_study(tmp_path, table, output=out)
    with pytest.raises(RadloomError, match=r"features\.csv is an input"):
        radloom.model(out / "features.csv", "outcome", out, outcomes=tmp_path / "table.csv", **QUICK)


def test_a_failed_write_leaves_the_earlier_results_whole(tmp_path, monkeypatch):
    def fill_disk(*_):
        raise OSError(28, "No space left on device")

    run_quick_study(tmp_path, make_synthetic_table(), output=tmp_path / "out")
    before = read_files(tmp_path / "out")
    monkeypatch.setattr("radloom.models.trained.model.Model.save", fill_disk)
    with pytest.raises(RadloomError, match="No space left"):
        run_quick_study(tmp_path, make_synthetic_table(50), output=tmp_path / "out")
    assert read_files(tmp_path / "out") == before
