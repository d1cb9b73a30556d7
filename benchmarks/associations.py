"""The error rates of `radloom associate` on synthetic nulls, and its cost on a large synthetic study.

python benchmarks/associations.py null|adjusted|planted [--trials 1000]
python benchmarks/associations.py cost [--genes-as-rows]
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from radloom.models.stats.associations import Correction, Measurements, find_associations
from radloom.models.stats.rank_tests import compute_centred_ranks

PATIENT_COUNT = 60
KINDS = {"numbers": 0, "two classes": 2, "rare mutations": 2, "three classes": 3, "sparse counts": 0}


def draw_correlated_rows(
    rng: np.random.Generator, row_count: int, patient_count: int = PATIENT_COUNT
) -> np.ndarray:
    """Standard normal rows in four blocks: correlated by 0.8 within a block, and by 0.4 between."""
    shared = rng.normal(size=patient_count) + rng.normal(size=(4, patient_count))[np.arange(row_count) % 4]
    return np.sqrt(0.4) * shared + np.sqrt(0.2) * rng.normal(size=(row_count, patient_count))


def simulate_null_study(rng: np.random.Generator, kind: str, confounded: bool) -> Measurements:
    """40 features, a quarter of them mostly 0 and a quarter with missing values, and 4 variables."""
    age = rng.normal(size=PATIENT_COUNT)
    site = rng.random(PATIENT_COUNT) < 0.5
    common = (0.5 * age + 0.7 * (site - 0.5)) * confounded
    spread = 1 + site * confounded
    features = np.exp(draw_correlated_rows(rng, 40) * spread + common)
    levels = draw_correlated_rows(rng, 4) + common
    features[:10] *= features[:10] > 3
    features[-10:, :6] = np.nan
    variables = {
        "numbers": levels,
        "two classes": levels > 0,
        "rare mutations": compute_centred_ranks(levels) > PATIENT_COUNT / 2 - 5,
        "three classes": np.digitize(levels, [-0.8, 0.3]),
        "sparse counts": (5 * (levels - 0.8)).clip(0).round(),
    }[kind].astype(float)
    covariates = np.vstack([compute_centred_ranks(age[None]), site]) if confounded else None
    return Measurements(features, variables, np.full(4, KINDS[kind]), covariates)


def print_null_rates(trials: int, confounded: bool) -> None:
    """With 19 permutations, a level of 5% is exact."""
    print("| Variables | p < 0.05 | p < 0.001 | BH | Storey | Westfall–Young |")
    for number, kind in enumerate(KINDS):
        rows = []
        for trial in range(trials):
            study = simulate_null_study(np.random.default_rng([number, trial, 1]), kind, confounded)
            settings = Correction(correction="westfall-young", permutations=19, seed=trial)
            result = find_associations(study, settings)
            p = result.tests.p[result.tests.p >= 0]
            min_adjusted_p = [q[0] for q in result.adjusted.values()]
            rows.append([(p < 0.05).mean(), (p < 0.001).mean(), *np.less_equal(min_adjusted_p, 0.05)])
        cells = " | ".join(f"{rate:.{2 if rate < 0.002 else 1}%}" for rate in np.mean(rows, axis=0))
        print(f"| {kind} | {cells} |", flush=True)


def print_planted_rates(trials: int) -> None:
    """60 of 400 pairs are real."""
    for name in ("bh", "storey", "westfall-young"):
        rows = []
        for trial in range(trials):
            rng = np.random.default_rng([len(KINDS), trial, 1])
            features = draw_correlated_rows(rng, 40)
            variables = rng.normal(size=(10, PATIENT_COUNT))
            features[:20] += 0.4 * variables[:3].sum(axis=0)
            settings = Correction(correction=name, permutations=19, seed=trial)
            is_significant = find_associations(
                Measurements(features, variables, np.zeros(10)), settings
            ).is_significant
            false_count = is_significant.sum() - is_significant[:20, :3].sum()
            error = (
                false_count > 0 if name == "westfall-young" else false_count / max(is_significant.sum(), 1)
            )
            rows.append([error, is_significant[:20, :3].mean()])
        print("{}: error rate {:.1%}, power {:.0%}".format(name, *np.mean(rows, axis=0)))


def print_cost(genes_as_rows: bool) -> None:
    rng = np.random.default_rng(0)
    ids = pd.Index([f"P{n}" for n in range(200)], name="patient_id")
    features = pd.DataFrame(draw_correlated_rows(rng, 2000, 200).T, ids).add_prefix("texture_")
    genes = pd.DataFrame(rng.normal(8, 1, (200, 20_000)).round(4), ids).add_prefix("gene_")
    genes.iloc[:, :10] += features.to_numpy()[:, :10]
    with TemporaryDirectory() as directory:
        files = [Path(directory) / name for name in ("features.csv", "genes.csv")]
        features.to_csv(files[0])
        (genes.T.rename_axis("gene") if genes_as_rows else genes).to_csv(files[1])
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "radloom", "associate", *files, "-o", f"{directory}/out"], check=True
        )
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    # Linux counts the peak in kibibytes.
    cpu = usage.ru_utime + usage.ru_stime
    wall = time.perf_counter() - start
    print(f"{cpu:.1f} CPU s, {wall:.1f} s by the clock, {usage.ru_maxrss * 1024 / 1e9:.2f} GB at the peak")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["null", "adjusted", "planted", "cost"])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--genes-as-rows", action="store_true")
    options = parser.parse_args()
    if options.what == "cost":
        print_cost(options.genes_as_rows)
    elif options.what == "planted":
        print_planted_rates(options.trials)
    else:
        print_null_rates(options.trials, options.what == "adjusted")
