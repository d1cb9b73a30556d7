"""Extraction records, and feature stability measured on scans. All data are synthetic."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import QUICK, save_table

import radloom
from radloom import RadloomError, RadloomWarning
from radloom.datasets.texture_cohort import write_synthetic_cohort
from radloom.study.config import Study

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")


@pytest.fixture(scope="module")
def cohort_directory(tmp_path_factory):
    write_synthetic_cohort(cohort_directory := tmp_path_factory.mktemp("scans"), n_patients=12)
    return cohort_directory


@pytest.fixture
def extract(cohort_directory, tmp_path, command):
    def extract_table(name, width=25, families="[ih]"):
        (tmp_path / "s.yaml").write_text(f"{{discretise: {{width: {width}}}, families: {families}}}")
        result = command(
            "extract",
            cohort_directory / "cohort.csv",
            "--settings",
            tmp_path / "s.yaml",
            "-o",
            tmp_path / name,
            "--jobs",
            1,
        )
        return tmp_path / name if result.status == 0 else result.err

    return extract_table


def run(cohort_directory, output=None, **keys):
    config = {"data": "cohort.csv", "outcomes": "outcomes.csv", "target": "responded"}
    config |= {"grid": QUICK["grid"], "validation": QUICK["validation"]}
    return radloom.run(Study.resolve(config | keys, cohort_directory, "study"), output, jobs=1)


def test_a_table_of_another_bin_width_is_refused(cohort_directory, extract, tmp_path):
    model = run(cohort_directory, data=extract("training.csv")).model
    with pytest.raises(RadloomError, match=r"CT.discretise.width is 5.0, not 25.0"):
        radloom.predict(model, extract("fine.xlsx", width=5))
    from_scans = radloom.predict(model, cohort_directory / "cohort.csv", jobs=1)
    assert radloom.predict(model, extract("wider.csv", families="[ih, stat]")).equals(from_scans)
    with pytest.warns(RadloomWarning, match="has no record of how it was made"):
        with pytest.raises(RadloomError, match="outside the model's training range as a whole"):
            radloom.predict(model, shutil.copy(tmp_path / "fine.xlsx", tmp_path / "bare.xlsx"))
        same_settings = shutil.copy(tmp_path / "wider.csv", tmp_path / "bare.csv")
        assert radloom.predict(model, same_settings).equals(from_scans)


def test_a_model_with_no_recorded_unit_scores_a_table_that_records_one(cohort_directory, extract):
    path = extract("table.csv")
    model = run(cohort_directory, data=path).model
    settings = {"CT": model.card.settings["CT"] | {"intensity_unit": None}}
    assert settings != model.card.settings
    earlier = replace(model, card=model.card.model_copy(update={"settings": settings}))
    assert radloom.predict(earlier, path).equals(radloom.predict(model, path))


def test_a_record_is_valid_after_edits_but_not_for_another_table(cohort_directory, extract, tmp_path):
    path = extract("table.csv")
    save_table(pd.read_csv(path).assign(note="x")[::-1].round(10), path)
    assert run(cohort_directory, data=path).model.card.settings
    shutil.copy(extract("fine.csv", width=5), path)
    with pytest.warns(RadloomWarning, match="that record is ignored"):
        assert not run(cohort_directory, data=path).model.card.settings


def test_an_existing_file_at_the_record_path_is_not_overwritten(extract, tmp_path):
    (tmp_path / "table.csv.settings.yaml").write_text("mine")
    assert "no record of writing it" in extract("table.csv")


def test_perturbed_copies_separate_stable_from_unstable_features(cohort_directory, tmp_path):
    settings = {"CT": {"families": [], "features": ["morph_vol_approx", "stat_skew"]}}
    only_noise = {"count": 3, "shift": 0, "rotation": 0, "growth": 0, "erosion": 0, "noise": 100}
    result = run(
        cohort_directory, tmp_path, settings=settings, robustness={"perturb": only_noise, "min_icc": 0.75}
    )
    assert list(result.stability["stable"]) == [True, False]
    assert result.model.features == ["CT__morph_vol_approx"]
    assert (tmp_path / "features.csv.settings.yaml").is_file()
    moved = run(
        cohort_directory, settings=settings, robustness={"perturb": {"count": 2}, "min_icc": 0}
    ).stability
    assert 0.5 < moved["icc"][0] < 1


def test_a_second_cohort_is_measured_like_the_first(cohort_directory):
    cohort = pd.read_csv(cohort_directory / "cohort.csv")
    options = {"settings": {"CT": {"families": ["stat"]}}, "robustness": {"repeats": "reader.csv"}}
    save_table(cohort[:11], cohort_directory / "reader.csv")
    stability = run(cohort_directory, **options).stability
    np.testing.assert_allclose(stability[["icc", "n_patients"]].dropna(), [[1, 11]] * len(stability.dropna()))
    save_table(cohort[:4], cohort_directory / "reader.csv")
    with pytest.raises(RadloomError, match="repeats 4 of the study's patients"):
        run(cohort_directory, **options)
