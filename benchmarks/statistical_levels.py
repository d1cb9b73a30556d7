"""Do the tests reject 5% of true null hypotheses, and do the 95% intervals cover, on clustered data?

    python benchmarks/statistical_levels.py [SCENARIO ...] [--kind KIND] [--runs 400] [--seed 0] [--jobs N]

All patients are synthetic. An interval's target is its model's value on a large fresh sample.
The exit status is 1 if any rate is significantly worse than its nominal level.
"""

import argparse
import sys
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import special, stats

from radloom.models.evaluation.calibration import (
    PooledPredictions,
    fit_linear_calibration,
    fit_logistic_calibration,
)
from radloom.models.evaluation.group_metrics import estimate_within_sites, tabulate_groups
from radloom.models.evaluation.performance import build_performance_report
from radloom.models.outcomes import BinaryOutcome, ContinuousOutcome, MulticlassOutcome, SurvivalOutcome
from radloom.models.search.grid import SearchGrid
from radloom.models.search.searcher import compute_mean_score, fit_members
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.stats.survival import HazardRatio
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.validator import validate_search
from radloom.runtime.context import RunContext
from radloom.runtime.mapping import map_required_items

KINDS = ("binary", "multiclass", "continuous", "survival")
ALPHA = 0.05
PATIENT_COUNT = 100
FRESH_PATIENT_COUNT = 4000
FRESH_SEED = 2**31
HORIZON = 0.5
LESION_CORRELATION = 0.8
FLIPPED_FRACTION = 0.02
MEAN_LOGIT_AUC = 1.0
HOLDOUT = ValidationConfig(method="holdout", inner_folds=2, permutations=0, draws=10)
NESTED = ValidationConfig(method="nested", inner_folds=2, repeats=2, permutations=0)
SITE_DESIGNS = {
    "4 sites, SD 0.5": ((60,) * 4, 0.5),
    "4 sites, SD 0": ((60,) * 4, 0.0),
    "2 sites, SD 0.5": ((100,) * 2, 0.5),
    "8 unequal sites, SD 0.5": ((10, 10, 20, 20, 30, 40, 60, 150), 0.5),
}


def draw_lesion_counts(design, patient_count, random):
    if design == "1 lesion":
        return np.ones(patient_count, dtype=int)
    if design == "5 lesions":
        return np.full(patient_count, 5)
    return random.geometric(0.25, patient_count)


def draw_cohort(kind, design, patient_count, effects, random):
    """Features and outcomes by lesion. `effects` has each feature's shift for one unit of the signal."""
    patients = np.repeat(np.arange(patient_count), draw_lesion_counts(design, patient_count, random))
    row_count = len(patients)
    is_by_lesion = design != "1 lesion"
    if kind in ("binary", "multiclass"):
        class_count = 2 if kind == "binary" else 3
        signal = random.permutation(patient_count) % class_count
        is_flipped = random.random(row_count) < FLIPPED_FRACTION * is_by_lesion
        labels = (signal[patients] + is_flipped) % class_count
    else:
        signal = random.normal(size=patient_count)
        labels = signal[patients] + 0.3 * is_by_lesion * random.normal(size=row_count)
    if kind == "survival":
        times = -special.log_ndtr(labels)
        censoring_times = random.exponential(3, patient_count)[patients]
        labels = np.column_stack([times <= censoring_times, np.minimum(times, censoring_times)])
    values = (
        np.outer(signal[patients], effects)
        + np.sqrt(LESION_CORRELATION) * random.normal(size=(patient_count, len(effects)))[patients]
        + np.sqrt(1 - LESION_CORRELATION) * random.normal(size=(row_count, len(effects)))
    )
    return values, build_outcome(kind, labels, patients)


def build_outcome(kind, labels, patients):
    constructors = {
        "binary": BinaryOutcome.from_labels,
        "multiclass": partial(MulticlassOutcome.from_labels, classes="abc"),
        "continuous": ContinuousOutcome.from_labels,
        "survival": partial(SurvivalOutcome.from_labels, horizon=HORIZON),
    }
    return constructors[kind](labels, patients)


@cache
def draw_fresh_cohort(kind, design, effects):
    return draw_cohort(kind, design, FRESH_PATIENT_COUNT, effects, np.random.default_rng(FRESH_SEED))


def run_validation(values, outcome, plan, seed, keep=1, sites=None):
    grid = SearchGrid(keep=(keep,)).resolve_for_outcome(outcome.kind)
    space = SearchSpace.from_grid(grid, [FeatureSet("all", np.arange(values.shape[1]))])
    return validate_search(values, outcome, space, plan, sites=sites, seed=seed, context=RunContext(jobs=1))


def check_rejection(p_value):
    """NaN where Radloom gives no p-value."""
    return np.nan if np.isnan(p_value) else float(p_value <= ALPHA)


def check_coverage(interval, target):
    """NaN where Radloom gives no interval."""
    return np.nan if np.isnan(interval.low) else float(interval.low <= target <= interval.high)


def check_calibration(validation, fresh_outcome, fresh_raw):
    """Coverage of the calibration line, or for survival of the hazard ratios."""
    decision = validation.choice.decision
    performance = build_performance_report(validation, None)
    cases = fresh_outcome.to_case_level()
    if cases.kind == "survival":
        # A hold-out reports the ratio for the SD of its own scores, so that is the target's unit too.
        unit = (validation.trials[0].raw if validation.config.method == "holdout" else fresh_raw).std()
        variables = {"per_sd": fresh_raw / unit, "high_risk": 1.0 * (fresh_raw > decision.centre)}
        for name, values in variables.items():
            target = HazardRatio.fit(cases.events, cases.times, values).value
            yield f"Hazard ratio, {name}: covers", check_coverage(performance.ratios[name], target)
    elif cases.kind != "multiclass":
        fit_line = fit_logistic_calibration if cases.kind == "binary" else fit_linear_calibration
        line = fit_line(PooledPredictions(cases.y, decision.score(fresh_raw), len(cases.y), len(cases.y), 1))
        yield "Calibration slope: covers", check_coverage(performance.line.slope, line.slope.value)
        yield "Calibration intercept: covers", check_coverage(performance.line.offset, line.offset.value)


def simulate_holdout(kind, design, random, seed):
    """The model and the baseline each have one feature, and the two are equally good."""
    values, outcome = draw_cohort(kind, design, PATIENT_COUNT, (1.0, 1.0), random)
    model = run_validation(values[:, :1], outcome, HOLDOUT, seed)
    baseline = run_validation(values[:, 1:], outcome, HOLDOUT, seed)
    yield "Test against the baseline: rejects", check_rejection(model.compute_gain_over(baseline).p)
    fresh_values, fresh_outcome = draw_fresh_cohort(kind, design, (1.0,))
    fresh_raw = compute_mean_score(model.final, fresh_values, fresh_outcome)
    yield (
        "Main metric: covers",
        check_coverage(model.estimate, fresh_outcome.to_case_level().compute_metric(fresh_raw)),
    )
    yield from check_calibration(model, fresh_outcome, fresh_raw)


def simulate_permutation(kind, design, random, seed):
    values, outcome = draw_cohort(kind, design, PATIENT_COUNT, (0.0,) * 4, random)
    validation = run_validation(values, outcome, HOLDOUT.model_copy(update={"permutations": 19}), seed)
    yield "Permutation test: rejects", check_rejection(validation.p_value)
    if kind == "survival":
        yield "Permutation log-rank test: rejects", check_rejection(validation.separation_p)


def simulate_risk_groups(kind, design, random, seed):
    """The features are noise, so every group has the survival of the whole population."""
    values, outcome = draw_cohort(kind, design, PATIENT_COUNT, (0.0,) * 4, random)
    fresh_outcome = draw_fresh_cohort(kind, design, (0.0,))[1]
    target = np.mean(fresh_outcome.times > HORIZON) / np.exp(-HORIZON / 3)
    for plan in (HOLDOUT, NESTED):
        performance = build_performance_report(run_validation(values, outcome, plan, seed), None)
        ratio = performance.ratios["per_sd"]
        if plan is HOLDOUT:
            yield "holdout, log-rank test: rejects", check_rejection(performance.log_rank_p)
        yield f"{plan.method}, proportional hazards test: rejects", check_rejection(ratio.proportional_p)
        yield f"{plan.method}, hazard ratio of 1: covers", check_coverage(ratio, 1)
        if curve := performance.curves.get("high"):
            step = curve.find_indices(HORIZON)
            yield f"{plan.method}, Kaplan–Meier band: covers", curve.low[step] <= target <= curve.high[step]
        for group in performance.calibration[:1].itertuples():
            yield f"{plan.method}, survival calibration: covers", check_coverage(group, target)


def simulate_repeats(kind, design, random, seed):
    """Each fold selects 4 of 20 features, so a mean over repeats would be a better model than any."""
    effects = (0.5,) * 8 + (0.0,) * 12
    values, outcome = draw_cohort(kind, design, PATIENT_COUNT, effects, random)
    validation = run_validation(values, outcome, NESTED, seed, keep=4)
    fresh_values, fresh_outcome = draw_fresh_cohort(kind, design, effects)
    fresh_raw = compute_mean_score(validation.final, fresh_values, fresh_outcome)
    target = fresh_outcome.to_case_level().compute_metric(fresh_raw)
    yield "Main metric: covers", check_coverage(validation.estimate, target)
    labels = np.array([*"abcd"])[validation.outcome.patients % 4]
    subgroup = next(tabulate_groups(validation, labels, are_sites=False).itertuples())
    yield "Subgroup of a quarter: covers", check_coverage(subgroup, target)
    within = estimate_within_sites(validation, labels, tabulate_groups(validation, labels, are_sites=True))
    yield "Within 4 sites: covers", check_coverage(within, target)
    if kind == "binary":
        yield from check_fold_calibration(validation, values, outcome, fresh_values, fresh_outcome)
    else:
        yield from check_calibration(validation, fresh_outcome, fresh_raw)


def check_fold_calibration(validation, values, outcome, fresh_values, fresh_outcome):
    """Each classifier is recalibrated on its own patients, so the target is that of the folds' models."""
    scores = []
    for trial in validation.trials:
        is_training = ~np.isin(outcome.patients, validation.outcome.patients[trial.cases])
        space = validation.search.space
        fitted = fit_members(space, trial.members, values[is_training], outcome.take_rows(is_training))
        scores.append(
            trial.decision.score(compute_mean_score(list(fitted.values()), fresh_values, fresh_outcome))
        )
    labels = fresh_outcome.to_case_level().y
    # Each fresh case is scored by one of the models.
    indices = np.arange(len(labels))
    pooled_scores = np.array(scores)[indices % len(scores), indices]
    target = fit_logistic_calibration(PooledPredictions(labels, pooled_scores, len(labels), len(labels), 1))
    line = build_performance_report(validation, None).line
    yield "Calibration slope: covers", check_coverage(line.slope, target.slope.value)
    yield "Calibration intercept: covers", check_coverage(line.offset, target.offset.value)


def compute_site_effect(logit_auc):
    """The feature's shift that gives two classes this AUC. The other kinds of outcome get the same shift."""
    return float(np.sqrt(2) * special.ndtri(special.expit(logit_auc)))


def measure_at_site(validation, kind, logit_auc):
    """The fresh cohort's noise, with the signal of a site."""
    noise, outcome = draw_fresh_cohort(kind, "1 lesion", (0.0,))
    signal = draw_fresh_cohort(kind, "1 lesion", (1.0,))[0] - noise
    raw = compute_mean_score(validation.final, noise + compute_site_effect(logit_auc) * signal, outcome)
    return outcome.compute_metric(outcome.remove_site_offset(raw))


def simulate_sites(kind, design, random, seed):
    sizes, site_sd = SITE_DESIGNS[design]
    cohorts = [
        draw_cohort(kind, "1 lesion", size, (compute_site_effect(logit_auc),), random)
        for size, logit_auc in zip(sizes, random.normal(MEAN_LOGIT_AUC, site_sd, len(sizes)), strict=True)
    ]
    values = np.concatenate([site_values for site_values, _ in cohorts])
    labels = np.concatenate([site_outcome.y for _, site_outcome in cohorts])
    outcome = build_outcome(kind, labels, np.arange(len(labels)))
    plan = ValidationConfig(method="sites", inner_folds=2, permutations=0)
    validation = run_validation(
        values, outcome, plan, seed, sites=np.repeat([*"abcdefgh"][: len(sizes)], sizes)
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    site_metrics = [measure_at_site(validation, kind, MEAN_LOGIT_AUC + site_sd * node) for node in nodes]
    yield (
        "Mean over sites: covers",
        check_coverage(validation.estimate, np.average(site_metrics, weights=weights)),
    )
    new_site = measure_at_site(validation, kind, random.normal(MEAN_LOGIT_AUC, site_sd))
    yield "New site: covers", check_coverage(validation.new_site, new_site)


SCENARIOS = {
    "holdout": (simulate_holdout, list(product(KINDS, ["5 lesions", "uneven lesions"]))),
    "permutation": (simulate_permutation, [("binary", "5 lesions"), *product(KINDS, ["uneven lesions"])]),
    "risk_groups": (simulate_risk_groups, [("survival", "1 lesion"), ("survival", "uneven lesions")]),
    "repeats": (simulate_repeats, list(product(KINDS, ["1 lesion", "uneven lesions"]))),
    "sites": (
        simulate_sites,
        [*product(["binary"], SITE_DESIGNS), *product(KINDS[1:], ["4 sites, SD 0.5"])],
    ),
}


def run_simulation(task):
    scenario, kind, design, seed = task
    random = np.random.default_rng([seed, *f"{scenario} {kind} {design}".encode()])
    results = SCENARIOS[scenario][0](kind, design, random, seed)
    return [(statistic, design, kind, float(result)) for statistic, result in results]


def print_rates(scenario, rows):
    """Returns the number of rates that are worse than nominal by a one-sided binomial test at 0.1%."""
    table = pd.DataFrame(rows, columns=["statistic", "design", "kind", "result"])
    rates = table.groupby(["statistic", "design", "kind"], sort=False)["result"].agg(["mean", "count"])
    is_test = rates.index.get_level_values("statistic").str.endswith("rejects")
    error_counts = (rates["mean"].where(is_test, 1 - rates["mean"]) * rates["count"]).round()
    has_failed = stats.binom.sf(error_counts - 1, rates["count"], ALPHA) < 0.001
    # A statistic that is undefined in most runs has not been checked.
    run_counts = table.groupby(["statistic", "design", "kind"], sort=False).size()
    has_failed |= (rates["count"] < run_counts / 2).to_numpy()
    cells = rates["mean"].map("{:.1%}".format) + np.where(has_failed, " FAILS", "")
    print(f"{scenario}: at least {rates['count'].min()} runs a cell")
    print(cells.unstack(fill_value="").reindex(columns=KINDS, fill_value="").to_string(), "\n", flush=True)
    return int(has_failed.sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", choices=SCENARIOS)
    parser.add_argument("--kind", choices=KINDS, help="only this kind of outcome")
    parser.add_argument("--runs", type=int, default=400, help="for each kind of outcome and design")
    parser.add_argument("--seed", type=int, default=0, help="of the first run")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    failure_count = 0
    for scenario in options.scenarios or SCENARIOS:
        seeds = range(options.seed, options.seed + options.runs)
        tasks = [(scenario, kind, design, seed) for kind, design in SCENARIOS[scenario][1] for seed in seeds]
        tasks = [task for task in tasks if options.kind in (None, task[1])]
        results = map_required_items(run_simulation, tasks, RunContext(options.jobs))
        failure_count += print_rates(scenario, [row for _, rows in results for row in rows])
    sys.exit(1 if failure_count else 0)


if __name__ == "__main__":
    # Workers can load a cached function only from a module that they can import, which `__main__` is not.
    import statistical_levels

    statistical_levels.main()
