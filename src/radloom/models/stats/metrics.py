"""The AUC and its companions, with intervals and tests that allow for overlapping folds."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from radloom.models.stats.clustering import compute_leverage_corrections, sum_by_patient

LEVEL = 0.95
_Z = float(special.ndtri((1 + LEVEL) / 2))

REUSE = 2.0
"""The variance of a cross-validated metric, as a multiple of that of one test set of the same patients.

Each pair of patients counts twice: either trains the model that scores the other.
`benchmarks/validation_coverage.py` measures the coverage that this gives on simulated patients.
"""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference(Estimate):
    p: float
    """The two-sided p-value of no difference."""

    @classmethod
    def from_variance(cls, value: float, variance: float, degrees_of_freedom: float = np.inf) -> Difference:
        error = float(np.sqrt(variance))
        half_width = float(special.stdtrit(degrees_of_freedom, (1 + LEVEL) / 2)) * error
        p = 2 * special.stdtr(degrees_of_freedom, -abs(value) / error) if error else value == 0
        return cls(float(value), float(value - half_width), float(value + half_width), float(p))


def _compute_placements(scores: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The fraction of `reference` that each score exceeds. Ties count half."""
    reference = np.sort(reference)
    return (reference.searchsorted(scores, "left") + reference.searchsorted(scores, "right")) / (
        2 * len(reference)
    )


def compute_auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The fraction of positive-negative pairs in the right order. Ties count half."""
    return float(_compute_placements(scores[labels == 1], scores[labels == 0]).mean())


def compute_delong_variance(
    labels: np.ndarray,
    scores: np.ndarray,
    baseline_scores: np.ndarray | None = None,
    patients: np.ndarray | None = None,
) -> float:
    """DeLong's variance of the AUC of `scores`, or of its difference from the AUC of `baseline_scores`.

    Rows with the same value of `patients` form a cluster, whose components are summed as in Obuchowski's
    extension.
    """
    patients = np.arange(len(labels)) if patients is None else patients
    components = np.zeros(len(labels))
    for in_class in (labels == 1, labels == 0):
        placements = _compute_placements(scores[in_class], scores[~in_class])
        if baseline_scores is not None:
            placements -= _compute_placements(baseline_scores[in_class], baseline_scores[~in_class])
        corrections = compute_leverage_corrections(patients[in_class])
        components[in_class] = corrections * (placements - placements.mean()) / len(placements)
    totals = sum_by_patient(components, patients)
    return float(totals @ totals)


def compute_delong_estimate(labels: np.ndarray, scores: np.ndarray) -> Estimate:
    """The AUC of a test set, with DeLong's interval on the logit scale."""
    value = compute_auc(labels, scores)
    variance = compute_delong_variance(labels, scores)
    if variance < 1e-15:
        return compute_score_interval(value, int(labels.sum()), int((labels == 0).sum()), inflation=1)
    half_width = _Z * np.sqrt(variance) / (value * (1 - value))
    return Estimate(
        value, *special.expit(special.logit(value) + np.array([-half_width, half_width])).tolist()
    )


def compute_auc_variance(value: float, positive_count: float, negative_count: float) -> float:
    """Hanley and McNeil's variance of an AUC whose true `value` is given, in Newcombe's symmetric form."""
    effective_count = (positive_count + negative_count) / 2 - 1
    shape = (1 - value) / (2 - value) + value / (1 + value)
    return value * (1 - value) * (1 + effective_count * shape) / (positive_count * negative_count)


def compute_equivalent_class_size(null_variance: float) -> float:
    """The size of two equal classes in which the AUC of random scores has `null_variance`."""
    # Two classes of n give random scores a variance of (2n + 1) / 12n².
    return max((1 + np.sqrt(1 + 12 * null_variance)) / (12 * null_variance), 1.0)


def compute_score_interval(
    value: float, positive_count: float, negative_count: float, inflation: float
) -> Estimate:
    """Each AUC from which `value` is within 1.96 standard errors, the error being taken at that AUC.

    As in Wilson's interval, it stays within 0 to 1, and has a width at a value of 1.
    """

    if np.isnan(value):
        return Estimate(value, value, value)

    def compute_excess(true: float) -> float:
        return (true - value) ** 2 - _Z**2 * inflation * compute_auc_variance(
            true, positive_count, negative_count
        )

    def find_limit(end: float) -> float:
        return (
            end
            if abs(end - value) < 1e-6
            else optimize.brentq(compute_excess, value + 1e-9 * (end - value), end)
        )

    return Estimate(value, find_limit(0.0), find_limit(1.0))


def compute_concordance_interval(value: float, null_variance: float, inflation: float) -> Estimate:
    """Return the score interval of a concordance, as that of an AUC with the same `null_variance`."""
    size = compute_equivalent_class_size(null_variance)
    return compute_score_interval(value, size, size, inflation)


def compute_632_plus(apparent: float, out_of_bag: float, chance: float) -> float:
    """Efron and Tibshirani's blend, which trusts the training score less the more the model overfits."""
    floored = max(out_of_bag, chance)
    overfit = (apparent - floored) / (apparent - chance) if apparent > floored else 0.0
    estimate_632 = 0.368 * apparent + 0.632 * out_of_bag
    return estimate_632 - (apparent - floored) * 0.368 * 0.632 * overfit / (1 - 0.368 * overfit)


def adjust_holm(p_values: np.ndarray) -> np.ndarray:
    """Return Holm's adjusted p-values, which control the family-wise error rate."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted[np.argsort(order)]


def count_by_threshold(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score, falling, and the numbers of positives and negatives at or above it."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    true_positives = np.cumsum(labels[order])[ends]
    return scores[order][ends], true_positives, ends + 1 - true_positives


def find_youden_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    """Midway between the two scores that part the classes with most sensitivity + specificity."""
    levels, true_positives, false_positives = count_by_threshold(labels, scores)
    best = np.argmax(true_positives * false_positives[-1] - false_positives * true_positives[-1])
    return float(levels[best : best + 2].mean())


def compute_sensitivities(
    labels: np.ndarray, scores: np.ndarray, false_positive_rates: np.ndarray
) -> np.ndarray:
    """The ROC curve's height at the given rates."""
    _, true_positives, false_positives = count_by_threshold(labels, scores)
    rates = np.append(0, false_positives / false_positives[-1])
    heights = np.append(0, true_positives / true_positives[-1])
    return np.interp(false_positive_rates, rates, heights)


def compute_precisions(labels: np.ndarray, scores: np.ndarray, recalls: np.ndarray) -> np.ndarray:
    """The precision at the highest cut-off that reaches each recall."""
    _, true_positives, false_positives = count_by_threshold(labels, scores)
    return (true_positives / (true_positives + false_positives))[
        np.searchsorted(true_positives / true_positives[-1], np.maximum(recalls, 1e-9))
    ]


def compute_average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    _, true_positives, false_positives = count_by_threshold(labels, scores)
    return float(
        np.diff(true_positives, prepend=0)
        @ (true_positives / (true_positives + false_positives))
        / true_positives[-1]
    )


def compute_confusion_metrics(labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Return the metrics of the confusion matrix. A ratio with a zero denominator is NaN."""
    tn, fp, fn, tp = np.bincount(2 * labels + predicted, minlength=4).astype(float)
    spread = np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    ratios = {
        "accuracy": (tp + tn, len(labels)),
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "ppv": (tp, tp + fp),
        "npv": (tn, tn + fn),
        "mcc": (tp * tn - fp * fn, spread or 1),
    }
    return {
        name: float(numerator / denominator) if denominator else np.nan
        for name, (numerator, denominator) in ratios.items()
    }


def compute_rank_correlations(values: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Spearman's correlation of each column, over the rows that have both values; NaN if one is constant."""
    both = np.isfinite(values) & np.isfinite(other)[:, None]
    counts = both.sum(axis=0)
    value_ranks, other_ranks = (
        (stats.rankdata(np.where(both, array, np.inf), axis=0) - (counts + 1) / 2) * both
        for array in (values, other[:, None])
    )
    spread = np.sqrt((value_ranks**2).sum(axis=0) * (other_ranks**2).sum(axis=0))
    return (value_ranks * other_ranks).sum(axis=0) / np.where(spread > 0, spread, np.nan)
