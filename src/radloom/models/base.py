"""The base classes of the built-in steps: the scikit-learn interface, a fast path, and serialisable state.

`fit`, `transform` and `predict_proba` validate their input, then call `fit_unchecked` and `apply_unchecked`.
A search calls those two directly, because on a 64 × 8 table validation would cost many times the work.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self, dataclass_transform, get_args, get_type_hints

import numpy as np
import pydantic
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from radloom.core.errors import RadloomError, suggest_name

ROUNDING = 1e-12
"""A column that varies by less than this fraction of its magnitude holds only rounding error."""

Positive = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]
Count = Annotated[int, pydantic.Field(ge=1, le=10_000)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**32)]

Kind = Literal["binary", "multiclass", "continuous", "survival"]
EVERY_KIND: tuple[Kind, ...] = get_args(Kind)
CLASSES: tuple[Kind, ...] = ("binary", "multiclass")


class Invariance(IntEnum):
    """Which changes to each input column leave a step's result as it was."""

    NOTHING = 0
    SHIFT = 1
    SHIFT_AND_SCALE = 2


@dataclass(frozen=True)
class TrainingTargets:
    """The targets, sample weights and groups of a step's training rows."""

    labels: np.ndarray
    """Classes, numbered from 0. With times, 1 is an event and 0 is censoring."""
    n_classes: int
    weights: np.ndarray
    groups: np.ndarray
    """The patient of each row. A step that cross-validates keeps a group in one fold."""
    response: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The number to predict, or the time. Empty for classes."""

    @classmethod
    def from_classes(cls, classes: ArrayLike, groups: np.ndarray | None = None) -> Self:
        names, labels = np.unique(classes, return_inverse=True)
        return cls(
            labels, len(names), np.ones(len(labels)), np.arange(len(labels)) if groups is None else groups
        )

    @classmethod
    def from_values(cls, values: np.ndarray, groups: np.ndarray | None = None) -> Self:
        return replace(cls.from_classes(np.zeros(len(values)), groups), response=values)

    @classmethod
    def from_times(cls, events: np.ndarray, times: np.ndarray, groups: np.ndarray | None = None) -> Self:
        return replace(cls.from_values(times, groups), labels=events.astype(np.int64), n_classes=2)

    def take_rows(self, rows: np.ndarray) -> TrainingTargets:
        response = self.response[rows] if len(self.response) else self.response
        return TrainingTargets(
            self.labels[rows], self.n_classes, self.weights[rows], self.groups[rows], response
        )

    @property
    def kind(self) -> Kind:
        if len(self.response):
            return "survival" if self.n_classes == 2 else "continuous"
        return "multiclass" if self.n_classes > 2 else "binary"

    @property
    def y(self) -> np.ndarray:
        """The outcome as other libraries' estimators take it."""
        if self.kind == "survival":
            return np.array(
                [*zip(self.labels, self.response, strict=True)], [("event", bool), ("time", float)]
            )
        return self.response if self.kind == "continuous" else self.labels

    @property
    def members(self) -> np.ndarray:
        """Classes × rows: whether the row is of the class."""
        return self.labels == np.arange(self.n_classes)[:, None]

    @property
    def binary_targets(self) -> np.ndarray:
        """The 0-or-1 targets of one-against-the-rest problems. Two classes need only one."""
        return self.members[int(self.n_classes == 2) :].astype(float)

    @property
    def priors(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, self.n_classes) / self.weights.sum()

    def make_fold_masks(self, fold_count: int) -> list[np.ndarray]:
        """Return the test masks of stratified, grouped folds, or no masks if a class has a single group."""
        _, first, codes = np.unique(self.groups, return_index=True, return_inverse=True)
        fold_count = min(fold_count, int(np.bincount(self.labels[first], minlength=self.n_classes).min()))
        ranks = np.argsort(np.argsort(self.labels[first], kind="stable"))[codes]
        return [ranks % fold_count == fold for fold in range(fold_count)] if fold_count > 1 else []


def split_survival_target(y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """From rows × (event, time), or from a structured array of a boolean field and a time."""
    table = np.asarray(y)
    if names := table.dtype.names:
        table = np.column_stack(
            [table[name] for name in sorted(names, key=lambda name: table.dtype[name].kind != "b")]
        )
    table = table.astype(float)
    if table.shape[1:] != (2,) or not np.isin(table[:, 0], (0, 1)).all() or not np.isfinite(table).all():
        raise RadloomError(
            "y must have two columns without missing values: 1 for an event or 0 for none, and then the time."
        )
    return table[:, 0] > 0, table[:, 1]


@dataclass_transform(eq_default=False)
class SerialisableEstimator(BaseEstimator):
    """A scikit-learn estimator whose annotated fields are its parameters, and whose state is arrays."""

    arrays: ClassVar[dict[str, tuple[str, ...]]] = {}
    """Each fitted array: its type, then a name for each axis. Axes of one name have one length."""
    invariance: ClassVar[Invariance] = Invariance.NOTHING
    supported_outcomes: ClassVar[tuple[Kind, ...]] = CLASSES
    """The outcome kinds that it can be fitted to."""
    cost: ClassVar[float] = 5
    """Roughly the nanoseconds that fitting takes for each cell of the table."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(cls, eq=False, repr=False)

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        """Fit to a C-ordered float64 table, unchecked."""
        raise NotImplementedError

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        """A transformer's columns or a classifier's probabilities, unchecked."""
        raise NotImplementedError

    @classmethod
    def validate_parameters(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters in their declared types. Raises RadloomError for a wrong name or value."""
        types = _get_parameter_adapters(cls)  # type: ignore[arg-type]
        valid = {}
        for name, value in parameters.items():
            if name not in types:
                hint = suggest_name(str(name), types) if types else "Remove it."
                raise RadloomError(f"{cls.__name__} takes no {name!r}. {hint}")
            try:
                valid[name] = types[name].validate_python(value)
            except pydantic.ValidationError as error:
                reason = error.errors()[0]["msg"]
                raise RadloomError(f"{name} of {cls.__name__}: {reason}, but it is {value!r:.80}.") from None
        return valid

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(getattr(self, name), dtype=kind) for name, (kind, *_) in self.arrays.items()}

    def restore_state(self, state: Mapping[str, np.ndarray], column_count: int, n_classes: int) -> Self:
        """Restore the fitted arrays from `state`, which is untrusted. Raise ValueError if it is invalid."""
        sizes = {"columns": column_count, "classes": n_classes, "outputs": 1 if n_classes == 2 else n_classes}
        for name, (kind, *axes) in self.arrays.items():
            array = state[name]
            shape = tuple(sizes.setdefault(axis, size) for axis, size in zip(axes, array.shape, strict=False))
            if array.ndim != len(axes) or array.shape != shape or array.dtype != kind or not array.size:
                raise ValueError(f"{name} must be {kind} of shape {' × '.join(axes)}")
            if not np.isfinite(array).all():
                raise ValueError(f"{name} must be finite")
            setattr(self, name, np.array(array, order="C"))
        self.n_features_in_ = column_count
        self._check_state(sizes)
        return self

    def _check_state(self, sizes: dict[str, int]) -> None:
        """Raise ValueError if restored arrays of the right shapes are still unsafe to apply."""

    def _validate_input(self, X: ArrayLike, **options: Any) -> Any:
        finite = not self.__sklearn_tags__().input_tags.allow_nan
        return validate_data(
            self, X, dtype=np.float64, order="C", ensure_all_finite=finite, force_writeable=True, **options
        )

    def _fit_classes(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Validate the input, fit, and return the classes."""
        self.validate_parameters(self.get_params(deep=False))
        values, classes = self._validate_input(X, y=y)
        check_classification_targets(classes)
        targets = TrainingTargets.from_classes(classes)
        if targets.n_classes < 2:
            raise RadloomError(f"{type(self).__name__} needs two or more classes, but y has one class.")
        self.fit_unchecked(values, targets)
        return np.unique(classes)

    def _fit_response(self, X: ArrayLike, y: ArrayLike) -> None:
        """Validate the input and fit, for a continuous or a survival outcome."""
        self.validate_parameters(self.get_params(deep=False))
        if "survival" in self.supported_outcomes:
            events, times = split_survival_target(y)
            values, _ = self._validate_input(X, y=times)
            self.fit_unchecked(values, TrainingTargets.from_times(events, times))
        else:
            values, response = self._validate_input(X, y=y, y_numeric=True)
            self.fit_unchecked(values, TrainingTargets.from_values(response.astype(float)))


@cache
def _get_parameter_adapters(kind: type[SerialisableEstimator]) -> dict[str, pydantic.TypeAdapter[Any]]:
    hints = get_type_hints(kind, include_extras=True)
    return {name: pydantic.TypeAdapter(hints[name]) for name in kind._get_param_names()}


class Transformer(TransformerMixin, SerialisableEstimator):
    """Base of the steps that change columns without looking at the outcome."""

    supported_outcomes = EVERY_KIND

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self.validate_parameters(self.get_params())
        values = self._validate_input(X)
        self.fit_unchecked(values, TrainingTargets.from_classes(np.zeros(len(values))))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.apply_unchecked(self._validate_input(X, reset=False))


class Selector(Transformer):
    """Base of the steps that rank columns and keep the first. Their order in the table is kept."""

    arrays: ClassVar = {"ranking_": ("int64", "kept")}
    invariance = Invariance.SHIFT_AND_SCALE
    supported_outcomes = CLASSES

    def rank_columns(self, values: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        """Column positions, best first. The first `max_count` must not depend on `max_count`."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:  # type: ignore[override]
        if "binary" in self.supported_outcomes:
            self._fit_classes(X, y)
        else:
            self._fit_response(X, y)
        return self

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        max_count = min(getattr(self, "keep", None) or values.shape[1], values.shape[1])
        self.ranking_ = self.rank_columns(values, targets, max_count)[:max_count]

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return values.take(np.sort(self.ranking_), axis=1)

    def get_support(self, indices: bool = False) -> np.ndarray:
        check_is_fitted(self)
        return np.sort(self.ranking_) if indices else np.isin(np.arange(self.n_features_in_), self.ranking_)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        numbered = [f"x{position}" for position in range(self.n_features_in_)]
        names = getattr(self, "feature_names_in_", numbered) if input_features is None else input_features
        return np.asarray(names, dtype=object)[self.get_support()]

    def _check_state(self, sizes: dict[str, int]) -> None:
        check_positions(self.ranking_, sizes["columns"], "ranking_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class Classifier(ClassifierMixin, SerialisableEstimator):
    """Base of the classifiers. All take two or more classes."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.classes_ = self._fit_classes(X, y)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.apply_unchecked(self._validate_input(X, reset=False))

    def predict(self, X: ArrayLike) -> np.ndarray:
        predicted = self.predict_proba(X).argmax(axis=1)
        return self.classes_[predicted]


def check_positions(positions: np.ndarray, column_count: int, name: str) -> None:
    if positions.min() < 0 or positions.max() >= column_count or len(np.unique(positions)) < len(positions):
        raise ValueError(f"{name} must be different positions among {column_count} columns")


def to_unit_columns(values: np.ndarray) -> np.ndarray:
    """Centred columns of length 1, whose products are correlations. Constant ones are zero."""
    mean = values.mean(axis=0)
    centred = values - mean
    length = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    centred /= np.where(length > ROUNDING * np.sqrt(len(values)) * np.abs(mean), length, np.inf)
    return centred


def argsort_descending(scores: np.ndarray) -> np.ndarray:
    """Rounding ties columns that differ only in scale, so that the order is the same on every machine."""
    return np.argsort(-(scores / (np.abs(scores).max() or 1)).round(10), kind="stable")
