"""What is known only after the scan is never a predictor unasked."""

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import run_quick_study

from radloom import RadloomError
from radloom.tabular.follow_up import could_be_follow_up, is_follow_up_time, is_outcome_like

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")

PATIENT_COUNT = 120
FAMILY = [f"f{index}" for index in range(6)]


def make_table(feature_names, follow_up_names, *, positive=False):
    """Return features that are noise, and times that are much shorter for patients with the outcome."""
    random = np.random.default_rng(0)
    outcome = np.arange(PATIENT_COUNT) % 2
    values = random.normal(10 if positive else 0, size=(PATIENT_COUNT, len(feature_names)))
    table = pd.DataFrame(values, columns=feature_names)
    days = np.ceil(random.exponential(np.where(outcome, 150, 900)))
    times = {name: days / (1 + 29.4 * (index % 2)) for index, name in enumerate(follow_up_names)}
    return table.assign(patient_id=[f"P{row}" for row in range(PATIENT_COUNT)], outcome=outcome, **times)


def get_predictors(directory, table, **options):
    return list(run_quick_study(directory, table, **options).model.card.columns)


@pytest.mark.parametrize("options", [{}, {"features": "*"}])
def test_follow_up_times_do_not_make_noise_predictive(tmp_path, options):
    names = ["days_to_last_visit", "followup_months", "follow_up_months", "Follow-up (days)", "TTP"]
    result = run_quick_study(tmp_path, make_table(FAMILY, names), **options)
    assert list(result.model.card.columns) == FAMILY
    assert result.summary["low"] < 0.5
    assert result.left_out["named like an outcome"] == names


@pytest.mark.parametrize(
    "name",
    [
        *("OS", "PFS_mo", "DFSmonths", "FU", "FollowUpTime", "last_seen", "vital_status", "time_to_event"),
        *("Date of death", "surgery_date", "RECIST", "best_change", "pCR", "ypT", "pN_stage", "LVI", "Ki67"),
        *("resection_margin", "postop_volume", "residual tumour", "adjuvant_chemo", "length_of_stay"),
        *("Überlebenszeit", "Nachbeobachtung (Monate)", "Lokalrezidiv", "Todesdatum", "décès", "suivi_mois"),
        *("seguimiento", "sopravvivenza", "生存时间", "再発", "рецидив", "mean_followup"),
        *("weight_6_months", "age_at_death"),
        *("survtime", "daystolastfollowup", "timetoevent", "time2event", "volume_3m", "age_at_exit"),
    ],
)
def test_hospital_spellings_are_outcome_like(name):
    assert is_outcome_like(name)


@pytest.mark.parametrize(
    "name",
    [
        *("age_years", "Alter (Jahre)", "pack_years", "T1_post_mean", "PT_SUVmax", "pt_weight", "TTP_mean"),
        *("target_volume", "gabor_response_3", "margin_sharpness", "surface_area", "cost", "symptom_days"),
    ],
)
def test_measurements_and_baseline_variables_are_not_outcome_like(name):
    assert not is_outcome_like(name, is_measurement=True)


def test_only_times_after_the_scan_are_follow_up_times():
    names = ["os_months", "Überleben", "TTP", "age_months", "os_event", "psa"]
    assert list(filter(is_follow_up_time, names)) == names[:3]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3, 40, 500.5], True),
        ([0, 1, np.nan], True),
        ([-99, 12, 30.5], True),
        ([-0.3, 1.2, 4], False),
        ([0.1, 0.9, 1], False),
        ([-700, -40, -3, 12], False),
        ([5, 5, 5], False),
    ],
)
def test_values_that_could_be_follow_up(values, expected):
    assert could_be_follow_up(np.array(values, dtype=float)) == expected


@pytest.mark.parametrize(
    "features",
    [FAMILY, [f"rad_{letter}" for letter in "abcdef"], [f"original_glcm_F{index}" for index in range(6)]],
)
@pytest.mark.parametrize("unlisted", [["obs", "LKA"], ["ctrl1", "ctrl2", "ctrl3"]])
def test_unlisted_names_beside_uniformly_named_features_are_left_out(tmp_path, features, unlisted):
    assert get_predictors(tmp_path, make_table(features, unlisted)) == features


@pytest.mark.parametrize(
    ("features", "unlisted"),
    [
        (["entropy", "skewness", "volume"], ["obs"]),
        (FAMILY[:2], ["obs", "LKA", "Kontrolle"]),
        (FAMILY[:3], ["ctrl1", "ctrl2", "ctrl3"]),
    ],
)
def test_a_table_that_cannot_be_told_is_refused_until_an_option_settles_it(tmp_path, features, unlisted):
    table = make_table(features, unlisted, positive=True)
    with pytest.raises(RadloomError, match=rf"'{unlisted[0]}'.*after the scan.*--features.*--ignore"):
        run_quick_study(tmp_path, table)
    assert get_predictors(tmp_path, table, ignore=unlisted) == features
    assert get_predictors(tmp_path, table, features=features) == features


def test_a_table_whose_numeric_columns_are_mostly_unknown_is_refused(tmp_path):
    features = ["CT__stat_mean", *FAMILY]
    table = make_table(features, ["os_days"])
    with pytest.raises(RadloomError, match=r"Only 1 of the 7 numeric columns.*'f0'.*--features"):
        run_quick_study(tmp_path, table)
    assert get_predictors(tmp_path, table, features="*") == features


def test_a_pattern_that_names_follow_up_asks_for_it(tmp_path):
    table = make_table(FAMILY, ["time_1", "os_days"])
    assert get_predictors(tmp_path, table, features=["f0", "time_*"]) == ["f0", "time_1"]


def test_a_volume_after_treatment_is_no_baseline(tmp_path):
    table = make_table([*FAMILY, "tumour_volume"], ["postop_volume", "volume_6_months"])
    assert run_quick_study(tmp_path, table).summary["baseline"]["column"] == "tumour_volume"


@pytest.mark.parametrize(
    "features", [[*"abcde"], [f"{channel}_{index}" for channel in ("ct", "pet") for index in range(3)]]
)
def test_unrounded_features_with_free_names_are_told_from_times(tmp_path, features):
    assert get_predictors(tmp_path, make_table(features, [], positive=True)) == features
    with pytest.raises(RadloomError, match="and 'obs' and 'LKA' could be times"):
        run_quick_study(tmp_path, make_table(features, ["obs", "LKA"], positive=True))
