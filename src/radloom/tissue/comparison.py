"""Comparison and tuning of classifiers by repeated hold-out of one whole region of each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radloom.core.errors import RadloomError, format_list
from radloom.models.stats.metrics import adjust_holm
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage
from radloom.runtime.mapping import map_required_items
from radloom.tissue.model import (
    METHODS,
    TrainingRegion,
    compute_channel_ranges,
    fit_classifier,
    predict_probabilities,
    sample_training_rows,
    scale_to_unit_cube,
)
from radloom.tissue.voxels import subsample_rows

REPEATS = 200
TRAINING_VOXELS = 200
"""The maximum per class and resample. The SVM's training time is quadratic in it."""
_TEST_VOXELS = 100
_MAX_ATTEMPTS = 200


@dataclass(frozen=True)
class Split:
    """Positions among the regions. `test` has one for each tissue, in their order."""

    train: tuple[int, ...]
    test: tuple[int, ...]
    seed: int


@dataclass(frozen=True, eq=False)
class Comparison:
    """`accuracies` has a row for each resample and a column for each classifier, at its best `parameters`."""

    accuracies: pd.DataFrame
    parameters: dict[str, dict[str, Any]]
    summary: pd.DataFrame
    tests: pd.DataFrame
    by_patient: bool


def _get_group_indices(regions: Sequence[TrainingRegion], by_patient: bool) -> NDArray:
    """For each region, the index of its hold-out group: its patient, or itself."""
    if not by_patient:
        return np.arange(len(regions))
    return np.unique([region.patient_id for region in regions], return_inverse=True)[1]


def draw_splits(
    regions: Sequence[TrainingRegion], tissues: Sequence[str], repeats: int, by_patient: bool, seed: int
) -> list[Split]:
    """With `by_patient`, the other regions of a held-out patient are not trained on either."""
    random = np.random.default_rng(seed)
    groups = _get_group_indices(regions, by_patient)
    class_masks = np.array([[region.tissue == tissue for region in regions] for tissue in tissues], bool)
    if scarce := [
        name
        for name, class_mask in zip(tissues, class_masks, strict=True)
        if len(set(groups[class_mask])) < 2
    ]:
        unit, remedy = ("patients", ", or use --split-patients") if by_patient else ("places", "")
        raise RadloomError(
            f"To hold some out, each class needs regions in two or more {unit}, "
            f"which {format_list(scarce)} lacks. Add regions{remedy}."
        )

    def try_split() -> Split | None:
        in_training = np.ones(len(regions), bool)
        test = [0] * len(tissues)
        for tissue in random.permutation(len(tissues)):
            for region in random.permutation(np.flatnonzero(class_masks[tissue])):
                remaining = in_training & (groups != groups[region])
                if (class_masks & remaining).any(axis=1).all():
                    in_training = remaining
                    test[tissue] = int(region)
                    break
            else:
                return None
        return Split(tuple(np.flatnonzero(in_training).tolist()), tuple(test), int(random.integers(2**32)))

    def draw_split() -> Split:
        for _ in range(_MAX_ATTEMPTS):
            if split := try_split():
                return split
        raise RadloomError(
            "Holding out the patients of one region a class always leaves some class untrained. Add regions "
            "of more patients, or use --split-patients."
        )

    return [draw_split() for _ in range(repeats)]


def _compute_accuracies(
    regions: Sequence[TrainingRegion],
    channels: Sequence[str],
    tissues: Sequence[str],
    candidates: Sequence[tuple[str, dict[str, Any]]],
    split: Split,
) -> list[float]:
    """For each candidate, the balanced accuracy on the held-out voxels of `split`."""
    random = np.random.default_rng(split.seed)
    train = [regions[index] for index in split.train]
    ranges = compute_channel_ranges(train, channels)

    def with_novelty(parts: Sequence[NDArray], count: int) -> list[NDArray]:
        return [*(scale_to_unit_cube(part, ranges) for part in parts), random.random((count, len(channels)))]

    rows = with_novelty(sample_training_rows(train, tissues, TRAINING_VOXELS, random), 2 * TRAINING_VOXELS)
    test_rows = with_novelty(
        [subsample_rows(regions[index].values, _TEST_VOXELS, random) for index in split.test], _TEST_VOXELS
    )
    sizes = np.array([len(part) for part in test_rows])
    test_labels = np.repeat(np.arange(len(test_rows)), sizes)
    values = np.concatenate(test_rows)
    return [
        np.average(
            predict_probabilities(fit_classifier(METHODS[name], parameters, rows), values).argmax(axis=1)
            == test_labels,
            weights=1 / sizes[test_labels],
        )
        for name, parameters in candidates
    ]


def compare_classifiers(
    regions: Sequence[TrainingRegion],
    channels: Sequence[str],
    tissues: Sequence[str],
    classifiers: Sequence[str] = tuple(METHODS),
    *,
    repeats: int = REPEATS,
    by_patient: bool = True,
    seed: int = 0,
    context: RunContext,
) -> Comparison:
    """Evaluate all classifiers on the same splits. Each keeps the hyperparameters of best median accuracy."""
    if repeats < 2:
        raise RadloomError(f"A comparison needs two or more repeats, not {repeats}.")
    splits = draw_splits(regions, tissues, repeats, by_patient, seed)
    candidates = [(name, parameters) for name in classifiers for parameters in METHODS[name].candidates]
    scores = np.empty((repeats, len(candidates)))
    task = partial(_compute_accuracies, regions, channels, tissues, candidates)
    for index, result in map_required_items(task, splits, context, Stage.COMPARE_CLASSIFIERS):
        scores[index] = result
    medians = np.median(scores, axis=0).round(10)
    best = {}
    for name in classifiers:
        best[name] = max(
            (position for position, candidate in enumerate(candidates) if candidate[0] == name),
            key=medians.__getitem__,
        )
    accuracies = pd.DataFrame({name: scores[:, position] for name, position in best.items()})
    parameters = {name: candidates[position][1] for name, position in best.items()}
    groups = _get_group_indices(regions, by_patient)
    overlap = np.mean(
        [len(set(groups[list(split.test)])) / len(set(groups[list(split.train)])) for split in splits]
    )
    tests = compute_corrected_t_tests(accuracies, float(overlap), min(repeats, len(set(groups))) - 1)
    return Comparison(
        accuracies, parameters, _summarise_accuracies(accuracies, parameters), tests, by_patient
    )


def _summarise_accuracies(accuracies: pd.DataFrame, parameters: dict[str, dict[str, Any]]) -> pd.DataFrame:
    levels = {"median": 0.5, "p05": 0.05, "p25": 0.25, "p75": 0.75, "p95": 0.95}
    table = pd.DataFrame({name: accuracies.quantile(level) for name, level in levels.items()})
    table["mean"] = accuracies.mean()
    table["sd"] = accuracies.std()
    table["parameters"] = [
        ", ".join(f"{k} {v:g}" for k, v in parameters[name].items()) for name in table.index
    ]
    return table.sort_values("median", ascending=False, kind="stable").reset_index(names="classifier")


def compute_corrected_t_tests(
    accuracies: pd.DataFrame, overlap: float, degrees_of_freedom: int
) -> pd.DataFrame:
    """Nadeau and Bengio's paired t-test for each pair, where `overlap` is test size over training size."""
    from scipy.stats import t

    rows = []
    for first, second in combinations(accuracies.columns, 2):
        differences = (accuracies[first] - accuracies[second]).to_numpy()
        mean = differences.mean()
        error = np.sqrt((1 / len(differences) + overlap) * differences.var(ddof=1))
        p_value = 2 * t.sf(abs(mean) / error, degrees_of_freedom) if error else float(mean == 0)
        rows.append((first, second, mean, error, p_value))
    tests = pd.DataFrame(rows, columns=["first", "second", "difference", "standard_error", "p"])
    tests["p_holm"] = adjust_holm(tests["p"].to_numpy()) if rows else []
    return tests
