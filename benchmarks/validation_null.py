"""What each validation method finds when there is nothing to find.

    python benchmarks/validation_null.py TABLES/lgg_1p19q.csv.gz [--permutations 100] [--jobs N]

It permutes the labels of 99 real patients. Four disjoint feature sets of 150 columns give six paired tests
a permutation, and the search takes the best of 40 candidates.
"""

import argparse

import numpy as np
import pandas as pd

from radloom.models.evaluation.tables import build_comparison_table
from radloom.models.outcomes import BinaryOutcome
from radloom.models.search.grid import SearchGrid
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.validator import validate_search
from radloom.runtime.context import RunContext
from radloom.runtime.mapping import map_required_items

PLANS = (
    ValidationConfig(method="nested"),
    ValidationConfig(method="bbc", draws=200),
    ValidationConfig(method="holdout", draws=200),
    ValidationConfig(method="632+", draws=20),
)
SETS = [FeatureSet(f"set {number}", np.arange(150) + 150 * number) for number in range(4)]


def run_permutation(task):
    values, labels, seed = task
    outcome = BinaryOutcome.from_labels(
        np.random.default_rng([seed, 1]).permutation(labels), np.arange(len(labels))
    )
    space = SearchSpace.from_grid(SearchGrid(classify=("ridge", "naive_bayes")), SETS)
    rows = []
    for plan in PLANS:
        result = validate_search(values, outcome, space, plan, seed=seed, context=RunContext(jobs=1))
        rows.append(
            {
                "method": plan.method,
                "estimate": result.estimate.value,
                "winner's own score": result.search.metrics.max(),
                "interval holds 0.5": result.estimate.low <= 0.5 <= result.estimate.high,
                "paired test rejects": (build_comparison_table(space, result)["p"] < 0.05).mean(),
            }
        )
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table")
    parser.add_argument("--permutations", type=int, default=100)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    table = pd.read_csv(options.table).sample(99, random_state=0).drop(columns="ID")
    labels = table.pop("Target").to_numpy()
    values = np.array(table.iloc[:, np.linspace(0, table.shape[1] - 1, 600).astype(int)], order="C")
    tasks = [(values, labels, seed) for seed in range(options.permutations)]
    rows = [
        row
        for _, task_rows in map_required_items(run_permutation, tasks, RunContext(options.jobs))
        for row in task_rows
    ]
    by_method = pd.DataFrame(rows).groupby("method", sort=False)
    print(by_method.mean().assign(sd=by_method["estimate"].std()).round(3).to_string())


if __name__ == "__main__":
    main()
