"""A classifier of voxels, trained on small regions of known tissue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pydantic
from numpy.typing import NDArray

from radloom.core.errors import RadloomError, format_list, suggest_name
from radloom.imaging.parameter_maps import find_quantity
from radloom.io.yaml_files import ConfigModel
from radloom.models import classifiers
from radloom.models.base import Classifier, Positive, TrainingTargets
from radloom.tissue.base import MAX_CLASSES, NOVELTY, UNMEASURED, Labeller
from radloom.tissue.density import KernelDensity
from radloom.tissue.voxels import subsample_rows

MAX_CLASS_VOXELS = 1000
_NOVELTY_VOXELS = 1000
_EXAMPLE_COUNT = 150
_KDE_NOVELTY_PRIOR = 1e-3
"""A kernel density falls off so fast that, with equal priors, much of a new patient would be novelty."""
_BATCH_ROWS = 2_000_000


@dataclass(frozen=True)
class ClassifierMethod:
    """A kind of classifier, and the parameters among which it is tuned."""

    title: str
    estimator: type[Classifier]
    candidates: Sequence[dict[str, Any]] = ({},)
    novelty_prior: float = 1.0


METHODS = {
    "kde": ClassifierMethod("Automatic KDE", KernelDensity, novelty_prior=_KDE_NOVELTY_PRIOR),
    "tuned_kde": ClassifierMethod(
        "Tuned KDE",
        KernelDensity,
        [{"widening": factor} for factor in (1.0, 0.5, 1.5, 2.0, 3.0)],
        _KDE_NOVELTY_PRIOR,
    ),
    "logistic": ClassifierMethod(
        "Logistic", classifiers.RidgeLogistic, [{"C": C} for C in (1.0, 100.0, 10_000.0)]
    ),
    "rbf_svm": ClassifierMethod(
        "RBF SVM", classifiers.RbfSvm, [{"C": C, "gamma": g} for C in (1.0, 10.0) for g in (20.0, 100.0)]
    ),
    "forest": ClassifierMethod(
        "Forest", classifiers.Forest, [{"trees": 50, "leaf": leaf} for leaf in (1, 5, 20)]
    ),
    "knn": ClassifierMethod("k-NN", classifiers.NearestNeighbours, [{"neighbours": k} for k in (1, 5, 15)]),
    "naive_bayes": ClassifierMethod("Naive Bayes", classifiers.NaiveBayes),
}


def get_method(name: str) -> ClassifierMethod:
    if name not in METHODS:
        raise RadloomError(f"There is no classifier {name!r}. {suggest_name(name, METHODS)}")
    return METHODS[name]


@dataclass(frozen=True, eq=False)
class TrainingRegion:
    """The voxels × channels of one region of known tissue."""

    patient_id: str
    tissue: str
    values: NDArray[np.float64]


class StoredArray(ConfigModel):
    shape: tuple[pydantic.NonNegativeInt, ...]
    values: tuple[float, ...]


class TissueModel(Labeller):
    """A fitted classifier as plain data. Its classes are `tissues`, then novelty."""

    kind: Literal["classifier"] = "classifier"
    tissues: tuple[str, ...] = pydantic.Field(min_length=1, max_length=MAX_CLASSES)
    ranges: tuple[tuple[float, float], ...]
    """For each channel, the span over which novelty is spread evenly."""
    novelty_prior: Positive
    """As a multiple of each tissue's prior."""
    classifier: str
    parameters: dict[str, int | float | None]
    state: dict[str, StoredArray] = pydantic.Field(repr=False)
    examples: tuple[tuple[tuple[float, ...], ...], ...] = pydantic.Field(repr=False)
    """Some training voxels of each tissue, to show in a report."""

    @pydantic.model_validator(mode="after")
    def _check_consistency(self) -> Self:
        size = len(self.channels)
        if len({*self.tissues, NOVELTY, UNMEASURED}) != len(self.tissues) + 2:
            raise ValueError(f"the tissues need different names, other than {NOVELTY} and {UNMEASURED}.")
        if len(self.ranges) != size or any(low >= high for low, high in self.ranges):
            raise ValueError("ranges needs a low and a higher value for each channel.")
        widths = {len(row) for rows in self.examples for row in rows}
        if len(self.examples) != len(self.tissues) or not all(self.examples) or widths != {size}:
            raise ValueError("examples needs voxels of each tissue, with a value for each channel.")
        _ = self.estimator
        return self

    @cached_property
    def estimator(self) -> Classifier:
        estimator_type = get_method(self.classifier).estimator
        if set(self.state) != set(estimator_type.arrays):
            raise ValueError(f"state needs the arrays {format_list(estimator_type.arrays)}.")
        with np.errstate(invalid="ignore"):
            state = {
                name: np.reshape(array.values, array.shape).astype(estimator_type.arrays[name][0])
                for name, array in self.state.items()
            }
        return estimator_type(**estimator_type.validate_parameters(self.parameters)).restore_state(
            state, len(self.channels), len(self.classes)
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return (*self.tissues, NOVELTY)

    def probabilities(self, inputs: NDArray) -> NDArray:
        probabilities = np.empty((len(inputs), len(self.classes)))
        for start in range(0, len(inputs), _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            probabilities[rows] = predict_probabilities(
                self.estimator, scale_to_unit_cube(inputs[rows], self.ranges)
            )
        probabilities[:, -1] *= self.novelty_prior
        probabilities /= (probabilities @ np.ones(len(self.classes)))[:, None]
        return probabilities


def predict_probabilities(estimator: Classifier, scaled: NDArray) -> NDArray:
    probabilities = estimator.apply_unchecked(scaled)
    # Beyond the cube there were no examples of novelty, so some classifiers would extrapolate.
    outside_rows = np.flatnonzero((scaled < 0) | (scaled > 1)) // scaled.shape[1]
    probabilities[outside_rows] = np.eye(probabilities.shape[1])[-1]
    return probabilities


def scale_to_unit_cube(values: NDArray, ranges: Sequence[tuple[float, float]]) -> NDArray:
    low, high = np.transpose(ranges)
    scaled = np.subtract(values, low, order="C")
    scaled /= high - low
    return scaled


def compute_channel_ranges(
    regions: Sequence[TrainingRegion], channels: Sequence[str]
) -> list[tuple[float, float]]:
    """A parameter map's own range; for another channel, the training values' and half as much each side."""
    ranges = []
    for column, channel in zip(
        np.concatenate([region.values for region in regions]).T, channels, strict=True
    ):
        if quantity := find_quantity(channel):
            ranges.append((quantity.low, quantity.high))
        else:
            margin = np.ptp(column) / 2 or 1
            ranges.append((column.min() - margin, column.max() + margin))
    return ranges


def sample_training_rows(
    regions: Sequence[TrainingRegion], tissues: Sequence[str], max_voxels: int, random: np.random.Generator
) -> list[NDArray]:
    """Up to `max_voxels` voxels of each tissue, shared among its regions as evenly as their sizes allow."""
    rows = []
    for tissue in tissues:
        region_values = sorted((region.values for region in regions if region.tissue == tissue), key=len)
        if not region_values:
            raise RadloomError(f"No training region shows {tissue!r}. Add one, or leave the class out.")
        sampled: list[NDArray] = []
        for values in region_values:
            sampled.append(
                subsample_rows(
                    values,
                    (max_voxels - sum(map(len, sampled))) // (len(region_values) - len(sampled)),
                    random,
                )
            )
        rows.append(np.concatenate(sampled))
    return rows


def fit_classifier(
    method: ClassifierMethod, parameters: Mapping[str, Any], rows: Sequence[NDArray]
) -> Classifier:
    """Fit to each class's rows in the unit cube, with novelty's last. The classes weigh the same."""
    sizes = np.array([len(part) for part in rows])
    labels = np.repeat(np.arange(len(rows)), sizes)
    estimator = method.estimator(**parameters)
    targets = TrainingTargets(labels, len(rows), (sizes.mean() / sizes)[labels], np.arange(len(labels)))
    estimator.fit_unchecked(np.concatenate(rows), targets)
    return estimator


def train_model(
    regions: Sequence[TrainingRegion],
    channels: Sequence[str],
    tissues: Sequence[str],
    classifier: str = "kde",
    parameters: Mapping[str, Any] | None = None,
    seed: int = 0,
    novelty_prior: float | None = None,
) -> TissueModel:
    """Fit a classifier with the given parameters, or with its first candidates."""
    method = get_method(classifier)
    random = np.random.default_rng(seed)
    parameters = method.candidates[0] if parameters is None else parameters
    rows = sample_training_rows(regions, tissues, MAX_CLASS_VOXELS, random)
    ranges = compute_channel_ranges(regions, channels)
    novelty = random.random((_NOVELTY_VOXELS, len(channels)))
    estimator = fit_classifier(
        method, parameters, [*(scale_to_unit_cube(part, ranges) for part in rows), novelty]
    )
    state = estimator.get_state().items()
    return TissueModel.parse(
        {
            "channels": channels,
            "tissues": tissues,
            "ranges": ranges,
            "novelty_prior": method.novelty_prior if novelty_prior is None else novelty_prior,
            "classifier": classifier,
            "parameters": parameters,
            "state": {
                name: {"shape": array.shape, "values": array.ravel().tolist()} for name, array in state
            },
            "examples": [subsample_rows(part, _EXAMPLE_COUNT, random).tolist() for part in rows],
        },
        "The tissue model",
    )
