"""The AUCs that common shortcuts give on one table, with its true labels and with shuffled ones.

    python benchmarks/optimism.py TABLES/lgg_1p19q.csv.gz [--shuffles 20]

The shortcuts are written with scikit-learn alone. The table has the columns `ID` and `Target`.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import radloom


def compute_aucs(values, labels, seed):
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    splits = StratifiedShuffleSplit(20, test_size=0.2, random_state=seed)
    logistic = make_pipeline(SelectKBest(k=10), StandardScaler(), LogisticRegression())
    trees = make_pipeline(SelectKBest(k=10), ExtraTreesClassifier(50, random_state=seed))

    def cross_validate(model, columns=values, rows=slice(None), splitter=folds):
        return cross_val_score(model, columns[rows], labels[rows], scoring="roc_auc", cv=splitter)

    all_rows = np.arange(len(labels))
    counts = np.bincount(labels)
    copies = np.random.default_rng(seed).choice(all_rows[labels == counts.argmin()], np.ptp(counts))
    chosen_on_all = SelectKBest(k=10).fit_transform(values, labels)
    table = pd.DataFrame(values).add_prefix("x").assign(patient_id=all_rows, label=labels)
    result = radloom.model(table, "label", features=["x*"], validation={"repeats": 1}, seed=seed, jobs=1)
    return {
        "Every step inside the folds": cross_validate(logistic).mean(),
        "Scored on the training patients": roc_auc_score(
            labels, logistic.fit(values, labels).decision_function(values)
        ),
        "Features chosen before the split": cross_validate(logistic, chosen_on_all).mean(),
        "The best of 20 hold-outs": cross_validate(logistic, splitter=splits).max(),
        "Trees, every step inside the folds": cross_validate(trees).mean(),
        "Trees, the smaller class copied before the split": cross_validate(
            trees, rows=np.r_[all_rows, copies]
        ).mean(),
        "Trees, each patient twice and split by row": cross_validate(trees, rows=np.tile(all_rows, 2)).mean(),
        "Radloom": result.summary["estimate"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table")
    parser.add_argument("--shuffles", type=int, default=20)
    options = parser.parse_args()
    table = pd.read_csv(options.table).drop(columns="ID")
    labels = table.pop("Target").to_numpy()
    values = table.loc[:, table.std() > 0].to_numpy(float)
    seeds = range(options.shuffles)
    true = pd.DataFrame([compute_aucs(values, labels, seed) for seed in range(5)])
    null = pd.DataFrame(
        [compute_aucs(values, np.random.default_rng(s).permutation(labels), s) for s in seeds]
    )
    print(f"{len(labels)} patients, {values.shape[1]} features")
    print(pd.DataFrame({"true": true.mean(), "shuffled": null.mean(), "its SD": null.std()}).round(2))


if __name__ == "__main__":
    main()
