"""Studies of each kind of outcome, from the table to the report and to new patients."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from synthetic_tables import FEATURES, QUICK, make_synthetic_outcome, make_synthetic_table, save_table

import radloom
from radloom import RadloomError
from radloom.models.search.pipeline import list_supported_steps

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
SMALL = {"method": "bbc", "draws": 10, "inner_folds": 2, "permutations": 0}


def build_table(kind):
    table = make_synthetic_table(80)
    return table.assign(
        **make_synthetic_outcome(kind, table[FEATURES[0]].to_numpy() - 1, np.random.default_rng(1))
    )


def study(table, output=None, **options):
    defaults = {
        "grid": {"keep": [1, 2]},
        "validation": SMALL,
        "jobs": 1,
        "time": "days" if "days" in table else None,
    }
    return radloom.model(table, "outcome", output, **defaults | options)


@pytest.mark.parametrize("kind", ["multiclass", "continuous", "survival"])
@pytest.mark.parametrize("method", ["nested", "bbc", "632+", "holdout"])
def test_a_study_writes_a_folder_whose_model_predicts(kind, method, tmp_path):
    sets = {"named": {"signal": [FEATURES[0]], "noise": FEATURES[1:]}}
    plan = SMALL | {"method": method, "repeats": 1, "permutations": 3}
    result = study(build_table(kind), tmp_path, validation=plan, feature_sets=sets)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["kind"] == kind
    assert summary["estimate"] > summary["baseline"]["estimate"]
    assert result.feature_sets["feature_set"][0] == "signal"
    assert f"{summary['estimate']:.2f}" in (tmp_path / "report.html").read_text()
    scores = radloom.predict(tmp_path / "model.radloom", build_table(kind).drop(columns="outcome"))
    pd.testing.assert_frame_equal(scores, radloom.predict(result.model, build_table(kind)))


@pytest.mark.parametrize(
    ("kind", "stage", "step"),
    [
        (kind, stage, step)
        for kind in ("continuous", "survival")
        for stage in ("reduce", "select", "classify")
        for step in list_supported_steps(stage, kind)
    ]
    + [("multiclass", "classify", step) for step in ("forest", "lda", "knn")]
    + [("multiclass", "balance", "smote")],
)
def test_every_step_predicts_the_same_after_loading(kind, stage, step, tmp_path):
    table = build_table(kind)
    model = study(table.drop(columns=FEATURES[2]), grid={"keep": [2], stage: step}).model
    model.save(tmp_path / "saved.radloom")
    assert np.ptp(model.score(table)) > 0
    np.testing.assert_allclose(
        radloom.load_model(tmp_path / "saved.radloom").score(table), model.score(table)
    )


def test_an_outside_learner_can_join():
    result = study(build_table("continuous"), grid={"keep": [1], "classify": [Ridge()]})
    assert result.summary["low"] > result.analysis.outcome.chance


@pytest.mark.parametrize(
    ("recipe", "kind"), [("survival", "survival"), ("basic", "continuous"), ("basic", "multiclass")]
)
def test_a_recipe_runs_and_its_result_repeats(recipe, kind, tmp_path):
    data, time = save_table(build_table(kind), tmp_path / "table.csv"), "days" if kind == "survival" else None
    path = radloom.init(recipe, data, "outcome", tmp_path / "study.yaml", time=time)
    path.write_text(path.read_text().replace("repeats: 5", "repeats: 1").replace("199", "2"))
    first = radloom.run(path, tmp_path / "out", jobs=1)
    assert first.summary == radloom.run(tmp_path / "out" / "study.yaml", jobs=1).summary


def test_predict_gives_survival_at_the_horizons_asked_for():
    table = build_table("survival")
    model = study(table, horizon=20).model
    assert list(radloom.predict(model, table))[1:5] == ["score", "n_missing", "high_risk", "survival_20"]
    scores = radloom.predict(model, table, horizons=[10, 40.5]).sort_values("score")
    assert scores["survival_10"].is_monotonic_decreasing
    assert (scores["survival_10"] > scores["survival_40.5"]).all()
    with pytest.raises(RadloomError, match="followed for at most"):
        radloom.predict(model, table, horizons=[1e6])


def test_classes_keep_their_names_and_a_blank_patient_gets_none():
    table = build_table("multiclass")
    model = study(pd.concat([table, table])).model
    table.loc[0, FEATURES] = np.nan
    scores = radloom.predict(model, pd.concat([table, table]))
    probabilities = scores.filter(like="probability_")[1:]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert list(probabilities.idxmax(axis=1)) == list("probability_" + scores["predicted"][1:])
    assert (scores["predicted"] == table["outcome"]).mean() > 0.5
    assert scores.drop(columns=["patient_id", "n_missing"]).iloc[0].isna().all()


def test_a_hold_out_has_the_usual_r2():
    result = study(build_table("continuous"), validation={"method": "holdout"})
    truth, guess = result.predictions["outcome"], result.predictions["score"]
    assert result.summary["estimate"] == pytest.approx(1 - ((truth - guess) ** 2).mean() / truth.var(ddof=0))


def test_a_blank_time_leaves_the_patient_out_and_the_time_is_no_predictor():
    table = build_table("survival").assign(outcome=1)
    table.loc[3, "days"] = np.nan
    result = study(table, features=["*"])
    assert result.summary["n_patients"] == result.summary["n_positive"] == 79
    assert result.left_out["the time"] == ["days"]


@pytest.mark.parametrize(
    ("kind", "change", "options", "message"),
    [
        ("survival", {"days": np.arange(80) - 1}, {}, "negative for 'P00'"),
        ("survival", {"days": [">60", *range(79)]}, {}, "must hold numbers"),
        ("survival", {"days": 7}, {}, "0 patients followed beyond"),
        ("survival", {"outcome": np.arange(80)}, {}, "whether the event happened"),
        ("survival", {"outcome": np.arange(80) % 2 + 1}, {}, "marks an event"),
        ("survival", {"outcome": np.arange(80) < 6}, {}, "6 events in 80 patients"),
        ("survival", {}, {"horizon": 1e5}, "Give a horizon from 2 to under 149"),
        ("survival", {}, {"clinical": ["days"]}, "cannot be clinical"),
        ("survival", {}, {"grid": {"classify": "lda"}}, "cannot learn from a survival outcome"),
        ("survival", {"copy": lambda table: table["days"] / 30}, {"features": ["*"]}, "copied by 'copy'"),
        (
            "continuous",
            {"copy": lambda table: np.log(table["outcome"])},
            {"features": ["*"]},
            "copied by 'copy'",
        ),
        ("continuous", {}, {"kind": "survival"}, "--time"),
        ("continuous", {}, {"kind": "multiclass"}, "3 to 20 classes"),
        ("multiclass", {"outcome": np.repeat(["a", "b", "c"], [40, 37, 3])}, {}, "3 'c' patients"),
        ("multiclass", {"outcome": np.resize(["yes", "no", "unsure"], 80)}, {}, "Say which"),
        (
            "multiclass",
            {"copy": lambda table: (table["outcome"] == "low") * 1},
            {"features": ["*"]},
            "copied by",
        ),
    ],
)
def test_a_mistake_is_named(kind, change, options, message):
    with pytest.raises(RadloomError, match=message):
        study(build_table(kind).assign(**change), **options)


@pytest.mark.parametrize("kind", ["multiclass", "continuous"])
def test_a_few_numbers_are_what_the_user_says(kind):
    assert study(build_table(kind).assign(outcome=np.arange(80) % 4), kind=kind).summary["kind"] == kind


def test_a_data_frame_gives_what_its_file_does(tmp_path):
    table = make_synthetic_table()
    table.loc[2, FEATURES[1]] = np.nan
    expected = radloom.model(save_table(table, tmp_path / "table.csv"), "outcome", **QUICK).predictions
    for frame in (table, table.set_index("patient_id"), table.set_index("patient_id").rename_axis(None)):
        pd.testing.assert_frame_equal(radloom.model(frame, "outcome", **QUICK).predictions, expected)
