import json

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import make_synthetic_table, save_table


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text())


@pytest.fixture
def small_grid(tmp_path):
    (tmp_path / "grid.yaml").write_text("{keep: [4], classify: [logistic]}")
    return tmp_path / "grid.yaml"


def test_the_demo_finds_the_planted_texture_and_a_lost_case_costs_only_itself(command, tmp_path):
    done = command("demo", "-o", tmp_path)
    summary = read_summary(tmp_path / "results")
    assert done.status == 0
    assert str(tmp_path / "results" / "report.html") in done.out
    assert summary["low"] > 0.6
    assert summary["baseline"]["low"] < 0.5 < summary["baseline"]["high"]
    assert (tmp_path / "results" / "report.html").read_text(encoding="utf-8").count("<image ") == 60 + 8

    (tmp_path / "scans" / "SYN_007_image.nii.gz").write_text("not a scan")
    study = tmp_path / "study.yaml"
    study.write_text(study.read_text().replace("repeats: 5", "repeats: 1"))
    again = command("run", study, "-o", tmp_path / "results")
    assert again.status == 1
    assert "SYN_007" in again.err
    assert read_summary(tmp_path / "results")["n_patients"] == 59
    problems = pd.read_csv(tmp_path / "results" / "problems.csv")
    assert list(problems.query("severity == 'failed'")["patient_id"]) == ["SYN_007"]


def test_model_then_predict(command, tmp_path, small_grid):
    table, out = save_table(make_synthetic_table().assign(age=50), tmp_path / "table.csv"), tmp_path / "out"
    done = command("model", table, "--target", "outcome", "--grid", small_grid, "--jobs", 1, "-o", out)
    assert done.status == 0
    assert f"AUC of {read_summary(out)['estimate']:.2f}" in done.out
    assert "Used 4 columns" in done.err
    assert "'age'" in done.err
    lines = command("predict", out / "model.radloom", out / "features.csv").out.splitlines()
    assert (lines[0], len(lines)) == ("patient_id,score,n_missing,predicted,outside,n_outside", 41)

    refused = command("predict", out / "model.radloom", table, "-o", table)
    assert (refused.status, pd.read_csv(table).shape) == (2, (40, 7))


def test_a_mistake_gets_a_message(command, tmp_path):
    table = save_table(make_synthetic_table(), tmp_path / "table.csv")
    done = command("init", "basic", table, "--target", "outcom", "-o", tmp_path / "study.yaml")
    assert done.status == 2
    assert "Did you mean 'outcome'?" in done.err


@pytest.mark.parametrize(
    ("name", "target", "n_patients", "n_features", "lower_bound", "upper_bound"),
    # The bounds lie round the published results of other pipelines on these tables.
    # Of the 260 rows of prostate_fae, N27 is a copy of N26.
    [("prostate_fae", "label", 259, 258, 0.88, 0.99), ("nsclc_egfr", "Target", 144, 105, 0.45, 0.72)],
)
def test_other_tools_tables(
    command,
    reference_data,
    tmp_path,
    small_grid,
    name,
    target,
    n_patients,
    n_features,
    lower_bound,
    upper_bound,
):
    table = reference_data / "tables" / f"{name}.csv.gz"
    assert command("model", table, "--target", target, "--grid", small_grid, "-o", tmp_path).status == 0
    summary = read_summary(tmp_path)
    assert (summary["n_patients"], summary["n_features"]) == (n_patients, n_features)
    assert lower_bound < summary["estimate"] < upper_bound


def test_the_sarcoma_cohort_from_scans_to_scores(command, reference_data, tmp_path):
    cohort, outcomes = (reference_data / "sts" / name for name in ("manifest.csv", "outcomes.csv"))
    study, out, scores = (tmp_path / name for name in ("study.yaml", "out", "scores.csv"))
    command("init", "basic", cohort, "--outcomes", outcomes, "--target", "lung_mets", "-o", study)
    assert command("run", study, "-o", out).status == 0
    summary = read_summary(out)
    assert (summary["n_patients"], summary["n_positive"]) == (51, 19)
    assert 0.62 < summary["estimate"] < 0.9
    assert summary["baseline"]["estimate"] == pytest.approx(0.69, abs=0.06)

    assert command("predict", out / "model.radloom", cohort, "-o", scores).status == 0
    command("predict", out / "model.radloom", out / "features.csv", "-o", tmp_path / "from_table.csv")
    np.testing.assert_allclose(
        pd.read_csv(scores)["score"], pd.read_csv(tmp_path / "from_table.csv")["score"]
    )


def test_predict_and_check_replace_only_their_own_kind_of_file(command, tmp_path, small_grid):
    table = save_table(make_synthetic_table(), tmp_path / "table.csv")
    command("model", table, "--target", "outcome", "--grid", small_grid, "--jobs", 1, "-o", tmp_path / "out")
    (tmp_path / "study.yaml").write_text(f"{{data: {table.name}, target: outcome}}")
    for name, arguments in [
        ("mine.csv", ["predict", tmp_path / "out/model.radloom", table]),
        ("mine.html", ["check", tmp_path / "study.yaml"]),
    ]:
        (path := tmp_path / name).write_text("patient_id,notes\n1,mine\n")
        assert "--overwrite" in command(*arguments, "-o", path).err
        assert path.read_text().endswith("mine\n")
        assert command(*arguments, "-o", path, "--overwrite").status == 0
        assert command(*arguments, "-o", path).status == 0
