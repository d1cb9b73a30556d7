"""One survival search in Radloom, and the same search written plainly with scikit-survival.

    python benchmarks/survival_search.py TABLES/lung1_survival.csv.gz

Both give the out-of-fold C-index of 28 candidates on the same five folds, on one core. The plain search
screens with a vectorised score test, which is far quicker than fitting a Cox model to each feature.
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from threadpoolctl import threadpool_limits

from radloom.models.outcomes import SurvivalOutcome
from radloom.models.search.grid import SearchGrid
from radloom.models.search.searcher import CrossValidationRun, Searcher
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage

KEEP = (4, 8, 16, 32)
LEARNERS = [
    ({"kind": "ridge_cox", "penalty": 0.1}, lambda n: CoxPHSurvivalAnalysis(alpha=0.1 * n)),
    ({"kind": "ridge_cox", "penalty": 1}, lambda n: CoxPHSurvivalAnalysis(alpha=n)),
    ({"kind": "lasso_cox", "penalty": 0.03}, lambda n: CoxnetSurvivalAnalysis(alphas=[0.03], l1_ratio=1.0)),
    ({"kind": "lasso_cox", "penalty": 0.1}, lambda n: CoxnetSurvivalAnalysis(alphas=[0.1], l1_ratio=1.0)),
    ({"kind": "elastic_cox", "penalty": 0.1}, lambda n: CoxnetSurvivalAnalysis(alphas=[0.1], l1_ratio=0.5)),
    ({"kind": "survival_forest", "trees": 100}, lambda n: RandomSurvivalForest(100, random_state=0)),
    (
        {"kind": "boosted_cox"},
        lambda n: GradientBoostingSurvivalAnalysis(max_depth=2, min_samples_leaf=5, random_state=0),
    ),
]


def compute_score_tests(values, y):
    at_risk = y["time"] >= y["time"][y["event"], None]
    weights = at_risk / at_risk.sum(axis=1, keepdims=True)
    means = weights @ values
    return (values[y["event"]] - means).sum(axis=0) ** 2 / (weights @ values**2 - means**2).sum(axis=0)


def search_with_sksurv(values, y, splits, learner):
    c_indices = []
    for keep in KEEP:
        risks = np.empty(len(y))
        for train, test in splits:
            pipeline = make_pipeline(
                StandardScaler(), SelectKBest(compute_score_tests, k=keep), learner(len(train))
            )
            risks[test] = pipeline.fit(values[train], y[train]).predict(values[test])
        c_indices.append(concordance_index_censored(y["event"], y["time"], risks)[0])
    return np.array(c_indices)


def search_with_radloom(values, outcome, splits, steps):
    grid = SearchGrid(keep=KEEP, classify=steps).resolve_for_outcome("survival")
    space = SearchSpace.from_grid(grid, [FeatureSet("all", np.arange(values.shape[1]))])
    run = CrossValidationRun(outcome, np.arange(len(values)), splits, [values] * len(splits))
    ((_, result),) = Searcher(space, len(values)).search([run], RunContext(jobs=1), Stage.SEARCH)
    return result.metrics


def time_call(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table")
    table = pd.read_csv(parser.parse_args().table)
    values = np.array(table.iloc[:, 10:], dtype=float, order="C")
    outcome = SurvivalOutcome.from_labels(
        table[["deadstatus.event", "Survival.time"]].to_numpy(), np.arange(len(table))
    )
    splits = outcome.make_splits(5, np.random.default_rng(0))
    steps = [step for step, _ in LEARNERS]
    search_with_radloom(values, outcome, splits, steps)  # Loads the compiled code.
    rows = {}
    for step, learner in LEARNERS:
        sksurv_c, sksurv_seconds = time_call(
            search_with_sksurv, values, outcome.training_targets.y, splits, learner
        )
        radloom_c, radloom_seconds = time_call(search_with_radloom, values, outcome, splits, [step])
        rows[" ".join(map(str, step.values()))] = (
            sksurv_seconds,
            radloom_seconds,
            sksurv_c.mean(),
            radloom_c.mean(),
        )
    report = pd.DataFrame.from_dict(rows, orient="index", columns=["plain s", "our s", "plain C", "our C"])
    total_seconds = time_call(search_with_radloom, values, outcome, splits, steps)[1]
    report.loc["the whole search"] = (
        report["plain s"].sum(),
        total_seconds,
        *report[["plain C", "our C"]].mean(),
    )
    print(report.assign(ratio=report["plain s"] / report["our s"]).round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
