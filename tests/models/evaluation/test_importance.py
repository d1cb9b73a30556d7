import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import radloom


def compute_importances(table, classify, **validation):
    grid = {"select": "none", "classify": classify}
    config = {"inner_folds": 3, "repeats": 1} | validation
    site = "site" if validation["method"] == "sites" else None
    result = radloom.model(table, "y", features=["x*"], grid=grid, validation=config, site=site, jobs=1)
    return result.selection.set_index("feature")["importance"]


def make_planted_table(n, effect):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 3)), columns=["x0", "x1", "x2"])
    table = table.assign(patient_id=range(n), y=np.arange(n) % 2, site=np.arange(n) % 3)
    return table.assign(x1=table["x1"] + effect * table["y"])


@pytest.mark.parametrize("method", ["nested", "sites", "holdout"])
def test_the_only_informative_feature_is_worth_its_whole_auc(method):
    importances = compute_importances(make_planted_table(1200, 1.5), "lda", method=method)
    assert importances["x1"] == pytest.approx(ndtr(1.5 / np.sqrt(2)) - 0.5, abs=0.05)
    assert importances[["x0", "x2"]].abs().max() < 0.01


def test_near_duplicates_are_permuted_together():
    table = make_planted_table(1200, 1.5)
    importances = compute_importances(
        table.assign(x3=table["x1"] + 0.01 * table["x0"]), "ridge", method="nested"
    )
    assert list(importances[["x1", "x3"]]) == pytest.approx([ndtr(1.5 / np.sqrt(2)) - 0.5] * 2, abs=0.05)


def test_among_many_features_the_informative_one_is_measured():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 30))).add_prefix("x0")
    importances = compute_importances(make_planted_table(300, 2).join(noise), "ridge", method="nested")
    assert (importances.count(), importances.idxmax()) == (15, "x1")


def test_memorised_features_have_no_importance():
    # On its training patients, one nearest neighbour would lose about 0.45 with each feature.
    assert (
        compute_importances(make_planted_table(600, 0), {"kind": "knn", "neighbours": 1}, method="nested")
        .abs()
        .max()
        < 0.08
    )


def test_the_hold_out_does_not_affect_importances():
    table = make_planted_table(200, 1)
    changed = table.assign(x1=table["x1"].mask(table.index < 40, -table["x1"]))
    importances = (
        compute_importances(variant, "lda", method="holdout", test_ids=[*map(str, range(40))])
        for variant in (table, changed)
    )
    pd.testing.assert_series_equal(*importances)
