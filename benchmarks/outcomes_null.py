"""What a study of survival, of classes or of a number finds when the outcome is permuted.

    python benchmarks/outcomes_null.py TABLES survival|multiclass|continuous [--permutations 100] [--jobs N]

Two disjoint sets of 100 real, correlated features give a paired test, and the search takes the best of six
candidates. Survival also runs the log-rank test, on 19 further shuffles.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from radloom.models.evaluation.performance import SurvivalPerformance, build_performance_report
from radloom.models.evaluation.tables import build_comparison_table
from radloom.models.outcomes import ContinuousOutcome, MulticlassOutcome, SurvivalOutcome
from radloom.models.search.grid import SearchGrid
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.validator import validate_search
from radloom.runtime.context import RunContext
from radloom.runtime.mapping import map_required_items

PLANS = (
    ValidationConfig(method="nested", repeats=2, inner_folds=3, permutations=0),
    ValidationConfig(method="bbc", draws=50, inner_folds=3, permutations=0),
    ValidationConfig(method="holdout", draws=20, inner_folds=3, permutations=0),
    ValidationConfig(method="632+", draws=10, inner_folds=3, permutations=0),
)
SETS = [FeatureSet(f"set {number}", np.arange(100) + 100 * number) for number in range(2)]


def load_data(directory, kind):
    if kind == "survival":
        table = pd.read_csv(directory / "lung1_survival.csv.gz")
        labels = table[["deadstatus.event", "Survival.time"]].to_numpy()
        features = table.iloc[:, 10:]
        build_outcome = SurvivalOutcome.from_labels
    else:
        target = "idh_codel_subtype" if kind == "multiclass" else "tert_expression_log2"
        table = pd.read_csv(directory / "tcga_glioma.csv.gz").dropna(subset=target)
        labels = table[target].to_numpy()
        features = table.iloc[:, 15:]
        build_outcome = ContinuousOutcome.from_labels
        if kind == "multiclass":
            classes, labels = np.unique(labels, return_inverse=True)
            build_outcome = partial(MulticlassOutcome.from_labels, classes=classes)
    columns = np.linspace(0, features.shape[1] - 1, 200).astype(int)
    return np.array(features.iloc[:, columns], dtype=float, order="C"), build_outcome(
        labels, np.arange(len(labels))
    )


def run_permutation(task):
    values, outcome, seed = task
    outcome = outcome.permute(np.random.default_rng([seed, 1]))
    space = SearchSpace.from_grid(
        SearchGrid(normalise="robust", keep=(1, 4, 16)).resolve_for_outcome(outcome.kind), SETS
    )
    rows = []
    for plan in PLANS:
        if outcome.kind == "survival" and plan.method == "nested":
            plan = plan.model_copy(update={"permutations": 19})
        result = validate_search(values, outcome, space, plan, seed=seed, context=RunContext(jobs=1))
        row = {
            "method": plan.method,
            "estimate": result.estimate.value,
            "beats chance": result.estimate.low > outcome.chance,
            "holds chance": result.estimate.low <= outcome.chance <= result.estimate.high,
            "paired test rejects": build_comparison_table(space, result)["p"][0] < 0.05,
        }
        if isinstance(performance := build_performance_report(result, None), SurvivalPerformance):
            ratio = performance.ratios["high_risk"]
            row["log-rank rejects"] = (
                np.nan if performance.log_rank_p is None else float(performance.log_rank_p <= 0.05)
            )
            row["ratio excludes 1"] = ratio.low > 1 or ratio.high < 1
            row["proportionality rejected"] = performance.ratios["per_sd"].proportional_p < 0.05
            for name in ("uno_c", "auc_at_horizon"):
                row[f"{name} holds 0.5"] = (
                    performance.intervals[name].low <= 0.5 <= performance.intervals[name].high
                )
        rows.append(row)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("kind", choices=["survival", "multiclass", "continuous"])
    parser.add_argument("--permutations", type=int, default=100)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    values, outcome = load_data(options.tables, options.kind)
    tasks = [(values, outcome, seed) for seed in range(options.permutations)]
    rows = [
        row
        for _, task_rows in map_required_items(run_permutation, tasks, RunContext(options.jobs))
        for row in task_rows
    ]
    print(pd.DataFrame(rows).groupby("method", sort=False).mean().round(3).T.to_string())


if __name__ == "__main__":
    main()
