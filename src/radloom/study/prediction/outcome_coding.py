"""Checking that an external cohort codes its outcome as the model's training cohort did."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from radloom.cohort.patient_ids import compute_near_match_key
from radloom.core.errors import RadloomError, format_list
from radloom.io.problems import DiagnosticLog
from radloom.models.outcomes import ContinuousCalibrator, SurvivalCalibrator
from radloom.models.stats.metrics import Estimate
from radloom.models.trained.model import ModelCard
from radloom.tabular.event_coding import CONVENTIONAL_PAIRS, find_conventional_positive, names_negative_class
from radloom.tabular.follow_up import split_words
from radloom.tabular.targets import Target

_DAYS_PER_UNIT = {"day": 1.0, "week": 7.0, "month": 365.25 / 12, "year": 365.25}
_UNIT_WORDS = {"wk": "week", "mo": "month", "mth": "month", "yr": "year"}
_MAX_TIME_RATIO = 3.5
"""Under the smallest ratio of two units, which is that of months to weeks."""
_MAX_SPREAD_RATIO = 4.0
_MAX_OFFSET_SDS = 2.0
_MIN_SPREAD_ROW_COUNT = 10
_NORMAL_QUANTILE = 1.96
_MAX_REVERSED_ESTIMATE = 0.35
_SIGNIFICANCE_LEVEL = 0.025
_SCALE_OPTION = "--outcome-scale (`outcome_scale` in Python)"


def infer_positive(card: ModelCard, labels: Collection[str], column: str, source: str) -> str | None:
    """Return the positive one of a new cohort's normalised `labels`, or raise if it is ambiguous."""
    trained = card.positive
    if trained is None or not labels:
        return trained
    is_conventional = trained in CONVENTIONAL_PAIRS and set(card.negatives) <= {CONVENTIONAL_PAIRS[trained]}
    is_same_column = compute_near_match_key(column) == compute_near_match_key(card.target)
    # A word such as 'malignant' means the same in any column. A code such as 1 or 'yes' does not.
    is_code = trained in {*CONVENTIONAL_PAIRS, *CONVENTIONAL_PAIRS.values()} or not any(
        map(str.isalpha, trained)
    )
    has_same_polarity = is_conventional and names_negative_class(column) == names_negative_class(card.target)
    if is_same_column or has_same_polarity or not is_code:
        if set(labels) <= {trained, *(card.negatives or _guess_negatives(trained, labels, is_code))}:
            return trained
        if is_conventional and (positive := find_conventional_positive(labels)):
            return positive
    negatives = f" against {format_list(card.negatives)}" if card.negatives else ""
    raise RadloomError(
        f"{source} has the values {format_list(sorted(labels))}, but the model was trained on "
        f"{card.target!r} with {trained!r} as positive{negatives}. Name the value that means the same with "
        "--positive."
    )


def _guess_negatives(positive: str, labels: Collection[str], is_code: bool) -> set[str]:
    """The negative label of a model that did not record it."""
    if not is_code:
        other_labels = set(labels) - {positive}
        return other_labels if len(other_labels) == 1 and positive in labels else set()
    opposites = CONVENTIONAL_PAIRS | {negative: label for label, negative in CONVENTIONAL_PAIRS.items()}
    return {(opposites | {"2": "1"}).get(positive, positive)}


def convert_to_training_unit(
    target: Target, card: ModelCard, scale: float | None, diagnostics: DiagnosticLog
) -> Target:
    """Multiply the times or the continuous target by `scale`, or by the ratio of the units in their names."""
    if scale is not None and (target.kind not in ("survival", "continuous") or not 0 < scale < np.inf):
        raise RadloomError(
            f"{_SCALE_OPTION} is {scale:g} for a {target.kind} outcome. It takes a positive factor for "
            "follow-up times or a continuous outcome. Correct it or remove it."
        )
    if scale is None and target.time and card.time:
        unit = _find_time_unit(target.time)
        trained_unit = _find_time_unit(card.time)
        if unit and trained_unit and unit != trained_unit:
            scale = _DAYS_PER_UNIT[unit] / _DAYS_PER_UNIT[trained_unit]
            diagnostics.add_warning(
                f"{target.time!r} was converted from {unit}s to the model's {trained_unit}s."
            )
    if scale is None:
        return target
    column = target.time or target.column
    return replace(target, cells=target.cells.assign(**{column: target.cells[column] * scale}))


def _find_time_unit(column: str) -> str | None:
    # The number in `time_5_year` marks a cut-off, not a unit.
    words = [word.removesuffix("s") for word in split_words(re.sub(r"\d+[\W_]?[A-Za-z]+", " ", column))]
    units = {_UNIT_WORDS.get(word, word) for word in words} & _DAYS_PER_UNIT.keys()
    return units.pop() if len(units) == 1 else None


def check_outcome_scale(card: ModelCard, labels: pd.DataFrame, scores: np.ndarray, source: object) -> None:
    """Raise if the times or the continuous target in `labels` seem to have another unit than in training."""
    calibrator = card.decision
    values = labels.iloc[:, -1].to_numpy()
    if isinstance(calibrator, SurvivalCalibrator):
        event_median = np.median(values[labels.iloc[:, 0] > 0])
        trained_median = np.median(calibrator.times)
        external = np.array([event_median, values.max()])
        trained = np.array([trained_median, calibrator.follow_up])
        is_different = (external > trained * _MAX_TIME_RATIO).all() or (
            external < trained / _MAX_TIME_RATIO
        ).all()
        comparison = "a median of {:.3g} at an event and a maximum of {:.3g}"
    elif isinstance(calibrator, ContinuousCalibrator):
        external = np.array([values.mean(), values.std()])
        estimated = (scores.mean(), np.hypot(scores.std(), calibrator.reach / _NORMAL_QUANTILE))
        trained = np.array(card.outcome_moments or estimated)
        has_other_spread = not trained[1] / _MAX_SPREAD_RATIO <= external[1] <= trained[1] * _MAX_SPREAD_RATIO
        is_different = abs(external[0] - trained[0]) > _MAX_OFFSET_SDS * trained[1] or (
            has_other_spread and len(values) >= _MIN_SPREAD_ROW_COUNT
        )
        comparison = "a mean of {:.3g} and a standard deviation of {:.3g}"
    else:
        return
    if is_different:
        raise RadloomError(
            f"{source}: {labels.columns[-1]!r} has {comparison.format(*external)}, "
            "but the model expects about "
            f"{comparison.format(*trained)}, so the unit or scale may differ. Give the factor that converts "
            f"it to the model's unit with {_SCALE_OPTION}, or --outcome-scale 1 if the unit is the same."
        )


def check_direction(card: ModelCard, estimate: Estimate, positive: str, source: str) -> None:
    """Raise if a model that discriminated in training ranks the new cohort backwards."""
    if _was_discriminating(card) and estimate.high < 0.5 and estimate.value < _MAX_REVERSED_ESTIMATE:
        raise RadloomError(
            f"{source} is ranked backwards by the model if {positive!r} is positive, so its coding may be "
            "the reverse of that in training. Name the positive value with --positive, even if it is "
            f"{positive!r}."
        )


def check_class_order(
    card: ModelCard, labels: np.ndarray, probabilities: np.ndarray, target: Target, source: str
) -> None:
    """Raise if a model that discriminated in training ranks two classes backwards, as permuted codes do."""
    if not _was_discriminating(card):
        return
    pairs = list(combinations(np.unique(labels), 2))
    for first, second in pairs:
        angles = np.arctan2(probabilities[:, first], probabilities[:, second])  # Monotonic in their ratio.
        first_angles = angles[labels == first]
        second_angles = angles[labels == second]
        test = stats.mannwhitneyu(first_angles, second_angles, alternative="less")
        auc = test.statistic / (len(first_angles) * len(second_angles))
        if auc < _MAX_REVERSED_ESTIMATE and test.pvalue * len(pairs) < _SIGNIFICANCE_LEVEL:
            raise RadloomError(
                f"{source} has the classes {target.classes[first]!r} and {target.classes[second]!r} ranked "
                f"backwards by the model (AUC {auc:.2f}), so its codes may mean other classes than in "
                f"training. Recode it or, if they mean the same, give --trust {target.column!r}."
            )


def _was_discriminating(card: ModelCard) -> bool:
    return bool((card.summary.get("low") or 0) > 0.5)
