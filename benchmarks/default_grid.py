"""The `default` grid on six public tables, beside three plain pipelines on the same folds.

python benchmarks/default_grid.py TABLES [--grid default] [--seed 0]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from radloom.models.outcomes import BinaryOutcome
from radloom.models.search.grid import SearchGrid
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.validator import validate_search
from radloom.runtime.context import RunContext

# The median AUC of radMLBench's 616 pipelines (Demircioglu 2024).
MEDIANS = {
    "lgg_1p19q": 0.758,
    "glioma_idh_arita": 0.707,
    "prostate_fae": 0.935,
    "lung_nodules_zhang": 0.577,
    "nsclc_egfr": 0.559,
    "breast_ispy1": 0.495,
}
NAMED_AFTER_OUTCOMES = ("IDHmt_", "IDHwt_", "Gp01_", "Gp02_")
BASELINES = {
    "ridge": [LogisticRegression(max_iter=1000)],
    "top 10": [SelectKBest(k=10), LogisticRegression(max_iter=1000)],
    "extra trees": [ExtraTreesClassifier(random_state=0)],
}


def read_table(path):
    table = pd.read_csv(path).rename(columns={"label": "Target"})
    labels = table.pop("Target").to_numpy()
    feature_names = [
        name for name in table if name != "ID" and not name.startswith(("Unnamed", *NAMED_AFTER_OUTCOMES))
    ]
    return np.array(table[feature_names], float, order="C"), labels


def compare(values, labels, grid, seed):
    all_rows = np.arange(len(labels))
    start = time.process_time()
    space = SearchSpace.from_grid(SearchGrid.from_name(grid), [FeatureSet("all", np.arange(values.shape[1]))])
    outcome = BinaryOutcome.from_labels(labels, all_rows)
    result = validate_search(
        values, outcome, space, ValidationConfig(method="nested"), seed=seed, context=RunContext(jobs=1)
    )
    row = {"CPU s": time.process_time() - start, "Radloom": result.estimate.value}
    folds = [(np.setdiff1d(all_rows, trial.cases), trial.cases) for trial in result.trials]
    for name, steps in BASELINES.items():
        pipeline = make_pipeline(VarianceThreshold(), StandardScaler(), *steps)
        row[name] = cross_val_score(pipeline, values, labels, cv=folds, scoring="roc_auc").mean()
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--grid", default="default")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with threadpool_limits(1):
        rows = {
            name: compare(*read_table(options.tables / f"{name}.csv.gz"), options.grid, options.seed)
            for name in MEDIANS
        }
    table = pd.DataFrame(rows).T
    table = table.assign(plain=table[list(BASELINES)].mean(axis=1), radMLBench=pd.Series(MEDIANS))
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
