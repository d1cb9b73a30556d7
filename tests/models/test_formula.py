"""The formula is worked here as a reader would, from its tables and the steps in `docs/report.md`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from synthetic_tables import FEATURES, QUICK, make_synthetic_outcome, make_synthetic_table

import radloom
from radloom.models.trained.linear_formula import build_formula, find_nonlinear_steps
from radloom.models.trained.nomogram import build_nomogram

LEARNERS = {"continuous": ["ridge_regression", "pls"], "survival": ["ridge_cox", "superpc"]}


def make_cohort(kind):
    table = make_synthetic_table(72)
    random = np.random.default_rng(1)
    table["outcome"] *= np.arange(72) < 50
    table["site"], table["age"] = np.arange(72) // 24, random.normal(60, 9, 72)
    if kind != "binary":
        table = table.assign(**make_synthetic_outcome(kind, table[FEATURES[0]], random))
    table[FEATURES[0]] = 300 + 20 * table[FEATURES[0]] + 9 * table["site"]
    table[FEATURES[1]] = np.exp(table[FEATURES[1]]).mask(table.index % 9 == 0)
    return table


def fit_model(kind, grid, **options):
    table = make_cohort(kind)
    options |= {"time": "days"} if kind == "survival" else {}
    plan = {"validation": QUICK["validation"] | {"permutations": 0}}
    return radloom.model(
        table, "outcome", features=FEATURES, **QUICK | plan | {"grid": grid}, **options
    ).model, table


def evaluate_formula(formula, table, kind):
    table = table.copy()
    constants = formula.constants

    def get_constant(name, part=""):
        return constants["value"][(constants["name"] == name) & (constants["part"] == part)].to_numpy()

    if (combat := formula.combat_terms) is not None:
        for name, rows in combat.groupby("feature"):
            site_rows = rows.set_index("site").loc[[str(site) if site < 3 else "" for site in table["site"]]]
            factor, offset, per_age = site_rows[["factor", "offset", "per_age"]].to_numpy().T
            table[name] = factor * table[name] + offset + per_age * table["age"]
    outputs = []
    for number, terms in formula.terms.groupby("part"):
        terms = terms.set_index("feature")
        u = (table[terms.index].fillna(terms["fill"]) - terms["centre"]) * terms["factor"]
        u = u / np.sqrt(1 + u**2 / 6) if terms["squashed"].all() else u
        z = get_constant("intercept", number) + (u @ terms.filter(like="weight")).to_numpy()
        p = {"none": np.array, "logistic": expit, "exponential": np.exp}[formula.parts[number - 1].link](z)
        p = p * get_constant("prior", number) if len(get_constant("prior", number)) else p
        outputs.append(p / p.sum(axis=1, keepdims=True) if kind == "multiclass" else p)
    p = np.mean(outputs, axis=0)
    slope = get_constant("slope")
    shift = get_constant("shift")
    if kind == "binary":
        return expit(slope * np.log((p + 0.005) / (1.005 - p)) + shift)
    if kind == "multiclass":
        p = np.exp(slope * np.log(p + 0.005) + shift)
        return p / p.sum(axis=1, keepdims=True)
    return (
        get_constant("baseline") ** np.exp(slope * (p - get_constant("median"))) if kind == "survival" else p
    )


def predict_values(model, table):
    scores = radloom.predict(model, table)
    probabilities = scores.filter(regex="^(probability|survival)_")
    return (probabilities if probabilities.shape[1] else scores[["score"]]).to_numpy(dtype=float)


@pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
@pytest.mark.parametrize("kind", ["binary", "multiclass", "continuous", "survival"])
@pytest.mark.parametrize("steps", ["robust", "pca", "combat"])
def test_the_formula_gives_what_predict_gives(kind, steps):
    grid = {"classify": LEARNERS.get(kind, ["svm", "lda"]), "keep": [3], "choose": "average", "top": 2}
    grid |= (
        {"normalise": "robust", "reduce": "pcc"}
        if steps != "pca"
        else {"normalise": "minmax", "reduce": "pca"}
    )
    grid |= {"balance": "up"} if steps == "pca" and kind not in LEARNERS else {}
    options = (
        {"site": "site", "combat": {"covariates": ["age"]}, "clinical": ["age"]} if steps == "combat" else {}
    )
    model, table = fit_model(kind, grid, **options)
    table.loc[:5, "site"] = 7
    assert len(model.members) == 2
    assert evaluate_formula(build_formula(model), table, kind) == pytest.approx(
        predict_values(model, table), rel=1e-6
    )


@pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
@pytest.mark.parametrize("kind", ["binary", "continuous", "survival"])
def test_a_patient_read_off_the_nomogram_gets_the_prediction(kind):
    model, _ = fit_model(
        kind, {"normalise": "robust", "keep": [3], "classify": LEARNERS.get(kind, ["ridge"])[0]}
    )
    nomogram = build_nomogram(build_formula(model))
    random = np.random.default_rng(0)
    assert max(scale.length for scale in nomogram.features.values()) == pytest.approx(100)
    table = pd.DataFrame({"patient_id": range(200)})
    totals = 0
    for name, scale in nomogram.features.items():
        ticks = random.integers(len(scale.values), size=200)
        table[name] = scale.values[ticks]
        totals = totals + scale.points[ticks]
    expected = predict_values(model, table)[:, 0]
    scale = nomogram.prediction
    direction = np.sign(scale.points[-1] - scale.points[0])
    assert len(scale.values) >= 3
    for value, points in zip(scale.values, scale.points, strict=True):
        clear = np.abs(totals - points) > 0.01
        assert ((expected > value) == (direction * (totals - points) > 0))[clear].all()


def test_trees_have_no_formula_and_a_mean_of_probabilities_no_nomogram():
    trees, _ = fit_model("binary", {"keep": [2], "classify": ["tree", "lda"], "choose": "average", "top": 2})
    assert build_formula(trees) is None
    assert find_nonlinear_steps(trees) == ["tree"]
    mean, _ = fit_model("binary", {"keep": [2], "classify": ["ridge", "lda"], "choose": "average", "top": 2})
    assert build_nomogram(build_formula(mean)) is None
