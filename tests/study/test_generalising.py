"""Clinical variables, sites, dates and stable features, from a study's files to new patients."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import (
    FEATURES,
    QUICK,
    make_synthetic_outcome,
    make_synthetic_table,
    run_quick_study,
    save_table,
)

import radloom
from radloom import RadloomError, RadloomWarning
from radloom.services.prediction import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
KINDS = ["binary", "multiclass", "continuous", "survival"]
EVERY_FEATURE = {"grid": {"select": "none"}}


def build_multisite_table(kind="binary", n=90, seed=0, sites="ABC"):
    """The first feature and `grade` tell the outcome. Each site shifts every feature."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n, 4)), columns=FEATURES)
    table.insert(0, "patient_id", [f"{seed}-{number:03}" for number in range(n)])
    grade, site = random.integers(3, size=n), np.arange(n) % len(sites)
    signal = 1.5 * table[FEATURES[0]].to_numpy() + (grade == 1)
    table[FEATURES] += 4 * site[:, None]
    if kind == "binary":
        table["outcome"] = (signal + random.normal(size=n) > 0).astype(int)
    else:
        table = table.assign(**make_synthetic_outcome(kind, signal, random))
    return table.assign(
        grade=np.array(["I", "II", "<III>"])[grade],
        sex=random.choice(["female", "male", ""], n),
        age=random.normal(60, 10, n),
        hospital=np.array([*sites])[site],
    )


def run_table_study(table, kind="binary", output=None, **options):
    time = "days" if kind == "survival" else None
    plan = options.pop("validation", QUICK["validation"]) | {"permutations": 3}
    return radloom.model(
        table, "outcome", output, time=time, validation=plan, jobs=1, **EVERY_FEATURE | options
    )


@pytest.mark.parametrize("kind", KINDS)
def test_everything_at_once_runs_repeats_and_is_judged_elsewhere(kind, tmp_path):
    table, new = build_multisite_table(kind), build_multisite_table(kind, 60, seed=1, sites="ABCD")
    retest = table.assign(**{FEATURES[1]: table[FEATURES[1]].to_numpy()[::-1]})
    result = run_table_study(
        save_table(table, tmp_path / "table.csv"),
        kind,
        tmp_path / "out",
        clinical=["grade", "sex"],
        site="hospital",
        combat={"covariates": ["age", "sex"], "reference": "a"},
        robustness={"repeats": [save_table(retest, tmp_path / "retest.csv")]},
        feature_sets={"named": {"mean": "*_mean", "rest": ["*_max", "*volume"]}},
        validation={"method": "sites", "inner_folds": 2},
    )
    summary, chance = json.loads((tmp_path / "out/summary.json").read_text()), result.analysis.outcome.chance
    assert summary["estimate"] > chance + 0.15
    assert summary["estimate"] == pytest.approx(summary["sites"]["within_sites"]["estimate"])
    assert summary["estimate"] == pytest.approx(summary["metrics"][summary["metric"]])
    assert summary["clinical"]["added_value_p"] < 0.05 > result.comparisons["p"][0]
    assert list(pd.read_csv(tmp_path / "out/stability.csv").query("~stable")["feature"]) == [FEATURES[1]]
    assert list(pd.read_csv(tmp_path / "out/by_site.csv")["site"]) == [*"ABC"]
    assert str(tmp_path) not in (page := (tmp_path / "out/report.html").read_text())
    assert "<III>" not in page
    assert radloom.run(tmp_path / "out/study.yaml", jobs=1).summary == result.summary

    model = tmp_path / "out/model.radloom"
    assert radloom.load_model(model).raw_score(result.features) == pytest.approx(
        result.analysis.validation.training_scores
    )
    assert list(radloom.predict(model, tmp_path / "out/features.csv")["score"]) == pytest.approx(
        list(radloom.predict(model, table)["score"])
    )
    evaluation = evaluate(model, new, report=tmp_path / "new.html")
    assert evaluation.summary["sites"]["within_sites"]["estimate"] > chance + 0.15
    assert list(evaluation.scores["unseen_site"]) == list(new["hospital"] == "D")
    assert evaluation.summary["n_trained_on"] == 0
    assert json.loads((tmp_path / "new.json").read_text()) == evaluation.summary


def test_an_unseen_level_counts_as_missing_and_is_flagged():
    table = build_multisite_table()
    model = run_table_study(table, clinical=["grade"]).model
    assert model.card.categories == {"grade": ("<III>", "I", "II")}
    new = table.loc[[0] * 4].assign(patient_id=[*"abcd"], grade=["II", "ii", "IV", ""])
    with pytest.warns(RadloomWarning, match="No training patient had 'IV'"):
        scores = radloom.predict(model, new)
    assert scores["score"][0] == scores["score"][1] > scores["score"][2] == scores["score"][3]
    assert list(scores["outside"]) == [0, 0, 1, 0]
    assert list(scores["n_missing"]) == [0, 0, 3, 3]


def test_numbered_terms_are_categories_on_request():
    table = build_multisite_table().assign(VASARI_1=np.arange(90) % 3 + 1, VASARI_2=np.arange(90) // 45)
    result = run_table_study(table, clinical=["VASARI_*"], categorical=["VASARI_1"])
    assert list(result.features)[5:] == ["VASARI_1=1", "VASARI_1=2", "VASARI_1=3", "VASARI_2"]


def test_a_known_site_is_scored_alike_in_any_company_and_an_unseen_one_is_named():
    model, new = (
        run_table_study(build_multisite_table(sites="AB"), site="hospital", combat=True).model,
        build_multisite_table(seed=1),
    )
    with pytest.warns(RadloomWarning, match="ComBat never saw the site of '1-002'"):
        together = radloom.predict(model, new)
    assert radloom.predict(model, new[1:2])["score"][0] == pytest.approx(together["score"][1])
    with pytest.raises(RadloomError, match="also needs 'hospital'"):
        radloom.predict(model, new.drop(columns="hospital"))


def test_combat_removes_a_planted_site_effect():
    table = build_multisite_table(n=150)
    unharmonised, harmonised = (
        run_table_study(table, site="hospital", combat=item) for item in (False, True)
    )
    assert harmonised.summary["estimate"] > unharmonised.summary["estimate"] + 0.02
    new = build_multisite_table(n=600, seed=1)
    means = pd.DataFrame(harmonised.model.inputs(new)).groupby(new["hospital"]).mean()
    assert np.ptp(means, axis=0).max() < 0.6  # It was 8.


def test_an_outcome_that_only_follows_the_site_is_shown_up():
    table = build_multisite_table(n=200, sites="AB")
    table["outcome"] = (
        np.random.default_rng(5).random(200) < np.where(table["hospital"] == "A", 0.8, 0.2)
    ) * 1
    with pytest.warns(RadloomWarning, match="The site alone predicts"):
        pooled = run_table_study(table, site="hospital").summary
    assert min(pooled["estimate"], pooled["sites"]["site_only"]["estimate"]) > 0.72
    assert pooled["sites"]["within_sites"]["low"] < 0.5
    for options in ({"combat": True}, {"validation": {"method": "sites"}}):
        assert run_table_study(table, site="hospital", **options).summary["low"] < 0.5


def test_a_site_of_one_patient_spoils_nothing():
    table = build_multisite_table(n=20).assign(hospital=[*"A" * 10, *"B" * 9, "C"], outcome=np.arange(20) % 2)
    with pytest.warns(RadloomWarning, match="'C' count as unseen"):
        result = run_table_study(table.assign(**{FEATURES[3]: 0}), site="hospital", combat=True)
    assert radloom.predict(result.model, table)["score"].notna().all()


@pytest.mark.parametrize("split", [{}, {"test_from": "2020-03-13"}])
def test_the_latest_patients_are_held_out_and_shape_nothing(split, tmp_path):
    table = build_multisite_table().assign(
        seen=pd.date_range("2020-01-01", periods=90)[::-1].strftime("%Y-%m-%d")
    )
    changed = table.copy()
    changed.loc[:17, FEATURES] *= 50
    first, second = (
        run_table_study(
            item,
            site="hospital",
            combat=True,
            robustness={"repeats": save_table(table, tmp_path / "retest.csv").as_posix()},
            validation={"date": "seen"} | split,
        )
        for item in (table, changed)
    )
    assert list(first.predictions["patient_id"]) == list(table["patient_id"][:18])
    assert first.summary["temporal"] == {"column": "seen", "test_from": "2020-03-13", "n_tested": 18}
    assert first.stability.equals(second.stability)
    assert radloom.predict(first.model, table).equals(radloom.predict(second.model, table))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"site": "hospital", "combat": {"covariates": "outcome"}}, "since it is the outcome"),
        (
            {"copy": lambda t: 1 - t["outcome"]},
            {"site": "hospital", "combat": {"covariates": "copy"}, "trust": "copy"},
            "all but copies",
        ),
        ({}, {"site": "outcome"}, "since it is the outcome"),
        ({}, {"combat": True}, "--site"),
        ({}, {"site": "hospital", "combat": {"reference": "Z"}}, "no site 'Z'"),
        ({"hospital": "A"}, {"site": "hospital", "validation": {"method": "sites"}}, "of one site"),
        (
            {"hospital": ["", *"AB" * 44, "A"]},
            {"site": "hospital", "validation": {"method": "sites"}},
            "have no 'hospital'",
        ),
        (
            {"hospital": lambda t: t["outcome"] * 2 + t.index % 2},
            {"site": "hospital", "validation": {"method": "sites"}},
            "No site has two",
        ),
        ({"seen": "03/04/2020"}, {"validation": {"date": "seen"}}, "is no date"),
        ({"seen": 2020}, {"validation": {"date": "seen"}}, "cannot be split"),
        ({"age": [">89", *range(89)]}, {"clinical": ["age"]}, "holds text, such as '>89'"),
        ({}, {"clinical": ["age"], "categorical": ["age"]}, "1 to 20 levels"),
        ({}, {"categorical": ["age"]}, "no clinical variable"),
        ({}, {"robustness": {"perturb": True}}, "no scan to perturb"),
    ],
)
def test_a_mistake_is_named(change, options, message):
    with pytest.raises(RadloomError, match=message):
        run_table_study(build_multisite_table().assign(**change), **options)


def test_predict_with_outcomes_writes_a_report_and_knows_its_training_patients(command, tmp_path):
    from sklearn.metrics import roc_auc_score

    table = build_multisite_table(sites="A")
    run_quick_study(tmp_path, table, output=tmp_path / "out")
    new = pd.concat(
        [build_multisite_table(seed=1, sites="A"), table[:2].assign(patient_id=["x", "y"]).round(9)]
    )
    outcome_path = save_table(
        new[["patient_id", "outcome"]].assign(centre=[*"PQ" * 46])[::-1], tmp_path / "known.csv"
    )
    model, features = (
        tmp_path / "out/model.radloom",
        save_table(new[["patient_id", *FEATURES]], tmp_path / "new.csv"),
    )
    with pytest.warns(RadloomWarning, match="features of a training patient: 'x'"):
        evaluate(model, features, outcome_path)
    arguments = (
        "predict",
        model,
        features,
        "--outcomes",
        outcome_path,
        "--site",
        "centre",
        "-o",
        tmp_path / "scores.csv",
    )
    assert command(*arguments).status == command(*arguments).status == 0
    summary = json.loads((tmp_path / "scores.json").read_text())
    assert summary["estimate"] == pytest.approx(
        roc_auc_score(new["outcome"][:-2], pd.read_csv(arguments[-1])["score"][:-2])
    )
    assert summary["n_trained_on"] == 2
    assert summary["sites"]["site_only"]["low"] < 0.5
    with zipfile.ZipFile(model) as archive:
        assert not any(b"0-001" in archive.read(name) for name in archive.namelist())
    (tmp_path / "scores.html").write_text("mine")
    assert command(*arguments).status == 2


def test_a_new_cohort_may_lack_a_class_but_not_add_one(tmp_path):
    model, new = (
        run_table_study(build_multisite_table("multiclass", sites="A"), "multiclass").model,
        build_multisite_table("multiclass", seed=1, sites="A"),
    )
    evaluation = evaluate(model, new.query("outcome != 'middle'"), report=tmp_path / "new.html").summary
    assert [item["auc"] is None for item in evaluation["classes"]] == [False, False, True]
    with pytest.raises(RadloomError, match="has 'other', but the model knows"):
        evaluate(model, new.replace("middle", "other"))


def test_a_patient_in_other_units_is_outside(tmp_path):
    table = make_synthetic_table()
    model = run_quick_study(tmp_path, table).model
    table.loc[3, FEATURES[0]] = 1000
    with pytest.warns(RadloomWarning, match="not trained on patients like 'P03', so"):
        assert list(np.flatnonzero(radloom.predict(model, table)["outside"])) == [3]
