"""External validation on synthetic cohorts whose outcomes are coded unlike the training cohort's."""

from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score
from synthetic_tables import FEATURES, QUICK, make_synthetic_outcome, save_table

import radloom
from radloom import RadloomError
from radloom.datasets.texture_cohort import COHORT, OUTCOMES, TARGET, write_synthetic_cohort
from radloom.study.config import Study

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")

CLASSES = ("low", "middle", "high")


def build_cohort(kind, seed=1):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(100, 4)), columns=FEATURES)
    table.insert(0, "patient_id", [f"{seed}-{number}" for number in range(100)])
    signal = 1.5 * table[FEATURES[0]]
    if kind == "binary":
        return table.assign(outcome=(signal > random.normal(size=100)).astype(int))
    return table.assign(**make_synthetic_outcome(kind, signal, random))


def recode(table, labels):
    return table.assign(outcome=np.array(labels)[table["outcome"]])


@cache
def fit_model(kind, labels=None, positive=None):
    table = build_cohort(kind, seed=0)
    options = QUICK | {"validation": QUICK["validation"] | {"permutations": 0}, "positive": positive}
    options["grid"] = {"keep": 2}
    time = "days" if kind == "survival" else None
    return radloom.model(recode(table, labels) if labels else table, "outcome", time=time, **options).model


@pytest.fixture(params=["current", "without recorded coding"])
def get_model(request):
    def get(*arguments):
        model = fit_model(*arguments)
        if request.param == "current":
            return model
        return replace(model, card=model.card.model_copy(update={"negatives": (), "outcome_moments": None}))

    return get


@pytest.mark.parametrize("kind", ["binary", "survival"])
@pytest.mark.parametrize("labels", [("1", "2"), ("2", "1"), ("stable", "relapsed")])
def test_other_codes_need_positive(get_model, kind, labels):
    model = get_model(kind)
    table = build_cohort(kind)
    with pytest.raises(RadloomError, match="means the same with --positive"):
        radloom.evaluate(model, recode(table, labels))
    summary = radloom.evaluate(model, recode(table, labels), positive=labels[1]).summary
    assert summary["metrics"] == radloom.evaluate(model, table).summary["metrics"]
    assert summary["estimate"] > 0.75


def test_yes_and_no_are_1_and_0(get_model):
    table = build_cohort("binary")
    result = radloom.evaluate(get_model("binary"), recode(table, ("No", "Yes")))
    assert result.summary["estimate"] == pytest.approx(
        roc_auc_score(table["outcome"], result.scores["score"])
    )


def test_a_model_of_1_against_2_does_not_guess_at_0_and_1(get_model):
    model = get_model("binary", ("2", "1"), "1")
    with pytest.raises(RadloomError, match="--positive"):
        radloom.evaluate(model, recode(build_cohort("binary"), ("1", "0")))


def test_a_reversed_coding_needs_positive():
    table = recode(build_cohort("binary"), ("1", "0"))
    with pytest.raises(RadloomError, match="ranked backwards"):
        radloom.evaluate(fit_model("binary"), table)
    assert radloom.evaluate(fit_model("binary"), table, positive=1).summary["estimate"] < 0.2


def test_the_trained_positive_does_not_pass_to_a_column_of_another_meaning():
    table = build_cohort("survival")
    with pytest.raises(RadloomError, match="--positive"):
        radloom.evaluate(fit_model("survival"), table.assign(alive=1 - table["outcome"]), target="alive")
    with pytest.raises(RadloomError, match="--positive"):
        radloom.evaluate(
            fit_model("survival", ("1", "0"), "0"), table.assign(died=table["outcome"]), target="died"
        )


def test_times_in_another_unit_are_converted_or_refused():
    model = fit_model("survival")
    table = build_cohort("survival")
    expected = pytest.approx(radloom.evaluate(model, table).summary["metrics"])
    weeks = table["days"] / 7
    assert (
        radloom.evaluate(model, table.assign(os_weeks=weeks), time="os_weeks").summary["metrics"] == expected
    )
    with pytest.raises(RadloomError, match="--outcome-scale"):
        radloom.evaluate(model, table.assign(days=weeks))
    assert radloom.evaluate(model, table.assign(days=weeks), outcome_scale=7).summary["metrics"] == expected


@pytest.mark.parametrize("factor", [0.1, 2.2, 1000])
def test_a_continuous_outcome_in_another_unit_needs_its_factor(get_model, factor):
    table = build_cohort("continuous")
    scaled = table.assign(outcome=table["outcome"] * factor)
    with pytest.raises(RadloomError, match="--outcome-scale"):
        radloom.evaluate(get_model("continuous"), scaled)
    result = radloom.evaluate(get_model("continuous"), scaled, outcome_scale=1 / factor)
    assert result.summary["estimate"] == pytest.approx(r2_score(table["outcome"], result.scores["score"]))
    assert radloom.evaluate(get_model("continuous"), table).summary["estimate"] > 0.5


def test_missing_times_of_censored_patients_are_refused():
    table = build_cohort("survival")
    with pytest.raises(RadloomError, match="patients with no event"):
        radloom.evaluate(fit_model("survival"), table.assign(days=table["days"].where(table["outcome"] == 1)))


def test_training_patients_and_copied_rows_are_left_out():
    model = fit_model("binary")
    table = build_cohort("binary")
    copies = table[:30].assign(patient_id="copy of " + table["patient_id"])
    training = build_cohort("binary", seed=0)
    summary = radloom.evaluate(model, pd.concat([table, training, copies])).summary
    assert (summary["n_patients"], summary["n_trained_on"]) == (100, 100)
    assert summary["metrics"] == radloom.evaluate(model, table).summary["metrics"]
    with pytest.raises(RadloomError, match="no external validation"):
        radloom.evaluate(model, training)


@pytest.mark.parametrize("outcome", [1, 0, "NA"])
def test_scores_are_written_for_a_cohort_that_cannot_be_evaluated(command, tmp_path, outcome):
    model = fit_model("binary")
    model.save(tmp_path / "model.radloom")
    table = build_cohort("binary").assign(outcome=outcome)
    path = save_table(table, tmp_path / "new.csv")
    result = command(
        "predict", tmp_path / "model.radloom", path, "--outcomes", path, "-o", tmp_path / "s.csv"
    )
    assert result.status == 2
    assert "The scores were written" in result.err
    assert list(pd.read_csv(tmp_path / "s.csv")["score"]) == pytest.approx(list(model.score(table)))
    assert not (tmp_path / "s.html").exists()


def test_scores_that_cannot_be_evaluated_leave_no_earlier_report(command, tmp_path):
    fit_model("binary").save(tmp_path / "model.radloom")
    path = save_table(build_cohort("binary"), tmp_path / "new.csv")
    output_directory = tmp_path / "scores"
    arguments = ["predict", tmp_path / "model.radloom", path, "--outcomes", path]
    assert command(*arguments, "-o", output_directory / "s.csv").status == 0
    assert (output_directory / "s.html").exists()
    save_table(build_cohort("binary", seed=2).assign(outcome=1), path)
    assert command(*arguments, "-o", output_directory / "s.csv").status == 2
    assert [path.name for path in output_directory.rglob("[!.]*") if path.is_file()] == ["s.csv"]


@pytest.mark.parametrize("classes", [classes for classes in permutations(CLASSES) if classes != CLASSES])
def test_permuted_classes_are_refused_unless_trusted(classes):
    model = fit_model("multiclass")
    table = build_cohort("multiclass")
    permuted = table.assign(outcome=table["outcome"].map(dict(zip(CLASSES, classes, strict=True))))
    with pytest.raises(RadloomError, match=r"ranked backwards.*--trust 'outcome'"):
        radloom.evaluate(model, permuted)
    trusted = radloom.evaluate(model, permuted, trust=["outcome"])
    assert trusted.summary["estimate"] < radloom.evaluate(model, table).summary["estimate"]


def test_copies_of_a_scan_in_an_external_cohort_count_once(tmp_path):
    write_synthetic_cohort(tmp_path, n_patients=26)
    cohort = pd.read_csv(tmp_path / COHORT)
    outcomes = pd.read_csv(tmp_path / OUTCOMES)
    study = {"data": save_table(cohort[:18], tmp_path / "training.csv"), "outcomes": tmp_path / OUTCOMES}
    study |= {"target": TARGET, "grid": QUICK["grid"], "validation": QUICK["validation"]}
    model = radloom.run(Study.parse(study, "The study"), jobs=1).model
    cohort, outcomes = (
        pd.concat([table[18:], table[18:].assign(patient_id="copy of " + table["patient_id"])])
        for table in (cohort, outcomes)
    )
    result = radloom.evaluate(model, save_table(cohort, tmp_path / "external.csv"), outcomes, jobs=1)
    assert list(result.predictions["patient_id"]) == list(cohort["patient_id"][:8])
