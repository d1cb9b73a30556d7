"""The statistics that a run prints and writes: baselines, bounds, Table 1, sample size and sites."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight, survdiff
from synthetic_tables import (
    FEATURES,
    QUICK,
    make_synthetic_outcome,
    make_synthetic_table,
    run_quick_study,
    save_table,
)

import radloom
from radloom.models.evaluation.effective_dimension import estimate_effective_dimension
from radloom.models.evaluation.sample_size import compute_required_sizes
from radloom.models.stats.p_values import format_p_relation, is_at_floor
from radloom.models.stats.survival import KaplanMeier
from radloom.report.pages.associations import render_associations
from radloom.report.pages.study import render_report
from radloom.study.results.summary import describe_sites

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
NO_PERMUTATIONS = QUICK["validation"] | {"permutations": 0}


def build_survival_table(patient_count=120):
    table = make_synthetic_table(patient_count)
    return table.assign(**make_synthetic_outcome("survival", table[FEATURES[1]], np.random.default_rng(0)))


def run_survival_study(table, validation=NO_PERMUTATIONS, **options):
    return radloom.model(
        table, "outcome", time="days", grid={"keep": [1]}, validation=validation, jobs=1, **options
    )


def test_volume_baseline_takes_the_best_volume_despite_an_outlier():
    table = make_synthetic_table(100).drop(columns="CT__morph_volume")
    random = np.random.default_rng(1)
    table["VOLUME_TC"] = 10 + 0.8 * table["outcome"] + random.normal(size=100)
    table["VOLUME_ET"] = np.exp(2.5 * (2 * table["outcome"] + random.normal(size=100)))
    table.loc[1, "VOLUME_ET"] = 1e6
    baseline = radloom.model(table, "outcome", **QUICK).summary["baseline"]
    assert baseline["column"] == "VOLUME_ET"
    assert baseline["estimate"] > 0.85


def test_volume_baseline_of_glioma_survival(reference_data):
    table = pd.read_csv(reference_data / "tables" / "tcga_glioma.csv.gz")
    options = {"grid": {"keep": [4]}, "validation": {"repeats": 1, "permutations": 0}, "jobs": 1}
    baseline = radloom.model(table, "os_event", time="os_months", **options).summary["baseline"]
    assert baseline["column"] == "VOLUME_ET"
    assert baseline["estimate"] == pytest.approx(0.71, abs=0.02)
    assert baseline["gain_low"] < 0


def test_selection_is_ordered_by_importance_like_the_report(tmp_path):
    """Pruning keeps one of the correlated signal columns in each fold, but keeps the noise in all."""
    table = make_synthetic_table(80)
    copies = table[[FEATURES[0]]].to_numpy() + 0.2 * np.random.default_rng(1).normal(size=(80, 4))
    table[[f"CT__stat_{name}" for name in ("median", "p10", "p90", "min")]] = copies
    grid = {"reduce": {"kind": "pcc", "threshold": 0.9}, "select": "none"}
    run_quick_study(tmp_path, table, output=tmp_path / "results", grid=grid, validation={"repeats": 2})
    selection = pd.read_csv(tmp_path / "results" / "selection.csv")
    in_report = pd.read_csv(tmp_path / "results" / "tables" / "chosen_features.csv")
    assert list(selection["feature"]) == list(in_report["feature"])
    assert selection["feature"][0] not in FEATURES[1:]
    assert selection["share_chosen"][0] < selection["share_chosen"].max()


def test_table_one_gives_kaplan_meier_quartiles_and_a_log_rank_test():
    table = build_survival_table()
    table["days"] += np.random.default_rng(0).random(len(table))
    result = run_survival_study(table, {"method": "holdout", "test_share": 0.4})
    rows = result.facts.characteristics.query("variable == 'days'")
    for text, events in zip(rows["All (n = 120)"], (table["outcome"], 1 - table["outcome"]), strict=True):
        curve = SurvfuncRight(table["days"], events)
        numbers = [
            float(number) for number in text.replace("(", "").replace(")", "").split() if number != "to"
        ]
        assert numbers == pytest.approx([curve.quantile(level) for level in (0.5, 0.25, 0.75)], rel=0.005)
    is_held_out = table["patient_id"].isin(result.predictions["patient_id"])
    assert rows["p"].iloc[0] == pytest.approx(survdiff(table["days"], table["outcome"], is_held_out)[1])


def test_kaplan_meier_median_is_the_plain_one_without_censoring_and_may_not_be_reached():
    times = np.arange(1.0, 11)
    assert KaplanMeier.from_events(np.ones(10, dtype=bool), times).compute_quantile(0.5) == 5.5
    assert np.isnan(KaplanMeier.from_events(times < 4, times).compute_quantile(0.5))


@pytest.mark.parametrize(
    ("p_value", "permutation_count", "expected"),
    [
        (1 / 50, 49, "p ≤ 0.020"),
        (2 / 50, 49, "p = 0.040"),
        (1 / 30, 29, "p ≤ 0.034"),
        (1e-4, 9999, "p < 0.001"),
    ],
)
def test_only_a_p_value_at_its_floor_is_a_bound(p_value, permutation_count, expected):
    assert format_p_relation(p_value, is_at_floor(p_value, permutation_count)) == expected


def test_permutation_p_values_at_their_floor_are_bounds_in_the_summary_report_and_methods():
    result = run_survival_study(build_survival_table(), QUICK["validation"] | {"permutations": 19})
    assert result.summary["permutation_p"] == result.summary["log_rank_p"] == 0.05
    assert result.summary["permutation_p_is_bound"] is result.summary["log_rank_p_is_bound"] is True
    report = render_report(result)
    assert "observed outcome, p ≤ 0.050" in report.html
    assert "log-rank p ≤ 0.050" in report.html
    assert "p ≤ 0.050" in report.methods


def test_the_terminal_marks_a_permutation_p_value_at_its_floor(tmp_path, command):
    grid = tmp_path / "grid.yaml"
    grid.write_text("select: none\n")
    table = save_table(make_synthetic_table(), tmp_path / "table.csv")
    options = ["--target", "outcome", "--repeats", "1", "--permutations", "19", "--jobs", "1"]
    result = command("model", table, *options, "--grid", grid, "-o", tmp_path / "results")
    assert "Against 19 permutations of the outcome, p ≤ 0.050" in result.out


def test_a_westfall_young_p_value_at_its_floor_is_a_bound():
    table = make_synthetic_table()
    result = radloom.associate(
        table.drop(columns="outcome"), table.iloc[:, :2], correction="westfall-young", permutations=49, jobs=1
    )
    assert render_associations(result).html.count("≤ 0.020") == 1


@pytest.mark.parametrize(("factor_count", "copy_count"), [(5, 100), (300, 1)])
def test_effective_dimension_counts_independent_features_even_beyond_the_patient_count(
    factor_count, copy_count
):
    random = np.random.default_rng(0)
    values = random.normal(size=(150, factor_count)).repeat(copy_count, axis=1)
    values += 0.01 * random.normal(size=values.shape)
    rows = np.repeat(np.arange(150), 2)
    assert estimate_effective_dimension(values[rows], rows) == pytest.approx(factor_count, rel=0.1)


def test_a_large_group_of_copies_does_not_hide_the_independent_features():
    values = np.random.default_rng(0).normal(size=(300, 21))
    with_copies = values[:, [*range(21), *[0] * 99]]
    assert estimate_effective_dimension(with_copies, np.arange(300)) == pytest.approx(21, abs=3)


def test_leaving_sites_out_is_refused_if_only_one_site_has_both_outcomes():
    table = make_synthetic_table(80)
    table["hospital"] = np.where(table.index < 40, "A", np.where(table["outcome"] == 1, "B", "C"))
    with pytest.raises(radloom.RadloomError, match="Only one site has two patients whose outcomes differ"):
        radloom.model(table, "outcome", site="hospital", validation={"method": "sites"}, jobs=1)


def test_rileys_criteria_are_also_given_for_the_effective_dimension():
    table = make_synthetic_table(200)
    copies = {f"{channel}{name}": np.exp(table[name]) for name in FEATURES for channel in "AB"}
    result = radloom.model(table.assign(**copies), "outcome", **QUICK)
    sizes = result.facts.sample_size.query("signal == 'modest'").set_index("features")
    assert sizes["n_features"][["candidate", "effective"]].tolist() == [12, 4]
    expected = max(compute_required_sizes(result.analysis.outcome, 4, 0.15).values())
    assert sizes["n_needed"]["effective"] == expected
    report = render_report(result)
    assert f"adapted to that, the criteria require {expected}" in report.html
    assert "As an adaptation" in report.methods


def test_a_single_site_gives_nothing_about_sites():
    table = make_synthetic_table().assign(site="north")
    result = radloom.model(table, "outcome", site="site", **QUICK)
    assert result.summary["sites"] is result.subgroups is None
    evaluation = radloom.evaluate(result.model, table.assign(**1.01 * table[FEATURES]), site="site")
    assert evaluation.summary["sites"] is evaluation.by_site is None
    assert describe_sites(evaluation.summary) == []


def test_leaving_out_sites_reports_the_mean_and_a_new_site():
    table = make_synthetic_table(240).assign(site=np.repeat([*"abcd"], 60))
    table[FEATURES[0]] -= 1.7 * table["outcome"] * (table["site"] == "a")
    result = radloom.model(table, "outcome", site="site", **QUICK | {"validation": {"method": "sites"}})
    sites = result.summary["sites"]
    assert result.summary["estimate"] == sites["within_sites"]["estimate"]
    assert sites["new_site"]["low"] < result.summary["low"] < sites["within_sites"]["low"] - 0.05
    assert "At a new site, expect {low:.2f} to {high:.2f}".format(**sites["new_site"]) in result.sentence
    assert "prediction interval for a new site" in render_report(result).methods


@pytest.mark.parametrize(("classifier", "expected"), [("knn", True), ("rbf_svm", True), ("logistic", False)])
def test_the_run_and_report_say_when_the_model_holds_training_rows(classifier, expected):
    result = radloom.model(
        make_synthetic_table(), "outcome", **QUICK | {"grid": {"keep": [2], "classify": classifier}}
    )
    statement = "holds the feature values and outcomes of training patients"
    assert any(statement in warning for warning in result.cautions) is expected
    assert (statement in render_report(result).html) is expected
