"""Synthetic feature tables, and a quick study of them."""

import numpy as np
import pandas as pd

import radloom

QUICK = {
    "grid": {"keep": [2], "classify": ["logistic"]},
    "validation": {"folds": 3, "repeats": 1, "inner_folds": 2},
    "jobs": 1,
}
FEATURES = ["CT__stat_mean", "CT__stat_max", "CT__morph_volume", "CT__cm_contrast_3D_comb"]


def make_synthetic_table(n_patients=40):
    """`outcome` shows in the first feature alone."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n_patients, 4)), columns=FEATURES)
    table.insert(0, "patient_id", [f"P{number:02}" for number in range(n_patients)])
    table.insert(1, "outcome", np.arange(n_patients) % 2)
    table[FEATURES[0]] += 2 * table["outcome"]
    return table


def save_table(table, path):
    table.to_csv(path, index=False)
    return path


def run_quick_study(directory, table, outcomes=None, **options):
    if outcomes is not None:
        options["outcomes"] = save_table(outcomes, directory / "outcomes.csv")
    return radloom.model(save_table(table, directory / "table.csv"), "outcome", **QUICK | options)


def make_synthetic_outcome(kind, signal, random):
    """Columns of an outcome that follows `signal`. Times are rounded, so that some tie."""
    if kind == "survival":
        event, end = random.exponential(np.exp(-signal)), random.exponential(2, len(signal))
        return {"outcome": (event <= end).astype(int), "days": np.ceil(50 * np.minimum(event, end))}
    noisy = signal + random.normal(size=len(signal))
    if kind == "continuous":
        return {"outcome": 100 + 10 * noisy}
    return {"outcome": pd.qcut(noisy, 3, labels=["low", "middle", "high"]).astype(str)}
