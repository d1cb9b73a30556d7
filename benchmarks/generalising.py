"""The figures of docs/generalising.md.

python benchmarks/generalising.py glioma TABLES/tcga_glioma.csv.gz
python benchmarks/generalising.py null [--runs 60]
python benchmarks/generalising.py planted [--runs 10]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import radloom

KINDS = ("binary", "multiclass", "continuous", "survival")
FEATURE_COUNT = 30
SITE_COUNT = 4


def format_interval(estimate):
    return "{estimate:.2f} ({low:.2f} to {high:.2f})".format(**estimate)


def run_glioma(path):
    for method in ("sites", "nested"):
        for combat in (False, {"covariates": ["age", "sex"]}):
            options = {"clinical": ["age", "sex"], "site": "site", "combat": combat, "jobs": 1}
            result = radloom.model(path, "idh_mutant", validation={"method": method}, **options)
            clinical = result.summary["clinical"]
            sites = result.summary["sites"]
            print(f"{method}, ComBat {bool(combat)}")
            for name in ("clinical_only", "radiomics_only", "both"):
                print(f"  {name}: {format_interval(clinical[name])}")
            print("  gain {gain:.2f} ({gain_low:.2f} to {gain_high:.2f})".format(**clinical["clinical_only"]))
            print(
                f"  p {clinical['added_value_p']:.3f}; within sites {format_interval(sites['within_sites'])}"
            )
            print(
                f"  site only {format_interval(sites['site_only'])}; "
                f"volume {format_interval(result.summary['baseline'])}"
            )
            if sites["new_site"]:
                print(f"  new site {format_interval(sites['new_site'])}")
            print(result.by_site.round(2).to_string(), flush=True)


def simulate_patients(random, count):
    """Synthetic: correlated features, an age, and a site."""
    values = random.normal(size=(count, FEATURE_COUNT)) + random.normal(size=(count, 1))
    table = pd.DataFrame(values, columns=[f"S{number}__stat_mean" for number in range(FEATURE_COUNT)])
    return table.assign(
        patient_id=np.arange(count), age=random.normal(size=count), site=np.arange(count) % SITE_COUNT
    )


def simulate_outcome(kind, signal, random):
    if kind == "survival":
        event = random.exponential(np.exp(-signal))
        end = random.exponential(2, len(signal))
        return {"y": (event <= end) * 1, "days": np.minimum(event, end)}
    noisy = signal + random.normal(size=len(signal))
    if kind == "multiclass":
        return {"y": pd.qcut(noisy, 3, labels=[*"abc"]).astype(str)}
    return {"y": noisy if kind == "continuous" else (noisy > 0) * 1}


def run_null(runs):
    """The features follow age, and carry no further information on the outcome."""
    for method in ("nested", "sites"):
        for kind in KINDS:
            rejections = {"null": [], "signal": []}
            for run in range(runs + runs // 5):
                random = np.random.default_rng(run)
                table = simulate_patients(random, 100)
                has_signal = run >= runs
                signal = table["age"] + 0.7 * table.iloc[:, 0] * has_signal
                table.iloc[:, :FEATURE_COUNT] += table[["age"]].to_numpy()
                summary = radloom.model(
                    table.assign(**simulate_outcome(kind, signal.to_numpy(), random)),
                    "y",
                    time="days" if kind == "survival" else None,
                    clinical=["age"],
                    site="site" if method == "sites" else None,
                    grid={"keep": [1, 4]},
                    validation={"method": method, "repeats": 1, "inner_folds": 3, "permutations": 0},
                    seed=run,
                    jobs=1,
                ).summary
                rejections["signal" if has_signal else "null"].append(
                    summary["clinical"]["added_value_p"] < 0.05
                )
            print(
                method,
                kind,
                {name: f"{sum(results)}/{len(results)}" for name, results in rejections.items()},
                flush=True,
            )


def run_planted(runs):
    """Each site changes each feature's location and scale. The model is evaluated on 2,000 new patients."""
    rows = []
    for run in range(runs):
        random = np.random.default_rng(run)
        clean = simulate_patients(random, 2160)
        clean = clean.assign(**simulate_outcome("binary", clean.iloc[:, 0].to_numpy(), random))
        shifts, log_scales = random.normal(size=(2, SITE_COUNT, FEATURE_COUNT))[:, clean["site"]]
        shifted = clean.copy()
        shifted.iloc[:, :FEATURE_COUNT] = clean.iloc[:, :FEATURE_COUNT] * np.exp(log_scales / 3) + 3 * shifts
        for name, table, combat in (
            ("clean", clean, False),
            ("shifted", shifted, False),
            ("ComBat", shifted, True),
        ):
            options = {"site": "site", "combat": combat, "grid": "sparse", "validation": {"repeats": 1}}
            result = radloom.model(table[:160], "y", jobs=1, **options)
            new_patients = table[160:]
            inputs = pd.DataFrame(result.model.inputs(new_patients))
            site_variance = (
                inputs.groupby(new_patients["site"].to_numpy()).transform("mean").var() / inputs.var()
            )
            auc = roc_auc_score(new_patients["y"], result.model.score(new_patients))
            rows.append((name, result.summary["estimate"], auc, site_variance.mean()))
    table = pd.DataFrame(rows, columns=["features", "estimate", "new_patients", "variance_from_site"])
    print(table.groupby("features", sort=False).mean().round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["glioma", "null", "planted"])
    parser.add_argument("table", nargs="?")
    parser.add_argument("--runs", type=int)
    options = parser.parse_args()
    warnings.simplefilter("ignore", radloom.RadloomWarning)
    if options.part == "glioma":
        run_glioma(options.table)
    elif options.part == "null":
        run_null(options.runs or 60)
    else:
        run_planted(options.runs or 10)
