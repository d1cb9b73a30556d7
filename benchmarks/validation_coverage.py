"""Does the 95% interval cover the final model's AUC on a large fresh sample?

    python benchmarks/validation_coverage.py [--runs 100] [--grid default] [--jobs N] [--save FILE]

The synthetic patients have 1,000 features in 50 blocks that correlate at 0.6, and 40% are positive.
Three blocks carry the signal. For nested cross-validation, alternative intervals are evaluated too.
"""

import argparse
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from radloom.models.outcomes import BinaryOutcome
from radloom.models.search.grid import SearchGrid
from radloom.models.search.searcher import compute_mean_score
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.stats.metrics import compute_auc, compute_score_interval
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.validator import validate_search
from radloom.runtime.context import RunContext
from radloom.runtime.mapping import map_required_items

SIZES = (50, 100, 200)
SHIFTS = {"none": 0.0, "weak": 0.5, "strong": 1.1}
"""The difference between the classes in each informative block. The best AUCs are 0.5, 0.73 and 0.91."""
PLANS = (
    ValidationConfig(method="nested"),
    ValidationConfig(method="bbc", draws=200),
    ValidationConfig(method="holdout"),
)
FRESH_PATIENT_COUNT = 3000


def simulate_patients(count, signal, random):
    labels = (np.arange(count) < 0.4 * count).astype(int)
    blocks = random.normal(size=(count, 50))
    blocks[:, :3] += SHIFTS[signal] * labels[:, None]
    values = np.sqrt(0.6) * blocks.repeat(20, axis=1) + np.sqrt(0.4) * random.normal(size=(count, 1000))
    return values, BinaryOutcome.from_labels(labels, np.arange(count))


@cache
def get_fresh_cohort(signal):
    return simulate_patients(FRESH_PATIENT_COUNT, signal, np.random.default_rng(2**31))


def iter_alternative_intervals(validation, random):
    """Yield the alternatives to Radloom's confidence interval."""
    outcome = validation.outcome
    value = validation.estimate.value
    folds = validation.metrics
    first = validation.trials[: folds.shape[1]]
    labels = np.concatenate([outcome.y[trial.cases] for trial in first])
    scores = np.concatenate([trial.raw for trial in first])
    draws = random.integers(len(labels), size=(200, len(labels)))
    yield (
        "plain bootstrap",
        *np.percentile([compute_auc(labels[rows], scores[rows]) for rows in draws], [2.5, 97.5]),
    )
    error = folds.std(ddof=1) * np.sqrt(1 / folds.size + 1 / (folds.shape[1] - 1))
    yield "corrected t", *stats.t.interval(0.95, folds.size - 1, value, max(error, 1e-9))
    for inflation in (1, 1.5, 3):
        interval = compute_score_interval(value, *outcome.counts, inflation)
        yield f"score, variance × {inflation}", interval.low, interval.high


def run_simulation(task):
    grid, run, size, signal = task
    random = np.random.default_rng([run, size, list(SHIFTS).index(signal)])
    values, outcome = simulate_patients(size, signal, random)
    space = SearchSpace.from_grid(SearchGrid.from_name(grid), [FeatureSet("all", np.arange(values.shape[1]))])
    rows = []
    for plan in PLANS:
        result = validate_search(values, outcome, space, plan, seed=run, context=RunContext(jobs=1))
        truth = get_fresh_cohort(signal)[1].compute_metric(
            compute_mean_score(result.final, *get_fresh_cohort(signal))
        )
        intervals = [("Radloom", result.estimate.low, result.estimate.high)]
        intervals += iter_alternative_intervals(result, random) if plan.method == "nested" else []
        rows += [
            (size, signal, plan.method, *interval, result.estimate.value, truth) for interval in intervals
        ]
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100, help="for each size and signal")
    parser.add_argument("--grid", default="default")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--save", help="a CSV file for every run's intervals, rewritten as they come")
    options = parser.parse_args()
    tasks = list(product([options.grid], range(options.runs), SIZES, SHIFTS))
    rows = []
    for _, task_rows in map_required_items(run_simulation, tasks, RunContext(options.jobs)):
        rows += task_rows
        table = pd.DataFrame(
            rows, columns=["size", "signal", "method", "interval", "low", "high", "value", "truth"]
        )
        if options.save:
            table.to_csv(options.save, index=False)
    report(table)


def report(table):
    table = table.assign(
        covers=table["truth"].between(table["low"], table["high"]),
        width=table["high"] - table["low"],
        bias=table["value"] - table["truth"],
    )
    for name in ("covers", "width", "bias"):
        cells = table.pivot_table(name, ["method", "interval"], ["size", "signal"], margins=True)[:-1]
        print(f"{name}\n{cells.round(3).to_string()}\n")
    errors = table.query("interval == 'Radloom'").pivot_table("bias", "method", ["size", "signal"], np.std)
    print(f"The width of 1.96 true standard errors each way\n{(3.92 * errors).round(3).to_string()}")


if __name__ == "__main__":
    main()
